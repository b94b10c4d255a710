//go:build realparts && linux

package packages

import (
	"context"
	"net/http"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// installs are the ways of docs/install.md. Each returns the command line that a host is given.
var installs = map[string]func(*user) []string{
	"npx": func(u *user) []string {
		u.installFromNPM()
		return []string{u.program("npx"), "resilientmcp"}
	},
	"npm --global": func(u *user) []string {
		u.run(u.program("npm"), "install", "--global", "--prefix", u.home, built(u.t, launcherPattern), built(u.t, thisPlatform(u.t).npmPattern()))
		return []string{u.file("bin/resilientmcp")}
	},
	"pip": func(u *user) []string {
		u.run(u.program("python"), "-m", "venv", "venv")
		u.run(u.file("venv/bin/python"), "-m", "pip", "install", built(u.t, thisPlatform(u.t).wheelPattern()))
		return []string{u.file("venv/bin/resilientmcp")}
	},
	"uvx": func(u *user) []string {
		return []string{u.program("uvx"), "--from", built(u.t, thisPlatform(u.t).wheelPattern()), "resilientmcp"}
	},
	"archive": func(u *user) []string {
		u.run(u.program("tar"), "-xzf", built(u.t, thisPlatform(u.t).archivePattern()))
		return []string{u.file("resilientmcp")}
	},
}

type greeting struct {
	Name string `json:"name"`
}

// startGreeter starts a go-sdk server with the tool "greet", and counts the tool's runs.
func startGreeter(t *testing.T, runs *atomic.Int32) string {
	server := mcp.NewServer(&mcp.Implementation{Name: "greeter", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet"}, func(_ context.Context, _ *mcp.CallToolRequest, g greeting) (*mcp.CallToolResult, any, error) {
		runs.Add(1)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Hello, " + g.Name}}}, nil, nil
	})
	return serve(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
}

func TestEachInstallBridgesAToolCall(t *testing.T) {
	for name, install := range installs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			command := install(u)
			assert.Contains(t, u.run(append(command, "--version")...), "resilientmcp version "+builtVersion(t)+" (commit ")

			var runs atomic.Int32
			command = append(command, "stdio", startGreeter(t, &runs))
			cmd := u.command(command...)
			cmd.Stderr = os.Stderr
			host := mcp.NewClient(&mcp.Implementation{Name: "host", Version: "1"}, nil)
			session, err := host.Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
			require.NoError(t, err)
			result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "greet", Arguments: greeting{"Zoë"}})
			require.NoError(t, err)
			assert.Equal(t, []mcp.Content{&mcp.TextContent{Text: "Hello, Zoë"}}, result.Content)
			assert.EqualValues(t, 1, runs.Load())

			require.NotEmpty(t, u.processes())
			require.NoError(t, session.Close())
			u.requireNoProcess()

			// npx and uvx cannot pass this signal on. The bridge learns of the end from its input.
			b := u.startBridge(command...)
			require.NoError(t, b.Process.Signal(syscall.SIGKILL))
			require.NoError(t, b.input.Close())
			require.Error(t, b.Wait())
			u.requireNoProcess()
		})
	}
}
