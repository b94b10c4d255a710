//go:build realparts

package command

import (
	"context"
	"net"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// An sseServer is a real server of HTTP+SSE, with a call that reports progress and one that samples.
type sseServer struct {
	name        string
	argv        []string
	report, ask mcp.CallToolParams
}

func sseServers(t *testing.T) []sseServer {
	prompt := map[string]string{"prompt": "hello"}
	return []sseServer{{
		name:   "server-everything",
		argv:   parts.Node(t, parts.Installed(t, "npm/node_modules/.bin/mcp-server-everything"), "sse"),
		report: mcp.CallToolParams{Name: "trigger-long-running-operation", Arguments: map[string]float64{"duration": 0.01, "steps": 1}},
		ask:    mcp.CallToolParams{Name: "trigger-sampling-request", Arguments: prompt},
	}, {
		name:   "Python",
		argv:   parts.Python(t, testdata(t, "sse_server.py")),
		report: mcp.CallToolParams{Name: "report"},
		ask:    mcp.CallToolParams{Name: "ask", Arguments: prompt},
	}}
}

func TestHTTPSSE(t *testing.T) {
	for _, s := range sseServers(t) {
		t.Run(s.name, func(t *testing.T) {
			process := parts.NewProcess(t, s.name)
			_, port, err := net.SplitHostPort(process.Addr)
			require.NoError(t, err)
			process.Argv, process.Env = s.argv, []string{"PORT=" + port}
			process.Start()
			url := "http://" + process.Addr + "/sse"

			t.Run("check", func(t *testing.T) {
				cmd := parts.Command(t.Context(), parts.BuildCommand(t), "check", url)
				cmd.Env = append(cmd.Env, emptyHome(t)...)
				report, err := cmd.CombinedOutput()
				require.NoError(t, err, "%s", report)
				assert.Regexp(t, `(?s)Transport +HTTP\+SSE.*Tools +[1-9]`, string(report))
			})
			t.Run("stdio", func(t *testing.T) {
				cmd := parts.Command(t.Context(), parts.BuildCommand(t), url)
				cmd.Env = append(cmd.Env, emptyHome(t)...)
				s.play(t, process, &mcp.CommandTransport{Command: cmd})
			})
			t.Run("proxy", func(t *testing.T) {
				_, local := startProxy(t, url)
				s.play(t, process, &mcp.StreamableClientTransport{Endpoint: local})
			})
		})
	}
}

// play has a client get progress and sample, before and after a restart of the server.
func (s sseServer) play(t *testing.T, process *parts.Process, transport mcp.Transport) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*parts.Patience)
	defer cancel()
	progress := make(chan struct{}, 10)
	client := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, &mcp.ClientOptions{
		CreateMessageHandler:        sample, //nolint:staticcheck // Sampling is deprecated, and still in use.
		ProgressNotificationHandler: func(context.Context, *mcp.ProgressNotificationClientRequest) { progress <- struct{}{} },
	})
	session, err := client.Connect(ctx, transport, nil)
	require.NoError(t, err)
	s.report.SetProgressToken("token")
	callBoth := func() {
		result, err := session.CallTool(ctx, &s.report)
		require.NoError(t, err)
		assert.Contains(t, result.Content[0].(*mcp.TextContent).Text, "completed")
		await(t, "progress", progress)

		result, err = session.CallTool(ctx, &s.ask)
		require.NoError(t, err)
		assert.Regexp(t, "sampled .*hello", result.Content[0].(*mcp.TextContent).Text)
	}

	callBoth()
	process.Restart()
	_, err = session.CallTool(ctx, &s.report)
	require.ErrorContains(t, err, "lost the session")
	require.ErrorContains(t, err, "did not run")
	callBoth()
	require.NoError(t, session.Close())
}
