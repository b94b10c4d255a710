package parts

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// handedOut holds the addresses that FreeAddr has returned. The system would give
// one out again while its part is down.
var handedOut sync.Map

// FreeAddr returns a loopback address on which nothing listens.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, l.Close())
		addr := l.Addr().String()
		if _, taken := handedOut.LoadOrStore(addr, true); !taken {
			return addr
		}
	}
}

// A Process is a program that listens on loopback, and can be stopped and started
// again. Only the test's goroutine may start and stop it.
type Process struct {
	Addr string   // where it is to listen
	Argv []string // its command line
	Dir  string   // its working directory
	Env  []string // variables beside the test's own

	t      testing.TB
	name   string
	log    string        // the file with its output
	cmd    *exec.Cmd     // nil until it has started
	exited chan struct{} // closed when cmd has ended
}

// NewProcess returns a process with a free address, for the caller to fill in and
// start. It is killed when the test ends, and its output is logged if the test failed.
func NewProcess(t testing.TB, name string) *Process {
	t.Helper()
	p := &Process{Addr: FreeAddr(t), t: t, name: name, log: filepath.Join(t.TempDir(), "log")}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			const most = 8 << 10
			output := p.Output()
			t.Logf("%s said last:\n%s", name, output[max(0, len(output)-most):])
		}
	})
	return p
}

// URL returns the MCP endpoint that the process serves, or leads to, over plain HTTP.
func (p *Process) URL() string { return "http://" + p.Addr + "/mcp" }

// Output returns what the process has written so far, in all its lives.
func (p *Process) Output() string {
	data, _ := os.ReadFile(p.log) // it has none if it never started
	return string(data)
}

// Start returns when the process accepts connections.
func (p *Process) Start() {
	p.t.Helper()
	log, err := os.OpenFile(p.log, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(p.t, err)
	defer log.Close()

	cmd := Command(context.Background(), p.Argv...)
	cmd.Dir, cmd.Env = p.Dir, append(cmd.Env, p.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(p.t, cmd.Start())

	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	p.cmd, p.exited = cmd, exited
	p.await("accept connections", func() bool { return accepts(p.Addr) })
}

func accepts(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

// await polls until the running process is ready.
func (p *Process) await(what string, ready func() bool) {
	p.t.Helper()
	timeout := time.After(2 * Patience)
	for !ready() {
		select {
		case <-p.exited:
			p.t.Fatalf("%s did not %s: %s", p.name, what, p.cmd.ProcessState)
		case <-timeout:
			p.t.Fatalf("%s did not %s in time", p.name, what)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Kill ends the process with no warning, if it runs, and waits until it is gone.
func (p *Process) Kill() {
	if p.cmd != nil {
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
}

// Restart kills the process and starts it again at the same address.
func (p *Process) Restart() {
	p.t.Helper()
	p.Kill()
	p.Start()
}
