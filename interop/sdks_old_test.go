//go:build oldsdks

package interop

import (
	"context"

	"github.com/mark3labs/mcp-go/client"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// This file stands in for sdks_current_test.go under old.mod.

const goSDKFlattens = true

var eras = []era{legacy}

func subscribe(context.Context, *client.Client) {}

func ask(ctx context.Context, req *mcp.CallToolRequest, _ arguments) (*mcp.CallToolResult, any, error) {
	res, err := req.Session.Elicit(ctx, question())
	if err != nil {
		return nil, nil, err
	}
	return textResult(res.Content["name"]), nil, nil
}
