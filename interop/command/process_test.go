//go:build realparts

package command

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// A piped is a running program that the test talks to in lines.
type piped struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	log    string // the file with its standard error
}

// emptyHome returns variables that keep a program from the user's stored logins and answers.
func emptyHome(t testing.TB) []string {
	home := t.TempDir()
	return []string{"HOME=" + home, "XDG_CONFIG_HOME=" + home, "XDG_CACHE_HOME=" + home}
}

// startPiped starts a program where Node finds its packages. It is killed when the test ends.
func startPiped(t testing.TB, argv ...string) *piped {
	p := &piped{cmd: parts.Command(t.Context(), argv...), log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.log)
	require.NoError(t, err)
	defer log.Close()
	p.cmd.Dir, p.cmd.Env, p.cmd.Stderr = parts.Installed(t, "npm"), append(p.cmd.Env, emptyHome(t)...), log

	p.stdin, err = p.cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := p.cmd.StdoutPipe()
	require.NoError(t, err)
	p.stdout = bufio.NewReader(stdout)
	require.NoError(t, p.cmd.Start())
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			said := parts.ReadFile(t, p.log)
			t.Logf("%s said last:\n%s", filepath.Base(argv[0]), said[max(0, len(said)-4<<10):])
		}
	})
	return p
}

func (p *piped) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	_ = p.cmd.Wait()
}

func (p *piped) send(t testing.TB, line string) {
	_, err := io.WriteString(p.stdin, line+"\n")
	require.NoError(t, err)
}

func (p *piped) receive(t testing.TB) string {
	defer time.AfterFunc(2*parts.Patience, func() { _ = p.cmd.Process.Kill() }).Stop()
	line, err := p.stdout.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line)
}

// startProxy returns a proxy to url, and the URL that it printed.
func startProxy(t testing.TB, url string) (*piped, string) {
	proxy := startPiped(t, parts.BuildCommand(t), "proxy", url)
	return proxy, proxy.receive(t)
}

func testdata(t testing.TB, name string) string {
	path, err := filepath.Abs(filepath.Join("testdata", name))
	require.NoError(t, err)
	return path
}

// await returns the next value of c.
func await[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(parts.Patience):
		t.Fatalf("%s never came", what)
		panic("unreachable")
	}
}
