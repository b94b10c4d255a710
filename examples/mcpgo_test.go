package examples_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// With mark3labs/mcp-go, the HTTP client is an option.
func Example_mcpGo() {
	ctx := context.Background()
	server := startServer()
	defer server.Close()

	c, err := client.NewStreamableHttpClient(server.URL, transport.WithHTTPBasicClient(resilientmcp.NewClient(nil)))
	if err != nil {
		panic(err)
	}
	defer c.Close()
	if err := c.Start(ctx); err != nil {
		panic(err)
	}
	hello := mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "example", Version: "1"}}
	if _, err := c.Initialize(ctx, mcp.InitializeRequest{Params: hello}); err != nil {
		panic(err)
	}

	// A read is safe to resend, so its caller sees no fault.
	server.Next("tools/list", resilientmcptest.Status(http.StatusServiceUnavailable))
	list, err := c.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		panic(err)
	}
	fmt.Println(len(list.Tools), "tools")

	// A tool call may have run, so it fails. The error page stays out of the error.
	server.Next("tools/call", resilientmcptest.Status(http.StatusBadGateway))
	_, err = c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "charge"}})
	fmt.Println(err)

	// The session outlives that, and a restart of the server too. But what the charge
	// may have left in it is gone, so the next tool call fails to say so.
	server.Redeploy(0)
	_, err = c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "search"}})
	fmt.Println(err)

	result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "search"}})
	if err != nil {
		panic(err)
	}
	fmt.Println(mcp.GetTextFromContent(result.Content[0]))

	// Output:
	// 2 tools
	// tools/call failed: the server answered HTTP 502 Bad Gateway; it may have run.
	// tools/call failed: the server has lost the session, and whatever earlier calls set up in it; this call did not run, but check whether the earlier one that failed took effect before you repeat it.
	// found tea
}
