package examples_test

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// To move over from go-retryablehttp, replace its client and keep its settings.
// Do not wrap it: it would still resend tool calls.
func Example_fromRetryableHTTP() {
	ctx := context.Background()
	server := startServer()
	defer server.Close()

	// The CheckRetry that you have. This server's 500 never passes.
	checkRetry := func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		if resp != nil && resp.StatusCode == http.StatusInternalServerError {
			return false, nil
		}
		return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
	}
	newBackOff := func() backoff.BackOff {
		return backoff.WithMaxRetries(backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(10*time.Millisecond), // was RetryWaitMin
			backoff.WithMaxInterval(time.Second),             // was RetryWaitMax
		), 2) // was RetryMax
	}
	httpClient := resilientmcp.NewClient(nil, resilientmcp.WithCheckRetry(checkRetry), resilientmcp.WithBackOff(newBackOff))

	session := connect(ctx, server.URL, httpClient)
	defer session.Close()

	server.Next("tools/list", resilientmcptest.Status(http.StatusInternalServerError))
	_, err := session.ListTools(ctx, nil)
	fmt.Println(err)

	server.Next("tools/list", resilientmcptest.Status(http.StatusBadGateway), resilientmcptest.Status(http.StatusBadGateway), resilientmcptest.Status(http.StatusBadGateway))
	_, err = session.ListTools(ctx, nil)
	fmt.Println(err)

	// Whatever checkRetry would say, a call that may have run is not resent.
	server.Next("tools/call", resilientmcptest.Status(http.StatusBadGateway))
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "charge"})
	fmt.Println(err)

	// Output:
	// calling "tools/list": tools/list failed: the server answered HTTP 500 Internal Server Error.
	// calling "tools/list": tools/list failed after 3 attempts: the server answered HTTP 502 Bad Gateway.
	// calling "tools/call": tools/call failed: the server answered HTTP 502 Bad Gateway; it may have run.
}
