package resilientmcp_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"

	"github.com/resilientmcp/resilientmcp"
)

// Test Err as well as MayHaveRun. A call that the transport never saw has the zero
// Outcome, which proves nothing.
func ExampleTrackOutcome() {
	timeout := failWith(http.StatusGatewayTimeout, "")
	server := scriptedServer(timeout, failWith(http.StatusTooManyRequests, "", "Retry-After", "3600"), timeout)
	defer server.Close()

	charge := func(client *http.Client) {
		ctx, outcome := resilientmcp.TrackOutcome(context.Background())
		if invokeTool(ctx, client, server.URL, "charge") == "ok" {
			return
		}
		o := outcome()
		if o.Err != nil && !o.MayHaveRun {
			fmt.Println("it did not run; try again in", o.RetryAfter)
		} else {
			fmt.Println("it may have run")
		}
	}

	client := resilientmcp.NewClient(nil)
	charge(client)
	charge(client)
	charge(http.DefaultClient) // the transport is not wired in
	// Output:
	// it may have run
	// it did not run; try again in 1h0m0s
	// it may have run
}

// An observer sees what the transport does about faults, and nothing of healthy calls.
func ExampleWithObserver() {
	server := scriptedServer(failWith(http.StatusTooManyRequests, ""), failWith(http.StatusBadGateway, ""))
	defer server.Close()

	client := resilientmcp.NewClient(nil, resilientmcp.WithObserver(func(_ context.Context, e resilientmcp.Event) {
		fmt.Println(e.Kind, e.Tool, e.StatusCode)
	}))

	invokeTool(context.Background(), client, server.URL, "charge")
	invokeTool(context.Background(), client, server.URL, "search")
	// Output:
	// resend charge 429
	// failure charge 502
}

// A request observer sees each request once, when it has ended.
func ExampleWithRequestObserver() {
	server := scriptedServer(failWith(http.StatusBadGateway, "", "X-Request-Id", "req-17"), failWith(http.StatusTooManyRequests, ""))
	defer server.Close()

	client := resilientmcp.NewClient(nil,
		resilientmcp.WithName("shop"),
		resilientmcp.WithRequestObserver(func(_ context.Context, r resilientmcp.Report) {
			fmt.Printf("%s %s: %s, status %d, attempts %d, request id %q\n", r.Server, r.Tool, r.Ending, r.StatusCode, r.Attempts, r.RequestID)
		}),
	)

	invokeTool(context.Background(), client, server.URL, "charge")
	invokeTool(context.Background(), client, server.URL, "search")
	// Output:
	// shop charge: failed, status 502, attempts 1, request id "req-17"
	// shop search: answered, status 200, attempts 2, request id ""
}

func ExampleWithLogger() {
	server := scriptedServer(failWith(http.StatusBadGateway, "<h1>Bad Gateway</h1>"))
	defer server.Close()

	// The time and the host's port differ from run to run.
	stable := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey || attr.Key == "host" {
			return slog.Attr{}
		}
		return attr
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: stable}))
	client := resilientmcp.NewClient(nil, resilientmcp.WithLogger(logger), resilientmcp.WithName("shop"))

	invokeTool(context.Background(), client, server.URL, "charge")
	// Output:
	// level=WARN msg="resilientmcp: failure" server=shop method=tools/call tool=charge status=502 attempt=1 error="resilientmcp: tools/call failed: the server answered HTTP 502 Bad Gateway"
}
