package main

import (
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A machine has one home for all its processes, and a server that is its own provider.
type machine struct {
	*mcptest.Gateway
	t   *testing.T
	url string
	env []string
}

func newMachine(t *testing.T) *machine {
	url, gateway := startMCPServer(t)
	env := process(t).Env
	env = append(env, "RESILIENTMCP_CLIENT_SECRET="+mcptest.Secret, "BROWSER="+filepath.Join(t.TempDir(), "missing"))
	m := &machine{gateway, t, url, env}
	m.wantToken()
	return m
}

func (m *machine) wantToken() {
	m.Always("/token", mcptest.Respond(200, mcptest.JSON, `{"access_token":"`+mcptest.Secret+`"}`))
	m.Always(mcptest.Any, func(w http.ResponseWriter, r *mcptest.Request) {
		scope := `Bearer scope="read"`
		switch {
		case r.Header.Get("Authorization") == "":
			mcptest.ErrorPage(401).With("WWW-Authenticate", scope)(w, r)
		case strings.Contains(r.Body, `"purge"`):
			mcptest.ErrorPage(403).With("WWW-Authenticate", `Bearer error="insufficient_scope", scope="admin"`)(w, r)
		default:
			r.Forward(w)
		}
	})
}

func (m *machine) process(args ...string) *exec.Cmd {
	cmd := process(m.t, args...)
	cmd.Env = m.env
	return cmd
}

// run gives the command a handshake and a call, and returns all that it prints.
func (m *machine) run(args ...string) string {
	stdout, stderr, _ := finish(m.process(args...), initializeLine+toolCallLine)
	assert.NotContains(m.t, stdout+stderr, mcptest.Secret)
	return stdout + stderr
}

func TestLoginServesItsAccountUntilLogout(t *testing.T) {
	m := newMachine(t)
	assert.Contains(t, m.run("login", "--account", "job", "--client-credentials", "--client-id", "c", m.url), "Logged in")
	assert.Equal(t, 2, strings.Count(m.run("stdio", "--verbose", "--account", "job", m.url), `"result"`))
	assert.Regexp(t, m.url+` +job +- +http://\S+ +c +renews +read\n`, m.run("logins"))
	assert.Contains(t, m.run("stdio", m.url), "`resilientmcp login "+m.url+"`")

	assert.Contains(t, m.run("logout", "--account", "job", m.url), "Logged out")
	assert.Contains(t, m.run("logins"), "No login is stored")
}

func TestProxyNamesTheScopesThatItsLoginLacks(t *testing.T) {
	m := newMachine(t)
	require.Contains(t, m.run("stdio", "--client-credentials", "--client-id", "c", m.url), `"result"`)
	proxy := m.process("proxy", m.url)
	_, _, local := startPiped(t, proxy, "")
	defer proxy.Wait()         //nolint:errcheck // It is killed.
	defer proxy.Process.Kill() //nolint:errcheck // It may have ended.

	resp, err := http.Post(local, mcptest.JSON, strings.NewReader(strings.Replace(toolCallLine, "write", "purge", 1))) //nolint:gosec // It is loopback.
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, resp.StatusCode)
	assert.True(t, json.Valid(body))
	assert.Contains(t, string(body), "it did not run")
	assert.Contains(t, string(body), "--client-id c --client-credentials --scope read --scope admin`")
}
