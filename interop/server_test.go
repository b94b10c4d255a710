package interop

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A server is a go-sdk server behind a gateway that injects faults. Its count of
// runs outlives a restart.
type server struct {
	mcptest.Gateway
	protocol protocol
	release  func() // lets held calls end
	held     context.Context

	mu        sync.Mutex
	instances []*mcp.Server // the last is the live one
	runs      map[string]int
}

func newServer(p protocol) *server {
	s := &server{protocol: p, runs: map[string]int{}}
	s.held, s.release = context.WithCancel(context.Background())
	s.boot(nil)
	return s
}

// boot puts a new instance behind the gateway, which knows no session. With a
// store, its streams can be resumed.
func (s *server) boot(store mcp.EventStore) {
	instance := mcp.NewServer(&mcp.Implementation{Name: "interop", Version: "1"}, nil)
	mcp.AddTool(instance, &mcp.Tool{Name: "work"}, s.serveWork)
	mcp.AddTool(instance, &mcp.Tool{Name: "ask"}, ask)
	s.instances = append(s.instances, instance)
	s.SetBackend(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return instance },
		&mcp.StreamableHTTPOptions{Stateless: s.protocol == modern, EventStore: store}))
}

// changeTools makes the server send notifications/tools/list_changed.
func (s *server) changeTools() {
	mcp.AddTool(s.instances[len(s.instances)-1], &mcp.Tool{Name: "more"}, s.serveWork)
}

func (s *server) close() {
	s.release()
	for _, instance := range s.instances {
		for session := range instance.Sessions() {
			_ = session.Close()
		}
	}
}

// serveWork counts its run and returns its key. A held call reports progress first.
func (s *server) serveWork(ctx context.Context, req *mcp.CallToolRequest, args arguments) (*mcp.CallToolResult, any, error) {
	s.mu.Lock()
	s.runs[args.Key]++
	s.mu.Unlock()
	if args.Hold {
		progress := &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1}
		if err := req.Session.NotifyProgress(ctx, progress); err != nil {
			return nil, nil, err
		}
		<-s.held.Done()
	}
	return textResult(args.Key), nil, nil
}

func (s *server) count(key string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[key]
}

func question() *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: "Who?", RequestedSchema: map[string]any{
		"type": "object", "properties": map[string]any{"name": map[string]any{"type": "string"}},
	}}
}

func textResult(v any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(v)}}}
}
