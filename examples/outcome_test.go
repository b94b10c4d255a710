package examples_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
)

// TrackOutcome tells whether a failed call may have run, whatever the SDK does to
// the error.
func Example_trackOutcome() {
	ctx := context.Background()
	server := startServer()
	defer server.Close()

	session := connect(ctx, server.URL, resilientmcp.WrapClient(nil))
	defer session.Close()

	charge := func() {
		ctx, outcome := resilientmcp.TrackOutcome(ctx)
		_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "charge"})
		switch o := outcome(); {
		case err == nil:
			fmt.Println("charged; attempts:", o.Attempts)
		case o.MayHaveRun:
			fmt.Printf("status %d: check the account before charging again\n", o.StatusCode)
		default:
			fmt.Printf("status %d: not charged, try again in %v\n", o.StatusCode, o.RetryAfter)
		}
	}

	server.FailNext("tools/call", http.StatusGatewayTimeout)
	charge()

	server.ThrottleNext("tools/call", "120") // too long to wait for
	charge()

	server.FailNext("tools/call", http.StatusTooManyRequests) // proof that it did not run
	charge()

	// Output:
	// status 504: check the account before charging again
	// status 429: not charged, try again in 2m0s
	// charged; attempts: 2
}
