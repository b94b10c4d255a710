//go:build realparts && linux

package packages

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

func (u *user) npmBinary() string {
	return u.file("node_modules/" + thisPlatform(u.t).npmName() + "/bin/resilientmcp")
}

// eachNode runs a test with a Node that has process.execve, and with one that has not.
func eachNode(t *testing.T, test func(t *testing.T, u *user, launcher string)) {
	for _, hasExecve := range []bool{true, false} {
		t.Run(fmt.Sprint("execve=", hasExecve), func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			launcher := u.installFromNPM()
			if !hasExecve {
				u.removeExecve()
			}
			test(t, u, launcher)
		})
	}
}

func TestLauncherBecomesTheBinary(t *testing.T) {
	u := newUser(t)
	url := serve(t, new(mcptest.Server))
	u.startBridge(u.installFromNPM(), "stdio", url)
	assert.Equal(t, []string{u.npmBinary() + " stdio " + url + " "}, u.processes())
}

func TestASignalToTheLauncherLeavesNoProcess(t *testing.T) {
	eachNode(t, func(t *testing.T, u *user, launcher string) {
		url := serve(t, new(mcptest.Server))
		for signal, want := range map[syscall.Signal]string{
			syscall.SIGINT:  "exit status 0",
			syscall.SIGTERM: "exit status 0",
			syscall.SIGHUP:  "exit status 0",
			syscall.SIGKILL: "signal: killed",
		} {
			b := u.startBridge(launcher, "stdio", url)
			require.NoError(t, b.Process.Signal(signal))
			_ = b.Wait() // the state says more
			assert.Equal(t, want, b.ProcessState.String(), signal)
			u.requireNoProcess()
		}
	})
}

func TestProxyOutlivesAHangupUnderNohup(t *testing.T) {
	eachNode(t, func(t *testing.T, u *user, launcher string) {
		nohup, err := exec.LookPath("nohup")
		require.NoError(t, err)
		proxy := u.command(nohup, launcher, "proxy", serve(t, new(mcptest.Server)))
		output, err := proxy.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, proxy.Start())
		local, err := bufio.NewReader(output).ReadString('\n')
		require.NoError(t, err)

		require.NoError(t, proxy.Process.Signal(syscall.SIGHUP))
		isDown := func() bool {
			resp, err := http.Get(strings.Replace(strings.TrimSpace(local), "/mcp", "/healthz", 1))
			return err != nil || resp.Body.Close() != nil || resp.StatusCode != http.StatusOK
		}
		assert.Never(t, isDown, time.Second, 50*time.Millisecond)

		require.NoError(t, proxy.Process.Signal(syscall.SIGTERM))
		require.NoError(t, proxy.Wait())
		u.requireNoProcess()
	})
}

func TestASignalToNpxLeavesNoProcess(t *testing.T) {
	eachNode(t, func(t *testing.T, u *user, _ string) {
		b := u.startBridge(u.program("npx"), "resilientmcp", "stdio", serve(t, new(mcptest.Server)))
		require.NoError(t, b.Process.Signal(syscall.SIGTERM))
		_ = b.Wait() // its status is npx's affair
		u.requireNoProcess()
	})
}

// A shell stands in for the binary, so that the test can choose what it does.
func TestLauncherPassesEverythingOn(t *testing.T) {
	eachNode(t, func(t *testing.T, u *user, launcher string) {
		require.NoError(t, os.Remove(u.npmBinary()))
		require.NoError(t, os.Symlink("/bin/sh", u.npmBinary()))

		const script = `read -r line; printf '[%s]' "$line" "$HOME" "$@"; printf log >&2; exit 7`
		cmd := u.command(launcher, "-c", script, "sh", "", `a "b" $c`, "--version")
		var stdout, stderr strings.Builder
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("input\n"), &stdout, &stderr
		require.EqualError(t, cmd.Run(), "exit status 7")
		assert.Equal(t, "[input]["+u.home+`][][a "b" $c][--version]`, stdout.String())
		assert.Equal(t, "log", stderr.String())

		require.EqualError(t, u.command(launcher, "-c", "kill -TERM $$").Run(), "signal: terminated")
	})
}

// refusal returns what a launcher that must fail has said.
func (u *user) refusal(launcher string) string {
	cmd := u.command(launcher, "--version")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.EqualError(u.t, err, "exit status 1")
	assert.Empty(u.t, stdout)
	return stderr.String()
}

func TestLauncherNamesAMissingPackage(t *testing.T) {
	u := newUser(t)
	u.run(u.program("npm"), "install", "--prefix", u.home, "--omit=optional", built(t, launcherPattern))
	said := u.refusal(u.file("node_modules/.bin/resilientmcp"))
	assert.Contains(t, said, thisPlatform(t).npmName()+", which holds the binary, is not installed")
	assert.Contains(t, said, "--include=optional")
}

func TestLauncherNamesABinaryThatCannotRun(t *testing.T) {
	u := newUser(t)
	launcher := u.installFromNPM()
	require.NoError(t, os.Chmod(u.npmBinary(), 0o600))
	assert.Contains(t, u.refusal(launcher), u.npmBinary()+" is not executable")
}

// BenchmarkStartBesideMCPRemote times each from its start to its answer to initialize.
// They take turns under the same Node, without npx, and it reports the medians.
func BenchmarkStartBesideMCPRemote(b *testing.B) {
	url := serve(b, new(mcptest.Server))
	current, old := newUser(b), newUser(b)
	old.removeExecve()
	mcpRemote := parts.Installed(b, "npm/node_modules/.bin/mcp-remote")
	rivals := []struct {
		name  string
		user  *user
		argv  []string
		times []time.Duration
	}{
		{name: "mcp-remote", user: current, argv: parts.Node(b, mcpRemote, url, "--transport", "http-only", "--silent")},
		{name: "launcher", user: current, argv: parts.Node(b, current.installFromNPM(), "stdio", url)},
		{name: "launcher-without-execve", user: old, argv: parts.Node(b, old.installFromNPM(), "stdio", url)},
	}
	for b.Loop() {
		for i, r := range rivals {
			start := time.Now()
			running := r.user.startBridge(r.argv...)
			rivals[i].times = append(rivals[i].times, time.Since(start))
			require.NoError(b, running.Process.Kill())
			require.Error(b, running.Wait())
			r.user.requireNoProcess()
		}
	}

	milliseconds := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	theirs := milliseconds(rivals[0].times)
	b.ReportMetric(theirs, "mcp-remote-ms")
	for _, r := range rivals[1:] {
		b.ReportMetric(milliseconds(r.times), r.name+"-ms")
		b.ReportMetric(theirs/milliseconds(r.times), r.name+"-ratio")
	}
}
