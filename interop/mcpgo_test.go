package interop

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

type mcpGoSession struct {
	*client.Client
	negotiated string
}

func connectMCPGo(ctx context.Context, url string, p protocol, c *http.Client, heard chan<- string) (session, error) {
	opts := []transport.StreamableHTTPCOption{transport.WithHTTPBasicClient(c), transport.WithHTTPLogger(slog.New(slog.DiscardHandler))}
	if p == legacy {
		// This also turns off the probe.
		opts = append(opts, transport.WithContinuousListening()) //nolint:staticcheck // Legacy servers need it.
	}
	t, err := transport.NewStreamableHTTP(url, opts...)
	if err != nil {
		return nil, err
	}
	s := &mcpGoSession{Client: client.NewClient(t, client.WithElicitationHandler(elicitor(heard)))}
	s.OnNotification(func(n mcp.JSONRPCNotification) {
		switch n.Method {
		case "notifications/progress":
			heard <- fmt.Sprint("progress ", n.Params.AdditionalFields["progress"])
		case "notifications/tools/list_changed":
			heard <- "tools changed"
		case "notifications/resources/updated":
			heard <- fmt.Sprint("updated ", n.Params.AdditionalFields["uri"])
		}
	})
	if err := s.initialize(ctx); err != nil {
		_ = s.Close()
		return nil, err
	}
	subscribe(ctx, s.Client)
	return s, nil
}

func (s *mcpGoSession) initialize(ctx context.Context) error {
	if err := s.Start(ctx); err != nil {
		return err
	}
	res, err := s.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{
		ClientInfo: mcp.Implementation{Name: "interop", Version: "1"},
	}})
	if err == nil {
		s.negotiated = res.ProtocolVersion
	}
	return err
}

type elicitor chan<- string

func (heard elicitor) Elicit(_ context.Context, req mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	heard <- "asked " + req.Params.Message
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{Action: "accept", Content: answer}}, nil
}

func (s *mcpGoSession) version() string { return s.negotiated }

func (s *mcpGoSession) ping(ctx context.Context) error {
	return s.Ping(ctx) //nolint:staticcheck // Legacy servers have it.
}

func (s *mcpGoSession) list(ctx context.Context) (tools []string, err error) {
	res, err := s.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil {
		return nil, err
	}
	for _, tool := range res.Tools {
		tools = append(tools, tool.Name)
	}
	return tools, nil
}

func (s *mcpGoSession) call(ctx context.Context, tool string, args arguments) (string, error) {
	res, err := s.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{
		Name: tool, Arguments: args, Meta: &mcp.Meta{ProgressToken: args.Key},
	}})
	if err != nil {
		return "", err
	}
	if len(res.Content) == 0 {
		return "", errNoContent
	}
	return res.Content[0].(mcp.TextContent).Text, nil
}
