package login

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

var emptyResult = mcptest.Respond(200, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"result":{}}`)

// requireWorkingLogin proves that the stored login is accepted, and can be renewed.
func (r *rig) requireWorkingLogin() {
	require.Equal(r.t, 200, r.status(r.transport()))
	r.expire()
	require.Equal(r.t, 200, r.status(r.transport()))
}

func TestLogInWithRegistration(t *testing.T) {
	r := newRig(t)
	r.metadata["scopes_supported"] = []string{"tools", "offline_access"}
	o := r.options()
	o.Header = http.Header{"X-Gateway-Key": {"k"}}
	require.NoError(t, LogIn(t.Context(), o))
	r.requireWorkingLogin()

	assert.Equal(t, "made", r.approved.Get("client_id"))
	assert.Equal(t, "S256", r.approved.Get("code_challenge_method"))
	assert.Equal(t, "tools offline_access", r.approved.Get("scope"))
	assert.Equal(t, endpoint, r.approved.Get("resource"))
	assert.Contains(t, r.Seen("/register")[0].Body, r.approved.Get("redirect_uri"))
	assert.Equal(t, "k", r.Seen("initialize")[0].Header.Get("X-Gateway-Key"))

	assert.NotContains(t, readFile(t, r.path()), querySecret)
	for _, req := range r.Seen(mcptest.Any) {
		if req.URL.Path != "/mcp" {
			assert.NotContains(t, req.URL.String()+req.Body, querySecret)
		}
	}
}

func TestLogInWithAGivenClient(t *testing.T) {
	for _, method := range []string{authNone, authBasic, authPost} {
		t.Run(method, func(t *testing.T) {
			r := newRig(t)
			r.authMethod = method
			o := r.options()
			o.ClientID, o.Scopes = "given", []string{"a", "b"}
			if method != authNone {
				o.ClientSecret = clientSecret
			}
			require.NoError(t, LogIn(t.Context(), o))
			r.requireWorkingLogin()
			assert.Empty(t, r.Seen("/register"))
			assert.Equal(t, "given", r.approved.Get("client_id"))
			assert.Equal(t, "a b", r.approved.Get("scope"))
		})
	}
}

func TestLogInWithClientCredentials(t *testing.T) {
	r := newRig(t)
	r.authMethod = authPost
	o := r.options()
	o.ClientID, o.ClientSecret, o.ClientCredentials, o.ShowPage = "job", clientSecret, true, nil
	require.NoError(t, LogIn(t.Context(), o))
	r.requireWorkingLogin()
	assert.Equal(t, grantClientCredentials, r.form().Get("grant_type"))
	assert.Equal(t, "tools", r.form().Get("scope"))
}

func TestLogInFindsItsWay(t *testing.T) {
	bareChallenge := mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer")
	metadata := mcptest.Respond(200, "application/json; charset=utf-8", `{"resource":"`+endpoint+`","authorization_servers":["`+site+`"]}`)
	for name, arrange := range map[string]func(*rig){
		"the resource is the origin": func(r *rig) { r.resource = site + "/" },
		"the resource has a slash":   func(r *rig) { r.resource = endpoint + "/" },
		"metadata at the path's place": func(r *rig) {
			r.Next("initialize", bareChallenge)
			r.Next(resourcePath+"/mcp", metadata)
		},
		"metadata at the root, and a front page elsewhere": func(r *rig) {
			r.Next("initialize", bareChallenge)
			r.Next(resourcePath+"/mcp", mcptest.ErrorPage(200))
			r.Next(resourcePath, metadata)
		},
		"no metadata at all": func(r *rig) {
			r.Next("initialize", mcptest.ErrorPage(401))
			r.Next(issuerPath, mcptest.ErrorPage(404))
		},
		"OpenID's metadata, and a front page elsewhere": func(r *rig) {
			r.Next(issuerPath, mcptest.ErrorPage(200))
			r.Next(openIDPath, func(w http.ResponseWriter, _ *mcptest.Request) { answer(w, 200, r.metadata) })
		},
		"only calls need a token": func(r *rig) {
			r.Next("/mcp", emptyResult, emptyResult)
			r.Next(resourcePath, metadata)
		},
		"only the handshake needs none":   func(r *rig) { r.Next("initialize", emptyResult) },
		"only a GET brings the challenge": func(r *rig) { r.Next("initialize", mcptest.ErrorPage(405)) },
		"registration issues a secret": func(r *rig) {
			r.authMethod = authBasic
			r.Next("/register", mcptest.Respond(201, mcptest.JSON, `{"client_id":"made","client_secret":"`+clientSecret+`"}`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			arrange(r)
			require.NoError(t, LogIn(t.Context(), r.options()))
			r.requireWorkingLogin()
		})
	}
}

func TestFailedLogInNamesItsCauseAndKeepsTheOldOne(t *testing.T) {
	for want, arrange := range map[string]func(*rig, *Options){
		"could not be reached": func(r *rig, _ *Options) { r.network.Down() },
		"HTTP 503":             func(r *rig, _ *Options) { r.Always("initialize", mcptest.ErrorPage(503)) },
		"asks for no login": func(r *rig, _ *Options) {
			r.Always("/mcp", emptyResult)
		},
		"reading the server's OAuth metadata":         func(r *rig, _ *Options) { r.Always("/metadata", mcptest.ErrorPage(503)) },
		"reading the authorization server's metadata": func(r *rig, _ *Options) { r.Always(issuerPath, mcptest.ErrorPage(200)) },
		"is for the resource":                         func(r *rig, _ *Options) { r.resource = site + "/mc" },
		"has a query":                                 func(r *rig, _ *Options) { r.resource = r.server.String() },
		"does not declare PKCE":                       func(r *rig, _ *Options) { delete(r.metadata, "code_challenge_methods_supported") },
		"no web page":                                 func(r *rig, _ *Options) { r.metadata["authorization_endpoint"] = "file://localhost/program" },
		"give it with --client-id":                    func(r *rig, _ *Options) { delete(r.metadata, "registration_endpoint") },
		"no client could be registered": func(r *rig, _ *Options) {
			r.Next("/register", mcptest.Respond(201, mcptest.JSON, `{"client_id":1,"client_secret":"`+mcptest.Secret+`"}`))
		},
		`"access_denied", "no\x1b"`: func(r *rig, o *Options) { o.ShowPage = r.browser("error=access_denied&error_description=no%1b") },
		"without a code":            func(r *rig, o *Options) { o.ShowPage = r.browser("") },
		`from the issuer "other"`:   func(r *rig, o *Options) { o.ShowPage = r.browser("code=c&iss=other") },
		`from the issuer ""`:        func(r *rig, _ *Options) { r.metadata["authorization_response_iss_parameter_supported"] = true },
		"answered HTTP 400":         func(r *rig, _ *Options) { r.Next("/token", mcptest.ErrorPage(400)) },
		"invalid_client":            func(r *rig, _ *Options) { r.authMethod = authBasic },
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t)
			r.seed()
			before := r.stored()
			o := r.options()
			arrange(r, &o)
			err := LogIn(t.Context(), o)
			require.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), querySecret)
			assert.NotContains(t, err.Error(), mcptest.Secret)
			assert.Equal(t, before, r.stored())
		})
	}
}

func TestStrayCallbackDoesNotEndTheLogin(t *testing.T) {
	r := newRig(t)
	o := r.options()
	o.ShowPage = func(page Page) error {
		back := mustParse(t, page.URL).Query().Get("redirect_uri")
		for stray, want := range map[string]int{"?code=stray&state=guess": 400, "?error=access_denied": 400, "/favicon.ico": 404} {
			resp, _ := browse(back + stray)
			assert.Equal(t, want, resp.StatusCode)
		}
		return r.browser("code=mine&iss=" + site)(page)
	}
	require.NoError(t, LogIn(t.Context(), o))
	assert.Equal(t, "mine", r.form().Get("code"))
}

func TestInterruptedLogInStoresNothing(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	o := r.options()
	o.ShowPage = func(Page) error { cancel(); return nil }
	require.ErrorContains(t, LogIn(ctx, o), "interrupted")
	assert.Nil(t, r.stored())
}

// The OAuth client takes a redirect to another loopback port for one to a private address.
func TestRefusedAddressNamesTheFlag(t *testing.T) {
	r := newRig(t)
	elsewhere := httptest.NewServer(http.NotFoundHandler())
	defer elsewhere.Close()
	server := httptest.NewServer(r)
	defer server.Close()
	r.Always("initialize", mcptest.ErrorPage(401))
	r.Always(issuerPath, mcptest.ErrorPage(302).With("Location", elsewhere.URL))

	o := Options{Server: mustParse(t, server.URL+"/mcp"), Client: server.Client(), OAuth: resilientmcp.NewOAuthClient(nil)}
	require.ErrorContains(t, LogIn(t.Context(), o), "--private-network")
}
