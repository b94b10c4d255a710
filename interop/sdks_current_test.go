//go:build !oldsdks

package interop

import (
	"context"

	"github.com/mark3labs/mcp-go/client"
	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// This file has what the SDKs of old.mod cannot compile.

const goSDKFlattens = false

var protocols = []protocol{legacy, modern}

func hidesEndedContext(error) bool { return false }

// subscribe opens subscriptions/listen, which go-sdk does by itself.
func subscribe(ctx context.Context, c *client.Client) {
	// It fails only in the session protocol, where the GET stream brings everything.
	_, _ = c.ListenAsync(ctx, mcpgo.SubscriptionFilter{ToolsListChanged: true}, nil)
}

// ask takes a second round trip in the stateless protocol. For a legacy client, go-sdk
// turns it into a request in mid-call.
func ask(_ context.Context, req *mcp.CallToolRequest, _ arguments) (*mcp.CallToolResult, any, error) {
	if res, ok := req.Params.InputResponses["who"].(*mcp.ElicitResult); ok {
		return textResult(res.Content["name"]), nil, nil
	}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"who": question()}}, nil, nil
}
