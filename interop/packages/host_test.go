//go:build realparts && linux

package packages

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"host","version":"1"}}}`

// serve returns the URL of an MCP server on loopback.
func serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Cleanup(server.CloseClientConnections)
	return server.URL + "/mcp"
}

// A bridge is a running program that has answered a handshake.
type bridge struct {
	*exec.Cmd
	input io.Closer // stays open after the program has ended, unlike exec's own pipe
}

func (u *user) startBridge(argv ...string) bridge {
	stdin, input, err := os.Pipe()
	require.NoError(u.t, err)
	defer stdin.Close()
	u.t.Cleanup(func() { _ = input.Close() })

	cmd := u.command(argv...)
	cmd.Stdin, cmd.Stderr = stdin, os.Stderr
	output, err := cmd.StdoutPipe()
	require.NoError(u.t, err)
	require.NoError(u.t, cmd.Start())

	_, err = io.WriteString(input, initialize+"\n")
	require.NoError(u.t, err)
	answer, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(u.t, err)
	require.Contains(u.t, answer, `"result"`)
	return bridge{cmd, input}
}

func (u *user) requireNoProcess() {
	require.EventuallyWithT(u.t, func(t *assert.CollectT) {
		assert.Empty(t, u.processes())
	}, parts.Patience, 20*time.Millisecond)
}
