//go:build realparts

package login

import (
	"bufio"
	"context"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// oneCall is what a host writes to `resilientmcp stdio` to call one tool.
const oneCall = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"host","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"work","arguments":{}}}
`

// A user runs the command, with a home directory of their own.
type user struct {
	t       *testing.T
	command string
	home    string
	env     []string
}

func newUser(t *testing.T) *user {
	home := t.TempDir()
	return &user{t, parts.BuildCommand(t), home, []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home}}
}

// A run is one process of the command.
type run struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr strings.Builder
}

// prepare returns a run that has oneCall as its input.
func (u *user) prepare(args ...string) *run {
	ctx, cancel := context.WithTimeout(u.t.Context(), parts.Patience)
	u.t.Cleanup(cancel)
	r := &run{Cmd: parts.Command(ctx, append([]string{u.command}, args...)...), t: u.t}
	r.Env = append(r.Env, u.env...)
	r.Stdin, r.Stdout, r.Stderr = strings.NewReader(oneCall), &r.stdout, &r.stderr
	return r
}

func (u *user) start(args ...string) *run {
	r := u.prepare(args...)
	require.NoError(u.t, r.Start())
	return r
}

// finish waits for the process, and returns its exit status and all that it printed.
func (r *run) finish() (status int, output string) {
	_ = r.Wait() // the status says it
	output = r.stdout.String() + r.stderr.String()
	assert.NotContains(r.t, output, "secret-")
	return r.ProcessState.ExitCode(), output
}

// expect runs the command, which must exit with status and print want.
func (u *user) expect(status int, want string, args ...string) {
	u.t.Helper()
	got, output := u.start(args...).finish()
	require.Contains(u.t, output, want)
	require.Equal(u.t, status, got, output)
}

// logIn runs the login, and does the browser's part.
func (u *user) logIn(args ...string) {
	r := u.prepare(append([]string{"login", "--no-browser"}, args...)...)
	r.Stdout = nil
	stdout, err := r.StdoutPipe()
	require.NoError(u.t, err)
	require.NoError(u.t, r.Start())
	page, _ := bufio.NewReader(stdout).ReadString('\n')
	if page != "" {
		assert.NotContains(u.t, page, "secret-")
		visit(u.t, page)
	}
	status, output := r.finish()
	require.Zero(u.t, status, output)
}

func visit(t *testing.T, page string) {
	resp, err := http.Get(strings.TrimSpace(page))
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Equal(t, http.StatusOK, resp.StatusCode)
}

// files returns the files of the store whose names match pattern.
func (u *user) files(pattern string) []string {
	names, err := filepath.Glob(filepath.Join(u.home, "resilientmcp", "logins", pattern))
	assert.NoError(u.t, err)
	return names
}

// loginFile returns the path of the user's one stored login.
func (u *user) loginFile() string {
	names := u.files("*.json")
	require.Len(u.t, names, 1)
	return names[0]
}
