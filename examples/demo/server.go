package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"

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

	mu   sync.Mutex
	runs map[order]int
}

func startServer() *server {
	s := &server{runs: map[order]int{}}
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
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return shop }, nil)
}

// restart loses what a process would: its sessions and its connections.
func (s *server) restart() {
	s.gateway.SetBackend(s.newBackend())
	s.CloseClientConnections()
}

// redeploy replaces the server behind a gateway that stays up. The gateway turns
// away the next three attempts at a tool call, as Envoy does while it has no server.
func (s *server) redeploy() {
	noServer := mcptest.Respond(http.StatusServiceUnavailable, "text/plain", "no healthy upstream")
	s.gateway.Next("tools/call", noServer, noServer, noServer)
	s.gateway.SetBackend(s.newBackend())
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
