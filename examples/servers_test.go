package examples_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// This file and authserver_test.go stand in for real servers. Nothing in them
// needs to be copied.

// A server is an MCP server on loopback, behind a gateway that fails on request.
// Its tools are "search" and "charge".
type server struct {
	URL string // the MCP endpoint

	gateway mcptest.Gateway
	http    *httptest.Server
}

func start(path string, backend http.Handler) *server {
	s := new(server)
	s.gateway.SetBackend(backend)
	s.http = httptest.NewServer(&s.gateway)
	s.URL = s.http.URL + path
	return s
}

func startServer() *server { return start("/mcp", newShop(nil)) }

// startBridge starts a bridge that takes only POSTs, and chokes on anything newer
// than protocol 2025-03-26.
func startBridge() *server {
	s := start("/api/2.0/mcp/external/shop", newShop(&mcp.StreamableHTTPOptions{JSONResponse: true}))
	choke := mcptest.ErrorPage(http.StatusInternalServerError)
	s.gateway.Always(http.MethodGet, choke)
	s.gateway.Always(http.MethodDelete, choke)
	s.gateway.Always("server/discover", choke)
	s.gateway.Always("initialize", func(w http.ResponseWriter, r *mcptest.Request) {
		if strings.Contains(r.Body, `"2025-03-26"`) {
			r.Forward(w)
		} else {
			choke(w, r)
		}
	})
	return s
}

// newShop returns a server of protocol 2025-11-25, which has sessions to lose.
func newShop(opts *mcp.StreamableHTTPOptions) http.Handler {
	shop := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	for name, answer := range map[string]string{"search": "found tea", "charge": "charged"} {
		mcp.AddTool(shop, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer}}}, nil, nil
		})
	}
	// go-sdk would answer the probe with its older versions, at which mcp-go gives up.
	legacy := new(mcptest.Gateway)
	legacy.Always("server/discover", mcptest.RPCError(http.StatusOK, "$id", -32601, "method not found"))
	legacy.SetBackend(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return shop }, opts))
	return legacy
}

// FailNext answers the next requests with that MCP method or URL path with an
// error page, one for each status.
func (s *server) FailNext(name string, statuses ...int) {
	for _, status := range statuses {
		s.gateway.Next(name, mcptest.ErrorPage(status))
	}
}

// ThrottleNext answers the next request with that MCP method with a 429.
func (s *server) ThrottleNext(method, retryAfter string) {
	s.gateway.Next(method, mcptest.ErrorPage(http.StatusTooManyRequests).With("Retry-After", retryAfter))
}

// Restart loses every session.
func (s *server) Restart() { s.gateway.SetBackend(newShop(nil)) }

// Requests returns how many requests had that MCP method or URL path, or else that
// HTTP method.
func (s *server) Requests(name string) int { return len(s.gateway.Seen(name)) }

func (s *server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// connect opens a go-sdk session, as Example_goSDK does.
func connect(ctx context.Context, endpoint string, httpClient *http.Client) *mcp.ClientSession {
	client := mcp.NewClient(&mcp.Implementation{Name: "example", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: httpClient}, nil)
	if err != nil {
		panic(err)
	}
	return session
}
