package examples_test

import (
	"context"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

// With the official Go SDK, the HTTP client goes into the transport.
func Example_goSDK() {
	ctx := context.Background()
	server := startServer()
	defer server.Close()

	client := mcp.NewClient(&mcp.Implementation{Name: "example", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint:   server.URL,
		HTTPClient: resilientmcp.NewClient(nil),
	}, nil)
	if err != nil {
		panic(err)
	}
	defer session.Close()

	// A read is safe to resend, so its caller sees no fault.
	server.Next("tools/list", resilientmcptest.Status(http.StatusServiceUnavailable))
	list, err := session.ListTools(ctx, nil)
	if err != nil {
		panic(err)
	}
	fmt.Println(len(list.Tools), "tools")

	// A tool call may have run, so it fails.
	server.Next("tools/call", resilientmcptest.Status(http.StatusBadGateway))
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "charge"})
	fmt.Println(err)

	// The session outlives that, and a restart of the server too. But what the charge
	// may have left in it is gone, so the next tool call fails to say so.
	server.Redeploy(0)
	_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "search"})
	fmt.Println(err)

	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "search"})
	if err != nil {
		panic(err)
	}
	fmt.Println(result.Content[0].(*mcp.TextContent).Text)

	// Output:
	// 2 tools
	// calling "tools/call": tools/call failed: the server answered HTTP 502 Bad Gateway; it may have run.
	// calling "tools/call": tools/call failed: the server has lost the session, and whatever earlier calls set up in it; this call did not run, but check whether the earlier one that failed took effect before you repeat it.
	// found tea
}
