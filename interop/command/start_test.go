//go:build realparts

package command

import (
	"context"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// In each of these tests a client lists the tools, and closes. It starts again while
// the server is down, and lists them. The server comes up with the tool "new". The
// client hears of that, lists the tools, and calls it.

const (
	storedTools = "ask hold work"
	newTools    = "ask hold new work"
)

func (s *server) goDown() { s.Always(mcptest.Any, mcptest.Drop) }

func (s *server) comeUpWithNewTool() {
	mcp.AddTool(s.boot(), &mcp.Tool{Name: "new"}, s.work)
	s.Mend()
}

func checkTheCall(t *testing.T, s *server) {
	assert.Equal(t, 1, s.ran("today"))
	assert.Equal(t, string(s.protocol), s.Seen("tools/call")[0].Header.Get("Mcp-Protocol-Version"))
}

func TestGoSDKStartsWhileTheServerIsDown(t *testing.T) {
	for _, p := range []protocol{sessionProtocol, statelessProtocol} {
		t.Run(string(p), func(t *testing.T) {
			t.Parallel()
			s, home := startServer(t, p), emptyHome(t)
			ctx, cancel := context.WithTimeout(t.Context(), 2*parts.Patience)
			defer cancel()
			changed := make(chan struct{}, 10)
			connect := func() *mcp.ClientSession {
				client := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, &mcp.ClientOptions{
					ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
				})
				cmd := parts.Command(ctx, parts.BuildCommand(t), s.url)
				cmd.Env = append(cmd.Env, home...)
				session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil)
				require.NoError(t, err)
				return session
			}
			tools := func(session *mcp.ClientSession) string {
				var names []string
				for tool, err := range session.Tools(ctx, nil) {
					require.NoError(t, err)
					names = append(names, tool.Name)
				}
				return strings.Join(names, " ")
			}

			yesterday := connect()
			assert.Equal(t, storedTools, tools(yesterday))
			require.NoError(t, yesterday.Close())

			s.goDown()
			today := connect()
			assert.Equal(t, storedTools, tools(today))
			s.comeUpWithNewTool()
			await(t, "list_changed", changed)
			assert.Equal(t, newTools, tools(today))
			_, err := today.CallTool(ctx, &mcp.CallToolParams{Name: "new", Arguments: arguments{"today"}})
			require.NoError(t, err)
			require.NoError(t, today.Close())
			checkTheCall(t, s)
		})
	}
}

func TestAnswersThatTheLastReleaseStoredStandIn(t *testing.T) {
	s, home := startServer(t, sessionProtocol), emptyHome(t)
	listTools := func(command string) int {
		cmd := parts.Command(t.Context(), command, s.url, "--header", "X-Tenant: t", "--account", "work")
		cmd.Env = append(cmd.Env, home...)
		session, err := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
		require.NoError(t, err)
		defer session.Close()
		listed, err := session.ListTools(t.Context(), nil)
		require.NoError(t, err)
		return len(listed.Tools)
	}
	assert.Equal(t, 3, listTools(parts.BuildRelease(t, parts.LastRelease)))
	s.goDown()
	assert.Equal(t, 3, listTools(parts.BuildCommand(t)))
}

func startTypeScriptHost(t *testing.T, sdk string, s *server) *piped {
	return startPiped(t, parts.NodeScript(t, testdata(t, "start_client.mjs"), sdk, parts.BuildCommand(t), s.url)...)
}

func TestTypeScriptStartsWhileTheServerIsDown(t *testing.T) {
	for _, c := range []struct {
		sdk      string // the npm package
		protocol protocol
	}{{"sdk", sessionProtocol}, {"client", sessionProtocol}, {"client", statelessProtocol}} {
		t.Run(c.sdk+"/"+string(c.protocol), func(t *testing.T) {
			t.Parallel()
			s := startServer(t, c.protocol)
			client := startTypeScriptHost(t, c.sdk, s)
			assert.Equal(t, storedTools, client.receive(t))
			assert.Equal(t, "closed", client.receive(t))

			s.goDown()
			client.send(t, "go on")
			assert.Equal(t, storedTools, client.receive(t))
			s.comeUpWithNewTool()
			assert.Equal(t, newTools, client.receive(t))
			assert.Equal(t, "today", client.receive(t))
			checkTheCall(t, s)
		})
	}
}

// That client probes in a second process, and takes any error for a server of the session protocol.
func TestTypeScriptsFailedProbeIsNoSilentDowngrade(t *testing.T) {
	s := startServer(t, statelessProtocol)
	s.Always("server/discover", mcptest.ErrorPage(503))
	assert.Regexp(t, "^no connection: .*503", startTypeScriptHost(t, "client", s).receive(t))
	assert.Empty(t, s.Seen("initialize"))
}
