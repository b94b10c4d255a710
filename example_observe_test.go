package resilientmcp_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp"
)

// A call that the transport never saw has the zero Outcome, which proves nothing. So
// ask SafeToRetry, and not MayHaveRun alone.
func ExampleTrackOutcome() {
	timeout := failWith(http.StatusGatewayTimeout, "")
	server := scriptedServer(failWith(http.StatusTooManyRequests, "", "Retry-After", "3600"), timeout, timeout)
	defer server.Close()

	charge := func(client *http.Client) {
		ctx, outcome := resilientmcp.TrackOutcome(context.Background())
		if invokeTool(ctx, client, server.URL, "charge") == "ok" {
			return
		}
		o := outcome()
		if o.SafeToRetry() {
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
	// it did not run; try again in 1h0m0s
	// it may have run
	// it may have run
}

// A retry loop needs a new tracker for each try, since one tracker covers every write
// of its context.
func ExampleOutcome_SafeToRetry() {
	server := scriptedServer(failWith(http.StatusTooManyRequests, ""), failWith(http.StatusGatewayTimeout, ""))
	defer server.Close()

	// This client leaves all resends to the loop.
	client := resilientmcp.NewClient(nil, resilientmcp.WithBackOff(func() backoff.BackOff { return &backoff.StopBackOff{} }))

	for range 5 {
		ctx, outcome := resilientmcp.TrackOutcome(context.Background())
		fmt.Println(invokeTool(ctx, client, server.URL, "charge"))
		o := outcome()
		if !o.SafeToRetry() {
			break
		}
		time.Sleep(o.RetryAfter)
	}
	// Output:
	// tools/call failed: the server answered HTTP 429 Too Many Requests; it did not run.
	// tools/call failed: the server answered HTTP 504 Gateway Timeout; it may have run.
}

// An observer sees what the transport does about faults, and nothing of healthy calls.
// After the 502, the next tool call is held until the server has answered a harmless request.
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
	// hold search 0
}

// A request observer sees each request once, when it has ended.
func ExampleWithRequestObserver() {
	server := scriptedServer(failWith(http.StatusTooManyRequests, ""), answerWith(`{}`), failWith(http.StatusBadGateway, "", "X-Request-Id", "req-17"))
	defer server.Close()

	client := resilientmcp.NewClient(nil,
		resilientmcp.WithName("shop"),
		resilientmcp.WithRequestObserver(func(_ context.Context, r resilientmcp.Report) {
			fmt.Printf("%s %s: %s, status %d, attempts %d, request id %q\n", r.Server, r.Tool, r.Ending, r.StatusCode, r.Attempts, r.RequestID)
		}),
	)

	invokeTool(context.Background(), client, server.URL, "search")
	invokeTool(context.Background(), client, server.URL, "charge")
	// Output:
	// shop search: answered, status 200, attempts 2, request id ""
	// shop charge: failed, status 502, attempts 1, request id "req-17"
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
