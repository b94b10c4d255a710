//go:build oldsdks

package interop

import (
	"context"
	"strings"

	"github.com/mark3labs/mcp-go/client"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// This file stands in for sdks_current_test.go under old.mod.

const goSDKFlattens = true

var protocols = []protocol{legacy}

// hidesEndedContext reports whether err is what this mcp-go may say, by chance, when a reply's
// stream and its context have both ended.
func hidesEndedContext(err error) bool {
	return strings.Contains(err.Error(), "unexpected nil response")
}

func subscribe(context.Context, *client.Client) {}

func ask(ctx context.Context, req *mcp.CallToolRequest, _ arguments) (*mcp.CallToolResult, any, error) {
	res, err := req.Session.Elicit(ctx, question())
	if err != nil {
		return nil, nil, err
	}
	return textResult(res.Content["name"]), nil, nil
}
