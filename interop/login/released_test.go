//go:build realparts

package login

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

const (
	// version1Release is the commit of the release whose store has version 1.
	version1Release = "2ee63ae"

	// version1Fixture is a file that that release wrote.
	version1Fixture = "../../cmd/resilientmcp/internal/login/testdata/released-user.json"
)

// withRelease returns u, with the command of that commit in place of this checkout's.
func (u *user) withRelease(commit string) *user {
	released := *u
	released.command = parts.BuildRelease(u.t, commit)
	return &released
}

// ways returns the ways in which a user comes by a login to a site.
func ways() map[string]func(*user, *site) {
	return map[string]func(*user, *site){
		"this command's login": func(u *user, s *site) { u.logIn(s.url) },
		"a released file":      (*user).installVersion1,
	}
}

// installVersion1 stores the fixture with s's addresses, and puts its tokens in force.
func (u *user) installVersion1(s *site) {
	text := parts.ReadFile(u.t, version1Fixture)
	field := func(name string) string { return gjson.Get(text, name).Str }
	s.change(func() { s.access, s.refresh = field("access_token"), field("refresh_token") })

	sum := sha256.Sum256([]byte(s.url))
	dir := filepath.Join(u.home, "resilientmcp", "logins")
	require.NoError(u.t, os.MkdirAll(dir, 0o700))
	moved := strings.NewReplacer(field("server"), s.url, field("token_endpoint"), s.issuer+"/token").Replace(text)
	parts.WriteFile(u.t, filepath.Join(dir, fmt.Sprintf("%x.json", sum[:16])), moved)
}

func TestReleasedCommandSharesItsLoginUntilTheNext(t *testing.T) {
	s, u := startSite(t), newUser(t)
	released := u.withRelease(version1Release)
	released.logIn(s.url + "?project=staging")
	for _, renewer := range []*user{u, released, u} {
		s.expire(nil)
		renewer.expect(0, "work done", "stdio", s.url+"?project=any")
		assert.Equal(t, "1", u.stored("version"))
	}
	assert.EqualValues(t, 3, s.refreshes.Load())

	u.logIn(s.url + "?project=staging")
	assert.Equal(t, "2", u.stored("version"))
	u.expect(0, "work done", "stdio", s.url+"?project=staging")
	u.expect(0, "query", "stdio", s.url+"?project=any")
}

func TestLoginsOfTheLastReleaseKeepWorking(t *testing.T) {
	for name, flags := range map[string][]string{
		"plain":             nil,
		"--account":         {"--account", "work"},
		"--client-id":       {"--client-id", "registered"},
		"--authorize-param": {"--authorize-param", "login_hint=ann", "--authorize-param", "audience=a"},
	} {
		t.Run(name, func(t *testing.T) {
			s, u := startSite(t), newUser(t)
			args := append([]string{s.url + "?project=staging"}, flags...)
			released := u.withRelease(parts.LastRelease)
			released.logIn(args...)
			stored := parts.ReadFile(t, u.loginFile())
			u.expect(0, "work done", append([]string{"stdio"}, args...)...)
			assert.Equal(t, stored, parts.ReadFile(t, u.loginFile()))

			for _, renewer := range []*user{u, released, u} {
				s.expire(nil)
				renewer.expect(0, "work done", append([]string{"stdio"}, args...)...)
			}
			assert.EqualValues(t, 3, s.refreshes.Load())
			assert.JSONEq(t, rememberedFlags(stored), rememberedFlags(parts.ReadFile(t, u.loginFile())))
		})
	}
}

// rememberedFlags returns the settings of a stored login, which may leave them out if there are none.
func rememberedFlags(login string) string { return cmp.Or(gjson.Get(login, "settings").Raw, "{}") }
