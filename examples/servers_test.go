package examples_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// This file and authserver_test.go stand in for real servers. Nothing in them
// needs to be copied.

// startServer starts an MCP server on loopback, behind a gateway that fails on request.
// Its tools are "search" and "charge".
func startServer() *resilientmcptest.Gateway { return resilientmcptest.NewGateway(nil, newShop) }

// startBridge starts a bridge that takes only POSTs, and chokes on anything newer
// than protocol 2025-03-26.
func startBridge() *resilientmcptest.Gateway {
	bridge := resilientmcptest.NewGateway(nil, func() http.Handler {
		return intercept(newShop(), func(w http.ResponseWriter, r *http.Request, msg message) bool {
			isTooNew := msg.Method == "server/discover" || msg.Method == "initialize" && msg.Params.ProtocolVersion != "2025-03-26"
			chokes := r.Method != http.MethodPost || isTooNew
			if chokes {
				http.Error(w, "internal error", http.StatusInternalServerError)
			}
			return chokes
		})
	})
	bridge.URL = strings.TrimSuffix(bridge.URL, "/mcp") + "/api/2.0/mcp/external/shop"
	return bridge
}

// newShop returns a server of protocol 2025-11-25, which has sessions to lose.
func newShop() http.Handler {
	// go-sdk would answer the probe with its older versions, at which mcp-go gives up.
	return intercept(newShopWith(nil), func(w http.ResponseWriter, _ *http.Request, msg message) bool {
		if msg.Method != "server/discover" {
			return false
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"method not found"}}`, msg.ID)
		return true
	})
}

func newShopWith(opts *mcp.StreamableHTTPOptions) http.Handler {
	shop := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1"}, nil)
	for name, answer := range map[string]string{"search": "found tea", "charge": "charged"} {
		mcp.AddTool(shop, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer}}}, nil, nil
		})
	}
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return shop }, opts)
}

type message struct {
	ID     json.RawMessage
	Method string
	Params struct{ ProtocolVersion string }
}

// intercept gives next the requests that first does not answer.
func intercept(next http.Handler, first func(http.ResponseWriter, *http.Request, message) (answered bool)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		var msg message
		_ = json.Unmarshal(body, &msg) // A GET has none.
		if !first(w, r, msg) {
			next.ServeHTTP(w, r)
		}
	})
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
