//go:build realparts

package login

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

func TestLoginServesTheOtherCommandsUntilLogout(t *testing.T) {
	s, u := startSite(t), newUser(t)
	server, hint := s.url+"?api_key=secret-in-the-query", "resilientmcp login "+s.url+"`"
	u.expect(0, hint, "stdio", server)
	u.expect(1, hint, "check", server)

	u.logIn("--verbose", server)
	u.expect(0, "work done", "stdio", "--verbose", server)
	u.expect(0, "needed; the stored login works", "check", "--verbose", server)
	assert.NotContains(t, parts.ReadFile(t, u.loginFile()), "in-the-query")
	info, err := os.Stat(u.loginFile())
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())

	u.expect(0, "Logged out", "logout", server)
	u.expect(0, "No login is stored", "logout", server)
	u.expect(0, hint, "stdio", server)
	assert.EqualValues(t, 1, s.toolRuns.Load())
}

func TestDeadLoginSaysToLogIn(t *testing.T) {
	s, u := startSite(t), newUser(t)
	u.logIn(s.url)
	s.change(func() { s.access, s.refresh = "", "" })
	u.expect(0, "resilientmcp login "+s.url, "stdio", s.url)
	u.expect(1, "the stored login is refused", "check", s.url)
	u.logIn(s.url)
	u.expect(0, "work done", "stdio", s.url)
}

func TestSixProcessesShareOneRefresh(t *testing.T) {
	s, u := startSite(t), newUser(t)
	u.logIn(s.url)
	for round := range int64(3) {
		// The refresh lasts until all six have met the ended token, and want one too.
		s.refusals.Store(0)
		s.expire(func() {
			assert.Eventually(t, func() bool { return s.refusals.Load() >= 6 }, parts.Patience, time.Millisecond)
		})
		var runs []*run
		for range 6 {
			runs = append(runs, u.start("stdio", s.url))
		}
		for _, r := range runs {
			_, output := r.finish()
			assert.Contains(t, output, "work done")
		}
		assert.Equal(t, round+1, s.refreshes.Load())
		assert.Equal(t, 6*(round+1), s.toolRuns.Load())
	}
}

// A kill before the new tokens are on disk loses them, whatever a client does. So
// this server still takes the refresh token before the last.
func TestKillWhileSavingLeavesAWholeStoreAndNoLock(t *testing.T) {
	s, u := startSite(t), newUser(t)
	s.change(func() { s.lenient = true })
	u.logIn(s.url)
	midSave := 0
	for range 20 {
		before := parts.ReadFile(t, u.loginFile())
		rotated := make(chan struct{}, 1)
		s.expire(func() { rotated <- struct{}{} })
		victim := u.start("stdio", s.url)
		awaitRefresh(t, rotated)
		saving := func() bool { return len(u.files("*.json?*")) > 0 }
		for deadline := time.Now().Add(parts.Patience); !saving() && parts.ReadFile(t, u.loginFile()) == before; {
			require.True(t, time.Now().Before(deadline), "the tokens were never saved")
		}
		_ = victim.Process.Kill() // it may have ended by itself
		victim.finish()
		if saving() {
			midSave++
		}

		require.True(t, json.Valid([]byte(parts.ReadFile(t, u.loginFile()))))
		s.expire(nil)
		u.expect(0, "work done", "stdio", s.url)
		require.False(t, saving(), "a temporary file with tokens was left")
	}
	t.Logf("%d of 20 kills came between the temporary file and its renaming", midSave)
}

func awaitRefresh(t *testing.T, rotated <-chan struct{}) {
	select {
	case <-rotated:
	case <-time.After(parts.Patience):
		t.Fatal("no refresh came")
	}
}

func TestSignalDuringARefreshKeepsTheLogin(t *testing.T) {
	for _, command := range []string{"stdio", "check"} {
		t.Run(command, func(t *testing.T) {
			s, u := startSite(t), newUser(t)
			u.logIn(s.url)
			rotated := make(chan struct{}, 1)
			s.expire(func() {
				rotated <- struct{}{}
				time.Sleep(500 * time.Millisecond) // time for a process that does not wait to exit
			})
			victim := u.start(command, s.url)
			awaitRefresh(t, rotated)
			require.NoError(t, victim.Process.Signal(syscall.SIGTERM))
			victim.finish()

			u.expect(0, "work done", "stdio", s.url)
			assert.EqualValues(t, 1, s.refreshes.Load())
		})
	}
}

func TestUnreadableStoreIsNotOverwritten(t *testing.T) {
	s, u := startSite(t), newUser(t)
	u.logIn(s.url)
	file := u.loginFile()
	whole := parts.ReadFile(t, file)
	for want, text := range map[string]string{
		"not a JSON object":         whole[:len(whole)-10],
		"from a newer resilientmcp": strings.Replace(whole, `"version": 1`, `"version": 2`, 1),
	} {
		parts.WriteFile(t, file, text)
		for _, args := range [][]string{{"stdio"}, {"proxy", "--listen", "127.0.0.1:0"}, {"check"}, {"login", "--no-browser"}} {
			u.expect(1, want, append(args, s.url)...)
		}
		u.expect(1, file, "check", s.url)
		assert.Equal(t, text, parts.ReadFile(t, file))
	}
	u.expect(0, "Logged out", "logout", s.url)
	u.logIn(s.url)
	u.expect(0, "work done", "stdio", s.url)
}

func TestMachineLogsInWithClientCredentials(t *testing.T) {
	s, u := startSite(t), newUser(t)
	u.expect(2, "--client-id", "login", "--client-credentials", s.url)
	u.expect(2, "RESILIENTMCP_CLIENT_SECRET", "login", "--client-credentials", "--client-id", "job", s.url)
	u.expect(1, "invalid_grant", "login", "--client-credentials", "--client-id", "job", "--client-secret", "secret-that-is-wrong", s.url)

	u.env = append(u.env, "RESILIENTMCP_CLIENT_SECRET="+machineSecret)
	u.expect(0, "Logged in", "login", "--client-credentials", "--client-id", "job", "--private-network", s.url)
	s.expire(nil)
	u.expect(0, "work done", "stdio", s.url)
}

func TestGivenClientAndCallbackPort(t *testing.T) {
	s, u := startSite(t), newUser(t)
	addr := parts.FreeAddr(t)
	_, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	u.logIn("--client-id", "mine", "--callback-port", port, "--scope", "a", "--scope", "b", s.url)
	s.change(func() {
		assert.Equal(t, "mine", s.approved.Get("client_id"))
		assert.Equal(t, "a b", s.approved.Get("scope"))
		assert.Equal(t, "http://"+addr+"/callback", s.approved.Get("redirect_uri"))
	})
}

func TestOnlyLoginOpensABrowser(t *testing.T) {
	s, u := startSite(t), newUser(t)
	bin := t.TempDir()
	opener, opened := filepath.Join(bin, "xdg-open"), filepath.Join(bin, "opened")
	parts.WriteFile(t, opener, "#!/bin/sh\necho \"$1\" >>"+opened+"\n")
	require.NoError(t, os.Chmod(opener, 0o700)) //nolint:gosec // It is a program.
	u.env = append(u.env, "PATH="+bin)

	u.expect(0, "resilientmcp login", "stdio", s.url)
	u.expect(1, "resilientmcp login", "check", s.url)
	u.logIn(s.url)
	assert.NoFileExists(t, opened)

	login := u.start("login", s.url)
	var page []byte
	require.Eventually(t, func() bool {
		page, _ = os.ReadFile(opened) //nolint:gosec // The test names the file.
		return strings.HasSuffix(string(page), "\n")
	}, parts.Patience, time.Millisecond)
	visit(t, string(page))
	status, output := login.finish()
	assert.Zero(t, status, output)
	assert.Equal(t, string(page), login.stdout.String())
}
