package examples_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// TrackOutcome tells whether a failed call may have run, whatever the SDK does to
// the error. Ask SafeToRetry, and not MayHaveRun alone: if the transport never saw the
// call, the Outcome is zero, and proves nothing.
func Example_trackOutcome() {
	ctx := context.Background()
	server := startServer()
	defer server.Close()

	session := connect(ctx, server.URL, resilientmcp.NewClient(nil))
	defer session.Close()
	unwired := connect(ctx, server.URL, http.DefaultClient)
	defer unwired.Close()

	charge := func(session *mcp.ClientSession) {
		ctx, outcome := resilientmcp.TrackOutcome(ctx)
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "charge"})
		switch o := outcome(); {
		case err == nil:
			fmt.Println("charged; attempts:", o.Attempts)
		case o.SafeToRetry():
			fmt.Printf("status %d: not charged, try again in %v\n", o.StatusCode, o.RetryAfter)
		default:
			fmt.Printf("status %d: check the account before charging again\n", o.StatusCode)
		}
	}

	server.Next("tools/call", resilientmcptest.Status(http.StatusGatewayTimeout))
	charge(session)

	server.Next("tools/call", resilientmcptest.Status(http.StatusTooManyRequests)) // proof that it did not run
	charge(session)

	server.Next("tools/call", resilientmcptest.Status(http.StatusTooManyRequests).With("Retry-After", "3600")) // too long to wait for
	charge(session)

	server.Next("tools/call", resilientmcptest.Status(http.StatusGatewayTimeout))
	charge(unwired)

	// Output:
	// status 504: check the account before charging again
	// charged; attempts: 2
	// status 429: not charged, try again in 1h0m0s
	// status 0: check the account before charging again
}
