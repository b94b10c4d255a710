//go:build realparts

package login

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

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
	return &user{t, parts.BuildCommand(t), home, homeVariables(home)}
}

// homeVariables keep the command from the real user's files and browser.
func homeVariables(home string) []string {
	return []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_CACHE_HOME=" + filepath.Join(home, "cache"), "BROWSER=" + filepath.Join(home, "no-browser")}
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

// callAtOnce starts a process for u and for each of the others, which must all call the tool.
func (u *user) callAtOnce(server string, others ...*user) {
	var runs []*run
	for _, caller := range append(others, u) {
		runs = append(runs, caller.start("stdio", server))
	}
	for _, r := range runs {
		_, output := r.finish()
		assert.Contains(u.t, output, "work done")
	}
}

// logIn runs the login, does the browser's part, and returns the last page.
func (u *user) logIn(args ...string) (shown string) {
	r := u.prepare(append([]string{"login", "--no-browser"}, args...)...)
	r.Stdout = nil
	stdout, err := r.StdoutPipe()
	require.NoError(u.t, err)
	require.NoError(u.t, r.Start())
	page, _ := bufio.NewReader(stdout).ReadString('\n')
	if page != "" {
		assert.NotContains(u.t, page, "secret-")
		shown = visit(u.t, page)
	}
	status, output := r.finish()
	require.Zero(u.t, status, output)
	return shown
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

// stored returns a field of the user's one stored login.
func (u *user) stored(field string) string {
	return gjson.Get(parts.ReadFile(u.t, u.loginFile()), field).String()
}

// installOpener gives the user an xdg-open, and returns a function that lists the pages that it got.
func (u *user) installOpener() (pages func() []string) {
	bin := u.t.TempDir()
	opener, opened := filepath.Join(bin, "xdg-open"), filepath.Join(bin, "opened")
	parts.WriteFile(u.t, opened, "")
	parts.WriteFile(u.t, opener, "#!/bin/sh\necho \"$1\" >>"+opened+"\n")
	require.NoError(u.t, os.Chmod(opener, 0o700)) //nolint:gosec // It is a program.
	u.env = append(u.env, "PATH="+bin, "BROWSER=")
	return func() []string { return strings.Fields(parts.ReadFile(u.t, opened)) }
}

// awaitPage returns the first page that is opened.
func awaitPage(t *testing.T, pages func() []string) string {
	require.Eventually(t, func() bool { return len(pages()) > 0 }, parts.Patience, time.Millisecond)
	return pages()[0]
}

func visit(t *testing.T, page string) (shown string) {
	shown, err := browse(page)
	require.NoError(t, err)
	return shown
}
