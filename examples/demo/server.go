package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const menuURI = "shop://menu"

// An order is the argument of the tool that must not run twice.
type order struct {
	Number int `json:"number"`
}

// A server is a go-sdk server on loopback, behind a gateway that injects faults.
type server struct {
	*httptest.Server
	gateway mcptest.Gateway
	options *mcp.StreamableHTTPOptions

	mu   sync.Mutex
	runs map[order]int
}

func startServer(options *mcp.StreamableHTTPOptions) *server {
	s := &server{options: options, runs: map[order]int{}}
	s.gateway.SetBackend(s.newBackend())
	s.Server = httptest.NewServer(&s.gateway)
	return s
}

func (s *server) newBackend() http.Handler {
	shop := mcp.NewServer(identity, nil)
	shop.AddResource(&mcp.Resource{Name: "menu", URI: menuURI},
		func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "tea"}}}, nil
		})
	mcp.AddTool(shop, &mcp.Tool{Name: "charge", Description: "Charges for an order."},
		func(_ context.Context, _ *mcp.CallToolRequest, o order) (*mcp.CallToolResult, any, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.runs[o]++
			return &mcp.CallToolResult{}, nil, nil
		})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return shop }, s.options)
}

// restart loses what a process would: its sessions and its connections.
func (s *server) restart() {
	s.gateway.SetBackend(s.newBackend())
	s.CloseClientConnections()
}

// redeploy stops the server as soon as it has run the next tool call, and starts a new one
// after the outage. The gateway stays up, and meanwhile answers 502, as nginx does.
func (s *server) redeploy(outage time.Duration) (restarted <-chan struct{}) {
	done := make(chan struct{})
	badGateway := mcptest.ErrorPage(http.StatusBadGateway)
	stop := mcptest.Fault(func(w http.ResponseWriter, r *mcptest.Request) {
		s.gateway.Always(mcptest.Any, badGateway)
		s.gateway.SetBackend(s.newBackend())
		time.AfterFunc(outage, func() {
			s.gateway.Mend()
			close(done)
		})
		badGateway(w, r)
	})
	s.gateway.Next("tools/call", stop.Late())
	return done
}

// ranTwice returns how many orders were charged more than once.
func (s *server) ranTwice() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, runs := range s.runs {
		if runs > 1 {
			n++
		}
	}
	return n
}
