//go:build realparts

package agent

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"
	"github.com/firebase/genkit/go/plugins/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

const (
	steps       = 6
	stepsBefore = 2 // the kill
	outage      = 20 * time.Second
)

// showErrors is the recipe's: it gives the model a tool's error, at which genkit would end the run.
func showErrors(tool ai.Tool) ai.Tool {
	call := func(ctx *ai.ToolContext, input any) (any, error) {
		output, err := tool.RunRaw(ctx, input)
		if err != nil && ctx.Err() == nil {
			return map[string]string{"error": err.Error()}, nil
		}
		return output, err
	}
	return ai.NewTool(tool.Name(), tool.Definition().Description, call, ai.WithInputSchema(tool.Definition().InputSchema))
}

// An agent has a scripted model, which calls the tool once for each step, whatever it is told.
type agent struct {
	name        string
	url         string
	showsErrors bool

	errorsSeen []string
	answer     string
	err        error
}

func (a *agent) key(step int) string { return fmt.Sprint(a.name, "-", step) }

// run calls pause before the first step that is to meet the outage.
func (a *agent) run(ctx context.Context, pause func()) (string, error) {
	client, err := mcp.NewGenkitMCPClient(mcp.MCPClientOptions{Name: "shop", StreamableHTTP: &mcp.StreamableHTTPConfig{BaseURL: a.url}})
	if err != nil {
		return "", err
	}
	g := genkit.Init(ctx)
	tools, err := client.GetActiveTools(ctx, g)
	if err != nil {
		return "", err
	}
	tool := tools[0]
	if a.showsErrors {
		tool = showErrors(tool)
	}

	step := 0
	model := genkit.DefineModel(g, "script/"+a.name, &ai.ModelOptions{Supports: &ai.ModelSupports{Tools: true, Multiturn: true}},
		func(_ context.Context, req *ai.ModelRequest, _ ai.ModelStreamCallback) (*ai.ModelResponse, error) {
			if last := req.Messages[len(req.Messages)-1].Content[0]; last.IsToolResponse() {
				if output, _ := last.ToolResponse.Output.(map[string]any); output["error"] != nil {
					a.errorsSeen = append(a.errorsSeen, fmt.Sprint(output["error"]))
				}
			}
			if step == stepsBefore {
				pause()
			}
			part := ai.NewTextPart("done")
			if step < steps {
				part = ai.NewToolRequestPart(&ai.ToolRequest{Name: tool.Name(), Input: map[string]any{"key": a.key(step)}})
			}
			step++
			return &ai.ModelResponse{Request: req, Message: ai.NewModelMessage(part), FinishReason: ai.FinishReasonStop}, nil
		})
	return genkit.GenerateText(ctx, g, ai.WithModel(model), ai.WithPrompt("work"), ai.WithTools(tool), ai.WithMaxTurns(steps+1))
}

func TestAnAgentFinishesThroughARedeploy(t *testing.T) {
	server := parts.StartServer(t, parts.Minimal)
	forReads, forWrites := parts.StartNginx(t, "", server.Addr), parts.StartNginx(t, "", server.Addr)
	reader := &agent{name: "reader", url: forReads.URL(), showsErrors: true}
	writer := &agent{name: "writer", url: forWrites.URL(), showsErrors: true}
	blind := &agent{name: "blind", url: parts.StartNginx(t, "", server.Addr).URL()}

	// genkit ignores the client that it is given.
	defer func(before http.RoundTripper) { http.DefaultTransport = before }(http.DefaultTransport)
	http.DefaultTransport = resilientmcp.NewTransport(resilientmcp.NewBaseTransport(),
		resilientmcp.WithRetryWindow(time.Minute),
		resilientmcp.WithStatelessTools(),
		resilientmcp.ForEndpoint(func(u *url.URL) bool { return u.Host == forReads.Addr }, resilientmcp.WithRepeatableTools("work")),
	)

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var paused, ended sync.WaitGroup
	killed := make(chan struct{})
	for _, a := range []*agent{reader, writer, blind} {
		paused.Add(1)
		ended.Go(func() {
			arrive := sync.OnceFunc(paused.Done)
			defer arrive()
			a.answer, a.err = a.run(ctx, func() { arrive(); <-killed })
		})
	}
	paused.Wait()
	server.Kill()
	close(killed)
	time.Sleep(outage)
	server.Start()
	ended.Wait()

	for _, a := range []*agent{reader, writer} {
		require.NoError(t, a.err, a.name)
		assert.Equal(t, "done", a.answer)
		for step := range steps {
			want := 1
			if a == writer && step == stepsBefore { // It is the first to meet the outage, and nothing has warned of that.
				want = 0
			}
			assert.Equal(t, want, server.Ran(a.key(step)), a.key(step))
		}
	}
	assert.Empty(t, reader.errorsSeen)
	require.Len(t, writer.errorsSeen, 1)
	assert.Contains(t, writer.errorsSeen[0], "it may have run")
	assert.ErrorContains(t, blind.err, "it may have run", "genkit ends a run at a tool's error")
}
