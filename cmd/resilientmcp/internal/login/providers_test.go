package login

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func (r *rig) logIn(change func(*Options)) error {
	o := r.options()
	change(&o)
	return LogIn(r.t.Context(), o)
}

func noFlags(*Options) {}

func TestProviderThatRefusesTheLoopbackAddress(t *testing.T) {
	r := newRig(t)
	r.Next("/register", mcptest.ErrorPage(403))
	require.NoError(t, r.logIn(noFlags))
	assert.Regexp(t, `^http://localhost:\d+/callback$`, r.form().Get("redirect_uri"))
	assert.NotContains(t, r.Seen("/register")[1].Body, "127.0.0.1")

	require.NoError(t, r.logIn(func(o *Options) { o.RedirectURL = "http://localhost/oauth/back" }))
	assert.Regexp(t, `^http://localhost:\d+/oauth/back$`, r.form().Get("redirect_uri"))
}

func TestOpenIDProviderIsAskedForConsentOnlyIfThatIsNeeded(t *testing.T) {
	for name, test := range map[string]struct {
		offline func(url.Values) bool
		prompts []string
	}{
		"access_type is enough": {func(q url.Values) bool { return q.Get("access_type") == "offline" }, []string{""}},
		"it wants consent":      {func(q url.Values) bool { return q.Get("prompt") == "consent" }, []string{"", "consent"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.metadata["scopes_supported"], r.offline = []string{"openid"}, test.offline
			require.NoError(t, r.logIn(noFlags))
			r.requireWorkingLogin()
			var prompts []string
			for _, page := range r.pages() {
				prompts = append(prompts, page.Get("prompt"))
			}
			assert.Equal(t, test.prompts, prompts)
			assert.Contains(t, <-r.shown, "is logged in")
			assert.Empty(t, r.log.String())
		})
	}
}

func TestLoginStandsIfTheRoundForConsentFails(t *testing.T) {
	r := newRig(t)
	r.metadata["scopes_supported"], r.offline = []string{"openid"}, func(url.Values) bool { return false }
	r.Next("/token", mcptest.Pass, mcptest.ErrorPage(400))
	require.NoError(t, r.logIn(noFlags))
	assert.Equal(t, 200, r.status(r.transport()))
	assert.Contains(t, r.log.String(), "no refresh token came")
	assert.Contains(t, <-r.shown, "no refresh token came")
}

func TestOfflineAccessIsNeverAskedForAlone(t *testing.T) {
	r := newRig(t)
	r.metadata["scopes_supported"] = []string{offlineScope}
	r.Next("/metadata", mcptest.Respond(200, mcptest.JSON, `{"resource":"`+endpoint+`","authorization_servers":["`+site+`"]}`))
	require.NoError(t, r.logIn(noFlags))
	assert.NotContains(t, r.pages()[0], "scope")
	assert.NotContains(t, r.pages()[0], "access_type")
}

func TestSettingsAreNamedAndRemembered(t *testing.T) {
	r := newRig(t)
	delete(r.metadata, "code_challenge_methods_supported")
	r.metadata["issuer"] = site + "/{tenant}"
	require.ErrorContains(t, r.logIn(noFlags), "--issuer")
	require.ErrorContains(t, r.logIn(func(o *Options) { o.Issuer = site }), "--assume-pkce")
	require.ErrorContains(t, r.logIn(func(o *Options) {
		o.Issuer, o.AssumePKCE, o.ShowPage = site, true, r.browser("error=invalid_target")
	}), "--no-resource")

	r.Always("/metadata", mcptest.ErrorPage(404))
	r.resource, r.authMethod = "", authBasic
	require.NoError(t, r.logIn(func(o *Options) {
		o.Settings = Settings{ClientID: "given", Issuer: site, AssumePKCE: true, NoResource: true, AuthorizeParams: []string{"audience=a=b"}}
		o.ClientSecret = clientSecret
	}))
	require.NoError(t, r.logIn(noFlags))
	r.requireWorkingLogin()
	last := r.pages()[2]
	assert.Equal(t, "given", last.Get("client_id"))
	assert.Equal(t, "a=b", last.Get("audience"))
	assert.Equal(t, "S256", last.Get("code_challenge_method"))
	assert.NotContains(t, last, "resource")
	assert.NotContains(t, r.form(), "resource")
}

func TestAnotherResource(t *testing.T) {
	r := newRig(t)
	r.resource = "api://other"
	require.NoError(t, r.logIn(func(o *Options) { o.Resource = r.resource }))
	r.requireWorkingLogin()
}

func TestDiscoveryGoesOnOnlyWhereThereIsNoDocument(t *testing.T) {
	for _, failure := range []mcptest.Fault{
		mcptest.ErrorPage(500), mcptest.ErrorPage(429), mcptest.ErrorPage(408), mcptest.Drop,
		mcptest.Respond(200, mcptest.JSON, `{"issuer":`),
	} {
		r := newRig(t)
		r.Always(issuerPath, failure)
		require.ErrorContains(t, r.logIn(noFlags), "reading the authorization server's metadata")
		assert.Empty(t, r.Seen(openIDPath))
		assert.Empty(t, r.Seen("/register"))
	}
}

func TestDiscoveryNamesWhatItRefuses(t *testing.T) {
	for want, arrange := range map[string]func(*rig){
		"only over HTTPS or from loopback": func(r *rig) {
			r.Next("initialize", mcptest.ErrorPage(401).With("WWW-Authenticate", `Bearer resource_metadata="http://mcp.test/metadata"`))
		},
		"neither HTTPS nor on loopback": func(r *rig) { r.metadata["token_endpoint"] = "http://login.test/token" },
		"no web page":                   func(r *rig) { r.metadata["authorization_endpoint"] = "http://login.test/authorize" },
		"guessed; --issuer": func(r *rig) {
			r.Always(issuerPath, mcptest.ErrorPage(404))
			r.Always("/register", mcptest.ErrorPage(404))
		},
	} {
		r := newRig(t)
		arrange(r)
		require.ErrorContains(t, r.logIn(noFlags), want)
	}
}

func TestPrivateEndpointsNeedTheFlag(t *testing.T) {
	p := &provider{providerMetadata: providerMetadata{TokenEndpoint: "https://10.1.2.3/token"}} //nolint:gosec // It is no secret.
	require.ErrorContains(t, p.checkEndpoints(false), "--private-network")
	require.NoError(t, p.checkEndpoints(true))
}

func TestClientGoesOnlyToItsIssuer(t *testing.T) {
	r := newRig(t)
	r.seed(func(login *record) {
		login.Issuer, login.ClientID, login.ClientSecret, login.Settings.ClientID = site+"/former", "given", clientSecret, "given"
	})
	require.ErrorContains(t, r.logIn(func(o *Options) { o.ClientID, o.ClientSecret = "given", clientSecret }), "another authorization server")
	require.NoError(t, r.logIn(noFlags))
	assert.Equal(t, "made", r.stored().ClientID)
	for _, req := range r.Seen(mcptest.Any) {
		assert.NotContains(t, req.Body, "given")
		assert.Empty(t, req.Header.Get("Authorization"))
	}
}

func TestWhatAProviderSendsStaysText(t *testing.T) {
	r := newRig(t)
	r.metadata["authorization_endpoint"] = site + "/authorize?a=\"`b c\u202e"
	err := r.logIn(func(o *Options) {
		o.ShowPage = func(page Page) error {
			assert.Contains(t, page.URL, "?a=%22%60b%20c%E2%80%AE&")
			return r.browser("error=access_denied&error_description=%3Cscript%3E%1b%0a")(page)
		}
	})
	require.ErrorContains(t, err, `"<script>\x1b\n"`)
	shown := <-r.shown
	assert.True(t, strings.HasPrefix(shown, "text/plain"))
	assert.Contains(t, shown, "is not logged in: the login was refused")
}

func refusalWith(code string) mcptest.Fault {
	return mcptest.Respond(400, mcptest.JSON, `{"error":"`+code+`"}`)
}

func (r *rig) offerDeviceFlow() {
	r.metadata["device_authorization_endpoint"] = site + "/device"
	r.Always("/device", mcptest.Respond(200, mcptest.JSON, `{"device_code":"d","user_code":"AB-12","verification_uri":"`+site+`/enter","expires_in":300,"interval":-1}`))
}

func byDevice(o *Options) { o.Device, o.ShowPage = true, func(Page) error { return nil } }

func TestSlowDownOutlastsAPassingFailure(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.offerDeviceFlow()
		r.Next("/token", refusalWith("slow_down"), mcptest.ErrorPage(503), mcptest.ErrorPage(429), refusalWith("authorization_pending"))
		require.NoError(t, r.logIn(func(o *Options) {
			byDevice(o)
			o.OAuth = NewClient(r.network.Transport())
		}))
		polls := r.Seen("/token")
		require.Len(t, polls, 5)
		for i, poll := range polls[1:] {
			assert.Equal(t, 10*time.Second, poll.At.Sub(polls[i].At))
		}
	})
}

func TestRefusedOfflineAccessIsDropped(t *testing.T) {
	for _, refuser := range []string{"page", "/register", "/token"} {
		r := newRig(t)
		r.metadata["scopes_supported"] = []string{offlineScope}
		r.Next(refuser, refusalWith("invalid_scope"))
		pagesShown := 0
		require.NoError(t, r.logIn(func(o *Options) {
			o.ShowPage = func(page Page) error {
				pagesShown++
				if asked := mustParse(t, page.URL).Query(); refuser == "page" {
					resp, _ := browse(asked.Get("redirect_uri") + "?error=invalid_scope&state=" + asked.Get("state"))
					page.URL = resp.Header.Get("Location")
				}
				return r.browser("code=c")(page)
			}
		}), refuser)
		assert.Equal(t, []string{"tools"}, r.stored().Scopes, refuser)
		assert.Equal(t, "tools", r.pages()[len(r.pages())-1].Get("scope"), refuser)
		assert.Equal(t, 1, pagesShown, refuser)
	}
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.metadata["scopes_supported"] = []string{offlineScope}
		r.Next("/device", refusalWith("invalid_scope"))
		r.offerDeviceFlow()
		require.NoError(t, r.logIn(byDevice))
		assert.NotContains(t, r.Seen("/device")[1].Body, offlineScope)
	})
}

func TestInvalidScopeIsAskedAgainOnlyOnceAndOnlyForWhatWasAdded(t *testing.T) {
	for rounds, scopes := range map[int][]string{2: {"a"}, 1: {"a", offlineScope}} {
		r := newRig(t)
		r.metadata["scopes_supported"] = []string{offlineScope}
		err := r.logIn(func(o *Options) { o.Scopes, o.ShowPage = scopes, r.browser("error=invalid_scope") })
		require.ErrorContains(t, err, "invalid_scope")
		assert.Len(t, r.pages(), rounds)
	}
}

func TestProviderThatTakesOnlyClientDocumentsIsNamed(t *testing.T) {
	r := newRig(t)
	delete(r.metadata, "registration_endpoint")
	r.metadata["client_id_metadata_document_supported"] = true
	assert.Regexp(t, "client metadata document.*--client-id", r.logIn(noFlags))
}

func TestOktasAudienceIsRefusedAndNamed(t *testing.T) {
	r := newRig(t)
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	encoded, _ := x509.MarshalPKCS8PrivateKey(key)
	path := filepath.Join(t.TempDir(), "key.pem")
	writeFile(t, path, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})))
	r.Always("/token", mcptest.Respond(401, mcptest.JSON,
		`{"error":"invalid_client","error_description":"The audience claim for client_assertion must be the endpoint invoked for the request."}`))
	err := r.logIn(func(o *Options) { o.ClientID, o.ClientKey, o.ClientCredentials = "job", path, true })
	assert.Regexp(t, "audience.*Okta.*unsafe", err)
	assert.Len(t, r.Seen("/token"), 1)
}

func TestLogOutWithoutRevoking(t *testing.T) {
	r := newRig(t)
	r.seed(func(login *record) { login.RevocationEndpoint = site + "/revoke" })
	o := r.options()
	o.NoRevoke = true
	removed, err := LogOut(t.Context(), o)
	require.NoError(t, err)
	assert.True(t, removed)
	assert.Nil(t, r.stored())
	assert.Empty(t, r.Seen(mcptest.Any))
}

func TestDeviceLogin(t *testing.T) {
	for want, last := range map[string]mcptest.Fault{"": mcptest.Pass, "access_denied": refusalWith("access_denied"), "ran out": refusalWith("authorization_pending")} {
		bubble.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.offerDeviceFlow()
			r.Next("/token", refusalWith("authorization_pending"), mcptest.ErrorPage(503), refusalWith("slow_down"))
			r.Always("/token", last)
			var shown Page
			err := r.logIn(func(o *Options) {
				o.Device, o.ShowPage = true, func(page Page) error { shown = page; return nil }
			})
			assert.Equal(t, Page{site + "/enter", "AB-12"}, shown)
			assert.Contains(t, r.Seen("/register")[0].Body, grantDevice)
			if want != "" {
				require.ErrorContains(t, err, want)
				return
			}
			require.NoError(t, err)
			r.requireWorkingLogin()
		})
	}
}

func TestSignedAssertion(t *testing.T) {
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	ecKey, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	_, edKey, _ := ed25519.GenerateKey(rand.Reader)
	ecBytes, _ := x509.MarshalECPrivateKey(ecKey)
	edBytes, _ := x509.MarshalPKCS8PrivateKey(edKey)
	encode := func(kind string, data []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
	}
	for algorithm, test := range map[string]struct {
		key  crypto.Signer
		file string
	}{
		"RS256": {rsaKey, encode("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey))},
		"ES384": {ecKey, encode("EC PARAMETERS", []byte{6}) + encode("EC PRIVATE KEY", ecBytes)},
		"EdDSA": {edKey, strings.ReplaceAll(encode("PRIVATE KEY", edBytes), "\n", "\r\n")},
	} {
		t.Run(algorithm, func(t *testing.T) {
			r := newRig(t)
			r.authMethod = authKey
			path := filepath.Join(t.TempDir(), "key.pem")
			writeFile(t, path, test.file)
			require.NoError(t, r.logIn(func(o *Options) { o.ClientID, o.ClientKey, o.ClientCredentials = "job", path, true }))
			first := r.form().Get("client_assertion")
			r.requireWorkingLogin()
			assert.NotEqual(t, first, r.form().Get("client_assertion"))

			_, err := jwt.Parse(r.form().Get("client_assertion"), func(*jwt.Token) (any, error) { return test.key.Public(), nil },
				jwt.WithValidMethods([]string{algorithm}), jwt.WithAudience(site), jwt.WithIssuer("job"), jwt.WithSubject("job"), jwt.WithExpirationRequired())
			require.NoError(t, err)
			assert.NotContains(t, readFile(t, r.path()), "PRIVATE KEY")
		})
	}
}

func TestMistakesInTheFlags(t *testing.T) {
	for want, o := range map[string]Options{
		"need --client-id":     {ClientSecret: "s"},
		SecretVariable:         {Settings: Settings{ClientID: "c"}, ClientCredentials: true},
		"--no-resource":        {Settings: Settings{Resource: "r", NoResource: true}},
		"--issuer wants":       {Settings: Settings{Issuer: "http://login.test"}},
		"key=value":            {Settings: Settings{AuthorizeParams: []string{"prompt"}}},
		"cannot set state":     {Settings: Settings{AuthorizeParams: []string{"state=1"}}},
		"--redirect-url wants": {Settings: Settings{RedirectURL: "http://app.test/callback"}},
		"different ports":      {Settings: Settings{RedirectURL: "http://localhost:1/", CallbackPort: 2}},
		"holds no RSA":         {Settings: Settings{ClientID: "c", ClientKey: "testdata/version1.json"}},
	} {
		require.ErrorContains(t, o.Validate(), want)
	}
}

func TestAdviceIsAWholeCommandWithoutSecrets(t *testing.T) {
	useNewHome(t)
	dir, err := storeDirectory()
	require.NoError(t, err)
	advice := Options{
		Server:  mustParse(t, "https://me:hunter2@mcp.example.com/mcp?key=hunter2#part"),
		Account: "Ann's work", ClientSecret: "hunter2", HeaderCommand: "echo hunter2", Header: http.Header{"X-Key": {"hunter2"}},
		Settings:        Settings{ClientID: "app", Scopes: []string{"a", "$(b)"}, CallbackPort: 8976, AssumePKCE: true},
		ConnectionFlags: []string{"--allow-http"},
	}.Advice()
	assert.Contains(t, advice, "`resilientmcp login https://mcp.example.com/mcp --account 'Ann'\\''s work' --client-id app "+
		"--scope a --scope '$(b)' --callback-port 8976 --assume-pkce --allow-http`")
	for _, part := range []string{"query", SecretVariable, "headers", dir} {
		assert.Contains(t, advice, part)
	}
	assert.NotContains(t, advice, "hunter2")
}
