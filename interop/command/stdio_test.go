//go:build realparts

package command

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// In each of these tests a client starts the command, and connects in spite of a
// fault. It calls "ask", which needs sampling. It calls "hold", and cancels that
// on its progress. The server restarts. The client lists the tools, so that
// its next call does not cross the close of a connection. It calls "work", and closes.

func startFlakyServer(t *testing.T, p protocol) *server {
	s := startServer(t, p)
	s.Next("server/discover", mcptest.ErrorPage(503))
	s.Next("initialize", mcptest.ErrorPage(503))
	return s
}

func TestStdioUnderGoSDK(t *testing.T) {
	for _, p := range []protocol{sessionProtocol, statelessProtocol} {
		t.Run(string(p), func(t *testing.T) {
			s := startFlakyServer(t, p)
			ctx, cancel := context.WithTimeout(t.Context(), parts.Patience)
			defer cancel()
			held, cancelHeld := context.WithCancel(ctx)
			defer cancelHeld()

			client := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, &mcp.ClientOptions{
				CreateMessageHandler: sample, //nolint:staticcheck // Sampling is deprecated, and still in use.
				ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
					if req.Params.ProgressToken == "held" {
						cancelHeld()
					}
				},
			})
			cmd := parts.Command(ctx, parts.BuildCommand(t), "stdio", "--stateless-tools", s.url)
			cmd.Env = append(cmd.Env, emptyHome(t)...)
			session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil)
			require.NoError(t, err)
			call := func(ctx context.Context, tool, key string) (string, error) {
				params := &mcp.CallToolParams{Name: tool, Arguments: arguments{key}}
				params.SetProgressToken(key)
				result, err := session.CallTool(ctx, params)
				if err != nil {
					return "", err
				}
				return result.Content[0].(*mcp.TextContent).Text, nil
			}

			text, err := call(ctx, "ask", "asked")
			require.NoError(t, err)
			assert.Equal(t, "sampled asked", text)

			_, err = call(held, "hold", "held")
			require.ErrorIs(t, err, context.Canceled)
			await(t, "the cancellation", s.cancelled)

			s.restart()
			_, err = session.ListTools(ctx, nil)
			require.NoError(t, err)
			text, err = call(ctx, "work", "after")
			require.NoError(t, err)
			assert.Equal(t, "after", text)

			require.NoError(t, session.Close(), "the command must exit with 0")
			checkWhatTheServerSaw(t, s)
		})
	}
}

//nolint:staticcheck // Sampling is deprecated, and still in use.
func sample(_ context.Context, req *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	text := "sampled " + req.Params.Messages[0].Content.(*mcp.TextContent).Text
	return &mcp.CreateMessageResult{Model: "none", Role: "assistant", Content: &mcp.TextContent{Text: text}}, nil
}

func TestStdioUnderTypeScript(t *testing.T) {
	for _, c := range []struct {
		sdk      string // the npm package
		protocol protocol
	}{{"sdk", sessionProtocol}, {"client", sessionProtocol}, {"client", statelessProtocol}} {
		t.Run(c.sdk+"/"+string(c.protocol), func(t *testing.T) {
			s := startFlakyServer(t, c.protocol)
			client := startPiped(t, parts.NodeScript(t, testdata(t, "stdio_client.mjs"), c.sdk, parts.BuildCommand(t), "stdio", "--stateless-tools", s.url)...)

			assert.Equal(t, "sampled asked", client.receive(t))
			assert.Equal(t, "cancelled", client.receive(t))
			await(t, "the cancellation", s.cancelled)

			s.restart()
			client.send(t, "go on")
			assert.Equal(t, "after", client.receive(t))
			assert.Equal(t, "closed", client.receive(t))
			checkWhatTheServerSaw(t, s)
		})
	}
}

func checkWhatTheServerSaw(t *testing.T, s *server) {
	for _, key := range []string{"asked", "held", "after"} {
		assert.Equal(t, 1, s.ran(key), "runs of %s", key)
	}
	for _, call := range s.Seen("tools/call") {
		assert.Equal(t, string(s.protocol), call.Header.Get("Mcp-Protocol-Version"))
	}
	// Without sessions, the cancellation is the closed stream.
	want := map[protocol]int{sessionProtocol: 1, statelessProtocol: 0}[s.protocol]
	assert.Len(t, s.Seen("notifications/cancelled"), want)
	assert.Len(t, s.Seen("DELETE"), want)
}
