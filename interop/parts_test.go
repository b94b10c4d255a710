//go:build realparts

package interop

import (
	"bytes"
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// installed returns the path of something that ./run has installed.
func installed(t *testing.T, name string) string {
	t.Helper()
	dir := os.Getenv("INTEROP_PARTS")
	require.NotEmpty(t, dir, "INTEROP_PARTS is not set: use ./run")
	return filepath.Join(dir, name)
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Clean(name))
	require.NoError(t, err)
	return string(data)
}

func writeFile(t *testing.T, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
}

// command returns a command that does not outlive ctx.
func command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...) //nolint:gosec // The tests choose it.
	cmd.WaitDelay = time.Second                           // its children may hold its output open
	return cmd
}

// node returns a command line for a Node that listens on loopback only.
func node(t *testing.T, args ...string) []string {
	preload, err := filepath.Abs("testdata/loopback.cjs")
	require.NoError(t, err)
	return append([]string{installed(t, "bin/node"), "--require", preload}, args...)
}

// A part is a program that listens on loopback, and can be killed and started again.
type part struct {
	t    *testing.T
	addr string
	dir  string
	argv []string
	env  []string
	log  string // the file with its output
	kill func()
}

func newPart(t *testing.T, name string) *part {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, l.Close())

	p := &part{t: t, addr: l.Addr().String(), log: filepath.Join(t.TempDir(), "log"), kill: func() {}}
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			t.Logf("%s said:\n%s", name, p.output())
		}
	})
	return p
}

func (p *part) output() string {
	data, _ := os.ReadFile(p.log) // it has none if it never started
	return string(data)
}

// start returns when the part accepts connections.
func (p *part) start() {
	p.t.Helper()
	log, err := os.OpenFile(p.log, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(p.t, err)
	defer log.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	exited := make(chan struct{})
	cmd := command(ctx, p.argv...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.dir, append(os.Environ(), p.env...), log, log
	p.kill = cancel
	require.NoError(p.t, cmd.Start())
	p.kill = func() { cancel(); <-exited }
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	for {
		if conn, err := net.Dial("tcp", p.addr); err == nil {
			_ = conn.Close()
			return
		}
		select {
		case <-exited:
			require.FailNow(p.t, "a part did not start", "%s: %s", p.argv[0], cmd.ProcessState)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// A backend is one of the real servers.
type backend string

const (
	typeScript backend = "TypeScript"
	python     backend = "Python"
	pythonJSON backend = "Python-JSON" // replies without SSE
)

func (b backend) argv(t *testing.T) []string {
	switch b {
	case typeScript:
		return node(t, "--input-type=module", "--eval", readFile(t, "testdata/everything.mjs"))
	case pythonJSON:
		return append(python.argv(t), "--json")
	}
	return []string{installed(t, "bin/python"), "-I", "-c", readFile(t, "testdata/server.py")}
}

// A site joins a user to a real server behind nginx.
type site struct {
	*user
	backend       backend
	server, nginx *part
	release       func() // lets held calls end
}

// eachSite runs the case under each SDK against each real server, with directives
// in nginx's location block.
func eachSite(t *testing.T, directives string, run func(*testing.T, site)) {
	t.Parallel()
	for _, sdk := range sdks {
		for _, b := range []backend{typeScript, python, pythonJSON} {
			t.Run(sdk.name+"/"+string(b), func(t *testing.T) {
				t.Parallel()
				s := newSite(t, sdk, b, directives)
				defer s.release() // go-sdk's Close waits for calls
				run(t, s)
			})
		}
	}
}

func newSite(t *testing.T, sdk sdk, b backend, directives string) site {
	dir := t.TempDir()
	runs, release := filepath.Join(dir, "runs"), filepath.Join(dir, "release")

	server := newPart(t, string(b))
	_, port, _ := net.SplitHostPort(server.addr)
	server.argv, server.dir = b.argv(t), installed(t, "npm")
	server.env = []string{"PORT=" + port, "RUNS=" + runs, "RELEASE=" + release}
	server.start()

	nginx := newPart(t, "nginx")
	fill := strings.NewReplacer("@listen@", nginx.addr, "@upstream@", server.addr, "@directives@", directives)
	writeFile(t, filepath.Join(dir, "nginx.conf"), fill.Replace(readFile(t, "testdata/nginx.conf")))
	nginx.argv = []string{installed(t, "sbin/nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr"}
	nginx.start()

	count := func(key string) int {
		data, _ := os.ReadFile(filepath.Clean(runs)) // it is missing until the first run
		return bytes.Count(data, []byte(key+"\n"))
	}
	u := newUser(t, sdk, "http://"+nginx.addr+"/mcp", legacy, &http.Transport{}, count)
	return site{u, b, server, nginx, func() { writeFile(t, release, "") }}
}
