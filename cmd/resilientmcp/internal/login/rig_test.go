package login

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// The rig's network is in memory, so nothing is ever sent to these addresses.
const (
	site         = "http://127.0.0.1:1"
	endpoint     = site + "/mcp"
	querySecret  = "query-secret-123"
	clientSecret = "client-secret-123"

	call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write","arguments":{"key":"k"}}}`
)

// A rig is an MCP server that wants a token, and its authorization server, behind
// one gateway. Refresh tokens rotate, and one that is used twice ends the login.
type rig struct {
	mcptest.Gateway
	t       *testing.T
	mcp     mcptest.Server
	network *mcptest.Network
	server  *url.URL

	// A test may set these before its first request.
	resource   string
	metadata   map[string]any
	authMethod string // the only one that the token endpoint takes
	lifetime   int    // of an access token, in seconds

	mu       sync.Mutex
	approved url.Values // the query of the last visit to the login page
	serial   int        // of the tokens in force
	expired  bool
	revoked  bool
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, resource: endpoint, authMethod: authNone, lifetime: 3600, server: mustParse(t, endpoint+"?api_key="+querySecret)}
	r.metadata = map[string]any{
		"issuer":                           site,
		"authorization_endpoint":           site + "/authorize",
		"token_endpoint":                   site + "/token",
		"registration_endpoint":            site + "/register",
		"code_challenge_methods_supported": []string{"S256"},
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", r.serveMCP)
	mux.HandleFunc("/token", r.serveToken)
	mux.HandleFunc(issuerMetadata, func(w http.ResponseWriter, _ *http.Request) { answer(w, 200, r.metadata) })
	mux.HandleFunc("/register", func(w http.ResponseWriter, _ *http.Request) { answer(w, 201, map[string]any{"client_id": "made"}) })
	mux.HandleFunc("/metadata", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, 200, map[string]any{"resource": r.resource, "authorization_servers": []string{site}, "scopes_supported": []string{"tools"}})
	})
	r.SetBackend(mux)
	r.network = mcptest.NewNetwork(r)
	t.Cleanup(r.network.Down)
	useNewHome(t)
	return r
}

// useNewHome gives os.UserConfigDir an empty directory, on any system.
func useNewHome(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(name, home)
	}
}

func mustParse(t *testing.T, rawURL string) *url.URL {
	u, err := url.Parse(rawURL)
	require.NoError(t, err)
	return u
}

func answer(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", mcptest.JSON)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (r *rig) serveMCP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	valid := !r.expired && !r.revoked && req.Header.Get("Authorization") == fmt.Sprint("Bearer access-token-", r.serial)
	r.mu.Unlock()
	if !valid {
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+site+`/metadata"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	r.mcp.ServeHTTP(w, req)
}

func (r *rig) serveToken(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, basic, isBasic := req.BasicAuth()
	known := map[string]bool{
		authNone:  !isBasic && req.FormValue("client_id") != "",
		authPost:  !isBasic && req.FormValue("client_secret") == clientSecret,
		authBasic: basic == clientSecret,
	}
	if !known[r.authMethod] {
		answer(w, 401, map[string]any{"error": "invalid_client"})
		return
	}
	grant := req.FormValue("grant_type")
	switch grant {
	case grantCode:
		r.revoked = oauth2.S256ChallengeFromVerifier(req.FormValue("code_verifier")) != r.approved.Get("code_challenge")
	case grantRefresh:
		r.revoked = r.revoked || req.FormValue("refresh_token") != fmt.Sprint("refresh-token-", r.serial)
	}
	if r.revoked || req.FormValue("resource") != r.resource {
		answer(w, 400, map[string]any{"error": "invalid_grant"})
		return
	}
	r.serial, r.expired = r.serial+1, false
	token := map[string]any{"access_token": fmt.Sprint("access-token-", r.serial), "token_type": "bearer", "expires_in": r.lifetime}
	if grant != grantClientCredentials {
		token["refresh_token"] = fmt.Sprint("refresh-token-", r.serial)
	}
	answer(w, 200, token)
}

// expire makes the server refuse the access token in force.
func (r *rig) expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expired = true
}

// revoke ends the login.
func (r *rig) revoke() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.revoked = true
}

// client returns a client that gives up at once.
func (r *rig) client() *http.Client {
	return resilientmcp.NewClient(r.network.Transport(), resilientmcp.WithRetryWindow(time.Nanosecond))
}

// options returns the options for a login whose user approves.
func (r *rig) options() Options {
	return Options{Server: r.server, Client: r.client(), OAuth: r.client(), ShowPage: r.browser("code=c")}
}

// browser returns a user's browser, which comes back with the state and query.
func (r *rig) browser(query string) func(string) {
	return func(page string) {
		asked := mustParse(r.t, page).Query()
		r.mu.Lock()
		r.approved = asked
		r.mu.Unlock()
		require.Equal(r.t, http.StatusOK, visit(r.t, asked.Get("redirect_uri")+"?state="+asked.Get("state")+"&"+query))
	}
}

func visit(t *testing.T, page string) int {
	resp, err := http.Get(page) //nolint:gosec // It is the login's own callback.
	require.NoError(t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func (r *rig) store() *store {
	s, err := openStore(r.server)
	require.NoError(r.t, err)
	return s
}

func (r *rig) stored() *record {
	login, err := r.store().load()
	require.NoError(r.t, err)
	return login
}

// seed stores the login that the server has in force. Unlike LogIn it opens no
// socket, so it works under testing/synctest.
func (r *rig) seed() {
	unlock, err := r.store().lock(r.t.Context())
	require.NoError(r.t, err)
	defer unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serial, r.expired, r.revoked = r.serial+1, false, false
	require.NoError(r.t, r.store().save(&record{
		Grant: grantCode, TokenEndpoint: site + "/token", AuthMethod: authNone, ClientID: "made", Resource: r.resource,
		AccessToken: fmt.Sprint("access-token-", r.serial), RefreshToken: fmt.Sprint("refresh-token-", r.serial),
	}))
}

// transport returns what one more process would have.
func (r *rig) transport() *Transport {
	transport, err := NewTransport(r.network.Transport(), r.server, r.client())
	require.NoError(r.t, err)
	return transport
}

// newCall returns a tool call with no GetBody, as the library sends one.
func newCall(ctx context.Context, target string) *http.Request {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, cmp.Or(target, endpoint), struct{ io.Reader }{strings.NewReader(call)})
	req.Header.Set("Content-Type", mcptest.JSON)
	req.Header.Set("Accept", mcptest.JSON+", "+mcptest.SSE)
	return req
}

// status sends a tool call, and returns the status of its answer.
func (r *rig) status(transport http.RoundTripper) int {
	resp, err := transport.RoundTrip(newCall(r.t.Context(), ""))
	require.NoError(r.t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

// form returns the form of the last request to the token endpoint.
func (r *rig) form() url.Values {
	seen := r.Seen("/token")
	form, err := url.ParseQuery(seen[len(seen)-1].Body)
	require.NoError(r.t, err)
	return form
}
