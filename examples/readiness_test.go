package examples_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// A readiness judges each server by the requests that the program makes anyway.
type readiness struct {
	mu       sync.Mutex
	failures map[string]int // in a row, by the server's name
	down     map[string]bool
}

// observeEvent hears of an outage some 2 s after it has begun, while its calls still wait. A
// hang is no outage to the transport, so the reports are needed too.
func (r *readiness) observeEvent(_ context.Context, event resilientmcp.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch event.Kind {
	case resilientmcp.EventDown:
		r.down[event.Server()] = true
	case resilientmcp.EventUp:
		r.down[event.Server()] = false
	}
}

func (r *readiness) observeReport(_ context.Context, report resilientmcp.Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch report.Ending {
	case resilientmcp.EndedAnswered, resilientmcp.EndedError: // an error of the server's own shows that it is up
		r.failures[report.Server] = 0
	case resilientmcp.EndedFailed:
		r.failures[report.Server]++
	case resilientmcp.EndedAbandoned:
		// A passed deadline may mean a hanging server. A user who cancels says nothing of it.
		if errors.Is(report.Err, context.DeadlineExceeded) {
			r.failures[report.Server]++
		}
	}
}

// ready is false in an outage, or after three failures in a row, until a request is answered. So a
// program that stops using a server that is not ready must still ping it now and then.
func (r *readiness) ready(server string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.down[server] && r.failures[server] < 3
}

// WithRequestObserver sees how every request ends, and WithObserver hears of outages. That is
// enough to tell which servers are ready.
func Example_readiness() {
	ctx := context.Background()
	billing, search := startServer(), startServer()
	defer billing.Close()
	defer search.Close()

	at := func(endpoint string) func(*url.URL) bool {
		return func(u *url.URL) bool { return u.String() == endpoint }
	}
	servers := &readiness{failures: map[string]int{}, down: map[string]bool{}}
	httpClient := resilientmcp.NewClient(nil,
		resilientmcp.ForEndpoint(at(billing.URL), resilientmcp.WithName("billing")),
		resilientmcp.ForEndpoint(at(search.URL), resilientmcp.WithName("search")),
		resilientmcp.WithRequestObserver(servers.observeReport),
		resilientmcp.WithObserver(servers.observeEvent),
	)
	billingSession, searchSession := connect(ctx, billing.URL, httpClient), connect(ctx, search.URL, httpClient)
	defer billingSession.Close()
	defer searchSession.Close()

	billing.Next("tools/call", resilientmcptest.Status(http.StatusBadGateway), resilientmcptest.Status(http.StatusBadGateway), resilientmcptest.Status(http.StatusBadGateway))
	for range 4 {
		_, _ = billingSession.CallTool(ctx, &mcp.CallToolParams{Name: "charge"})
		_, _ = searchSession.CallTool(ctx, &mcp.CallToolParams{Name: "search"})
		fmt.Println("billing:", servers.ready("billing"), "search:", servers.ready("search"))
	}

	// Output:
	// billing: true search: true
	// billing: true search: true
	// billing: false search: true
	// billing: true search: true
}
