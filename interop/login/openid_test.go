//go:build realparts

package login

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// An openIDSite is a go-sdk server that takes the tokens of npm's oidc-provider.
type openIDSite struct {
	*guardedServer
	provider *parts.Process
	keyFile  string // of the clients "job" and "tv"

	refused sync.Map // of the tokens that expire has ended
}

func startOpenIDSite(t *testing.T) *openIDSite {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	require.NoError(t, err)

	s := &openIDSite{provider: parts.NewProcess(t, "oidc-provider"), keyFile: filepath.Join(t.TempDir(), "key.pem")}
	parts.WriteFile(t, s.keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	s.provider.Argv = parts.NodeScript(t, "testdata/provider.mjs", s.provider.Addr, string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	s.provider.Dir = parts.Installed(t, "npm")
	s.provider.Start()
	s.guardedServer = startGuardedServer(t, "http://"+s.provider.Addr, s.verify, "tools")
	return s
}

// introspect asks the provider what it knows of token.
func (s *openIDSite) introspect(token string) gjson.Result {
	resp, err := http.PostForm("http://mcp-server:mcp-server@"+s.provider.Addr+"/token/introspection", url.Values{"token": {token}})
	if err != nil {
		return gjson.Result{}
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body) // a cut answer says nothing
	return gjson.ParseBytes(body)
}

func (s *openIDSite) isActive(token string) bool { return s.introspect(token).Get("active").Bool() }

func (s *openIDSite) verify(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	known := s.introspect(token)
	if _, ended := s.refused.Load(token); ended || !known.Get("active").Bool() || known.Get("aud").Str != s.url {
		return nil, auth.ErrInvalidToken
	}
	return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour), Scopes: strings.Fields(known.Get("scope").Str)}, nil
}

// requireRenewal ends u's access token, and requires that a call brings the next.
func (s *openIDSite) requireRenewal(u *user) {
	s.refused.Store(u.stored("access_token"), true)
	u.expect(0, "work done", "stdio", s.url)
}

func (s *openIDSite) granted(grant string) int {
	return strings.Count(s.provider.Output(), "granted "+grant)
}

// oidc-provider gives a refresh token only after prompt=consent, and ends a login
// whose refresh token is used twice.
func TestOpenIDProviderFromRegistrationToRevocation(t *testing.T) {
	s, u := startOpenIDSite(t), newUser(t)
	assert.Contains(t, u.logIn(s.url), "resilientmcp is logged in")
	assert.Equal(t, 2, s.granted("authorization_code"))
	u.expect(0, "work done", "stdio", s.url)
	u.expect(0, "tools offline_access", "logins")

	first := u.stored("refresh_token")
	s.refused.Store(u.stored("access_token"), true)
	u.callAtOnce(s.url, u, u, u, u, u)
	s.requireRenewal(u)
	assert.Equal(t, 2, s.granted("refresh_token"))
	assert.False(t, s.isActive(first))

	access, refresh := u.stored("access_token"), u.stored("refresh_token")
	require.True(t, s.isActive(access) && s.isActive(refresh))
	u.expect(0, "Logged out", "logout", s.url)
	assert.False(t, s.isActive(access) || s.isActive(refresh))
}

func TestOpenIDProviderThatHasForgottenItsClients(t *testing.T) {
	s, u := startOpenIDSite(t), newUser(t)
	u.logIn(s.url)
	pruned := u.stored("client_id")
	s.provider.Restart()
	u.expect(0, "resilientmcp login "+s.url, "stdio", s.url)

	u.env = append(u.env, scriptedBrowser())
	u.expect(0, "work done", "stdio", s.url)
	assert.NotEqual(t, pruned, u.stored("client_id"))
}

func TestOpenIDProviderWithADevice(t *testing.T) {
	s := startOpenIDSite(t)
	for name, flags := range map[string][]string{"a new client": nil, "a client that signs": {"--client-id", "tv", "--client-key", s.keyFile}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // each waits out the 5 s between polls
			u := newUser(t)
			u.logIn(append(flags, "--device", s.url)...)
			u.expect(0, "work done", "stdio", s.url)
			s.requireRenewal(u)
		})
	}
}

func TestOpenIDProviderWithASignedAssertion(t *testing.T) {
	s, u := startOpenIDSite(t), newUser(t)
	u.expect(0, "Logged in", "login", "--client-credentials", "--client-id", "job", "--client-key", s.keyFile, s.url)
	s.requireRenewal(u)
	assert.Equal(t, 2, s.granted("client_credentials"))

	token := u.stored("access_token")
	u.expect(0, "Logged out", "logout", s.url)
	assert.False(t, s.isActive(token))
}

// The user is slower than a host will wait, so the host has no tools at first.
func TestFirstStartUnderTypeScriptEndsWithTheTools(t *testing.T) {
	s := startOpenIDSite(t)
	for _, sdk := range []string{"sdk", "client"} {
		t.Run(sdk, func(t *testing.T) {
			u := newUser(t)
			pages := u.installOpener()
			ctx, cancel := context.WithTimeout(t.Context(), parts.Patience)
			defer cancel()
			host := parts.Command(ctx, parts.NodeScript(t, "testdata/first_start.mjs", sdk, u.command, s.url)...)
			host.Dir, host.Env, host.Stderr = parts.Installed(t, "npm"), append(host.Env, u.env...), t.Output()
			stdout, err := host.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, host.Start())
			output := bufio.NewReader(stdout)

			atFirst, _ := output.ReadString('\n')
			require.Equal(t, "[]\n", atFirst)
			visit(t, awaitPage(t, pages))
			later, _ := io.ReadAll(output)
			assert.Equal(t, "[\"work\"]\nwork done\n", string(later))
			require.NoError(t, host.Wait())
			assert.Len(t, pages(), 1)
		})
	}
}
