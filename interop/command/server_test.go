//go:build realparts

package command

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A protocol is one of MCP's two, named by its last or first version.
type protocol string

const (
	sessionProtocol   protocol = "2025-11-25"
	statelessProtocol protocol = "2026-07-28"
)

// A server is a go-sdk server behind a gateway that injects faults. Its tools
// count their runs under their argument "key", and the count outlives a restart.
//
// "work" returns its key. "ask" reports progress, has the client sample, and
// returns the sample. "hold" reports progress, and lasts until it is cancelled.
type server struct {
	mcptest.Gateway
	url       string
	protocol  protocol
	front     *httptest.Server
	cancelled chan string // gets the key of each cancelled "hold"
	ended     context.Context

	mu   sync.Mutex
	runs map[string]int
}

type arguments struct {
	Key string `json:"key"`
}

func startServer(t *testing.T, p protocol) *server {
	s := &server{protocol: p, runs: map[string]int{}, cancelled: make(chan string, 1), ended: t.Context()}
	s.boot()
	s.front = httptest.NewServer(&s.Gateway)
	s.url = s.front.URL + "/mcp"
	t.Cleanup(func() {
		_ = s.front.Config.Close() // Close alone would wait for the open streams
		s.front.Close()
	})
	return s
}

func (s *server) boot() *mcp.Server {
	instance := mcp.NewServer(&mcp.Implementation{Name: "interop", Version: "1"}, nil)
	mcp.AddTool(instance, &mcp.Tool{Name: "work"}, s.work)
	mcp.AddTool(instance, &mcp.Tool{Name: "ask"}, s.ask)
	mcp.AddTool(instance, &mcp.Tool{Name: "hold"}, s.hold)
	s.SetBackend(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return instance },
		&mcp.StreamableHTTPOptions{Stateless: s.protocol == statelessProtocol, PropagateRequestCancellation: true}))
	return instance
}

// restart loses every session and every connection.
func (s *server) restart() {
	s.boot()
	s.front.CloseClientConnections()
}

func (s *server) count(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs[key]++
}

func (s *server) ran(key string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[key]
}

func (s *server) work(_ context.Context, _ *mcp.CallToolRequest, args arguments) (*mcp.CallToolResult, any, error) {
	s.count(args.Key)
	return textResult(args.Key), nil, nil
}

// ask runs a second time with the sample. Before 2026-07-28 the SDK sends the
// client a request in between; from then on the client calls again.
//
//nolint:staticcheck // Sampling is deprecated, and still in use.
func (s *server) ask(ctx context.Context, req *mcp.CallToolRequest, args arguments) (*mcp.CallToolResult, any, error) {
	sample, answered := req.Params.InputResponses["sample"].(*mcp.CreateMessageWithToolsResult)
	if answered {
		s.count(args.Key)
		return &mcp.CallToolResult{Content: sample.Content}, nil, nil
	}
	question := &mcp.CreateMessageParams{
		MaxTokens: 1,
		Messages:  []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: args.Key}}},
	}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"sample": question}}, nil, reportProgress(ctx, req)
}

func (s *server) hold(ctx context.Context, req *mcp.CallToolRequest, args arguments) (*mcp.CallToolResult, any, error) {
	s.count(args.Key)
	err := reportProgress(ctx, req)
	select {
	case <-ctx.Done():
		s.cancelled <- args.Key
	case <-s.ended.Done():
	}
	return textResult(args.Key), nil, err
}

func reportProgress(ctx context.Context, req *mcp.CallToolRequest) error {
	return req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1})
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}
