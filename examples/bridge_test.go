package examples_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
)

// Some bridges take only POSTs, and only an older protocol. One client serves them
// and full servers alike, if it can tell them by URL. The pattern here is that of
// Databricks' /api/2.0/mcp/external/<connection>.
func Example_postOnlyBridge() {
	ctx := context.Background()
	bridge, full := startBridge(), startServer()
	defer bridge.Close()
	defer full.Close()

	isBridge := func(u *url.URL) bool { return strings.HasPrefix(u.Path, "/api/2.0/mcp/external/") }
	httpClient := resilientmcp.NewClient(nil,
		resilientmcp.WithPOSTOnly(isBridge),
		resilientmcp.WithProtocolVersion("2025-03-26", isBridge),
	)

	for _, endpoint := range []string{bridge.URL, full.URL} {
		session := connect(ctx, endpoint, httpClient)
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "search"})
		if err != nil {
			panic(err)
		}
		fmt.Println(session.InitializeResult().ProtocolVersion, result.Content[0].(*mcp.TextContent).Text)
		if err := session.Close(); err != nil {
			panic(err)
		}
	}
	fmt.Println("GETs and DELETEs at the bridge:", bridge.Requests(http.MethodGet)+bridge.Requests(http.MethodDelete))

	// Output:
	// 2025-03-26 found tea
	// 2025-11-25 found tea
	// GETs and DELETEs at the bridge: 0
}
