//go:build realparts

package login

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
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
	for name, logIn := range ways() {
		t.Run(name, func(t *testing.T) {
			s, u := startSite(t), newUser(t)
			logIn(u, s)
			sixth := u
			if u.stored("version") == "1" {
				sixth = u.withRelease(version1Release)
			}
			for round := range int64(3) {
				// The refresh lasts until all six have met the ended token, and want one too.
				s.refusals.Store(0)
				s.expire(func() {
					assert.Eventually(t, func() bool { return s.refusals.Load() >= 6 }, parts.Patience, time.Millisecond)
				})
				u.callAtOnce(s.url, u, u, sixth, u, u)
				assert.Equal(t, round+1, s.refreshes.Load())
				assert.Equal(t, 6*(round+1), s.toolRuns.Load())
			}
		})
	}
}

// A kill before the new tokens are on disk loses them, whatever a client does. So
// this server still takes the refresh token before the last.
func TestKillWhileSavingLeavesAWholeStoreAndNoLock(t *testing.T) {
	for name, logIn := range ways() {
		t.Run(name, func(t *testing.T) {
			s, u := startSite(t), newUser(t)
			s.change(func() { s.lenient = true })
			logIn(u, s)
			killWhileSaving(t, s, u)
		})
	}
}

func killWhileSaving(t *testing.T, s *site, u *user) {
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
		"from a newer resilientmcp": strings.Replace(whole, `"version": 2`, `"version": 3`, 1),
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

func TestWhoOpensTheSystemsBrowser(t *testing.T) {
	s, u := startSite(t), newUser(t)
	pages := u.installOpener()
	u.expect(0, "resilientmcp login", "stdio", "--no-browser", s.url)
	u.expect(0, "resilientmcp login", "stdio", "--header", "Authorization: Bearer old", s.url)
	u.expect(1, "resilientmcp login", "check", s.url)
	u.logIn(s.url)
	assert.Empty(t, pages())

	login := u.start("login", s.url)
	visit(t, awaitPage(t, pages))
	status, output := login.finish()
	assert.Zero(t, status, output)
	assert.Equal(t, pages()[0]+"\n", login.stdout.String())
}

func TestCopyTakesOverFromOneThatIsKilled(t *testing.T) {
	s, u := startSite(t), newUser(t)
	pages := u.installOpener()
	owner := u.start("stdio", s.url)
	awaitPage(t, pages)
	heir := u.start("stdio", s.url)
	require.NoError(t, owner.Process.Kill())
	owner.finish()

	visit(t, awaitPage(t, func() []string { return pages()[1:] }))
	_, output := heir.finish()
	assert.Contains(t, output, "work done")
}

func TestAccountsAreKeptApart(t *testing.T) {
	s, u := startSite(t), newUser(t)
	u.expect(0, "No login is stored", "logins")
	u.logIn("--account", "work", s.url)
	u.expect(0, "work done", "stdio", "--account", "work", s.url)
	u.expect(0, "resilientmcp login "+s.url+" --account home`", "stdio", "--account", "home", s.url)
	u.expect(1, "resilientmcp login "+s.url+" --account home`", "check", "--account", "home", s.url)
	u.expect(0, s.url+"  work", "logins")
	u.expect(0, "No login is stored", "logout", s.url)
	u.expect(0, "Logged out", "logout", "--account", "work", s.url)
}

func TestHeaderCommandOnEverySubcommand(t *testing.T) {
	s, u := startSite(t), newUser(t)
	s.change(func() { s.access = tokenPrefix + "handed-out" })
	command := `echo '{"Authorization": "Bearer ` + tokenPrefix + `handed-out"}'`
	u.expect(0, "work done", "stdio", "--verbose", "--header-command", command, s.url)
	u.expect(0, "works", "check", "--verbose", "--header-command", command, s.url)
	u.expect(2, "--share-credentials", "proxy", "--listen", ":0", "--header-command", command, s.url)
	quoter := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer(w, http.StatusForbidden, map[string]string{"message": "unknown tenant " + r.Header.Get("X-Tenant")})
	}))
	u.expect(0, "tenant [redacted]", "stdio", "--verbose", "--header-command", `echo '{"X-Tenant": "secret-tenant"}'`, quoter)
	u.expect(1, "403", "check", "--verbose", "--header-command", `echo '{"X-Tenant": "secret-tenant"}'`, quoter)
	u.expect(0, "exit status 1", "stdio", "--header-command", command+"; false", s.url)
	u.expect(1, "exit status 1", "check", "--header-command", command+"; false", s.url)
	u.expect(1, "exit status 1", "login", "--header-command", command+"; false", s.url)
}
