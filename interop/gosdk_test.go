package interop

import (
	"context"
	"fmt"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type goSDKSession struct{ *mcp.ClientSession }

func connectGoSDK(ctx context.Context, url string, _ protocol, c *http.Client, heard chan<- string) (session, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			heard <- fmt.Sprint("progress ", req.Params.Progress)
		},
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
			heard <- "tools changed"
		},
		ResourceUpdatedHandler: func(_ context.Context, req *mcp.ResourceUpdatedNotificationRequest) {
			heard <- "updated " + req.Params.URI
		},
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			heard <- "asked " + req.Params.Message
			return &mcp.ElicitResult{Action: "accept", Content: answer}, nil
		},
	})
	s, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: c}, nil)
	if err != nil {
		return nil, err
	}
	return goSDKSession{s}, nil
}

func (s goSDKSession) version() string { return s.InitializeResult().ProtocolVersion }

func (s goSDKSession) ping(ctx context.Context) error { return s.Ping(ctx, nil) }

func (s goSDKSession) list(ctx context.Context) (tools []string, err error) {
	res, err := s.ListTools(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, tool := range res.Tools {
		tools = append(tools, tool.Name)
	}
	return tools, nil
}

func (s goSDKSession) call(ctx context.Context, tool string, args arguments) (string, error) {
	res, err := s.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args, Meta: mcp.Meta{"progressToken": args.Key}})
	if err != nil {
		return "", err
	}
	if len(res.Content) == 0 {
		return "", errNoContent
	}
	return res.Content[0].(*mcp.TextContent).Text, nil
}
