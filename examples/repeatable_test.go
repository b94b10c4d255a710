package examples_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// A 502 leaves open whether a tool ran, so the call is resent only if you say that
// running it twice does no harm.
func Example_repeatableTools() {
	ctx := context.Background()
	server := startServer()
	defer server.Close()

	session := connect(ctx, server.URL, resilientmcp.NewClient(nil, resilientmcp.WithRepeatableTools("search")))
	defer session.Close()

	server.Next("tools/call", resilientmcptest.Status(http.StatusBadGateway))
	_, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "search"})
	fmt.Println("search succeeded:", err == nil)

	server.Next("tools/call", resilientmcptest.Status(http.StatusBadGateway))
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "charge"})
	fmt.Println("charge succeeded:", err == nil)

	// The context opts one call in: here, one with a key by which the tool knows a repeat.
	server.Next("tools/call", resilientmcptest.Status(http.StatusBadGateway))
	_, err = session.CallTool(resilientmcp.Repeatable(ctx), &mcp.CallToolParams{
		Name:      "charge",
		Arguments: map[string]any{"idempotencyKey": "order-17"},
	})
	fmt.Println("charge with a key succeeded:", err == nil)

	// Output:
	// search succeeded: true
	// charge succeeded: false
	// charge with a key succeeded: true
}
