package login

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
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
	log     syncBuffer
	shown   chan string // the content type and text of each last page of the callback

	// A test may set these before its first request.
	resource   string
	metadata   map[string]any
	authMethod string                         // the only one that the token endpoint takes
	lifetime   int                            // of an access token, in seconds
	offline    func(approved url.Values) bool // whether a login gets a refresh token; nil means always

	mu       sync.Mutex
	approved url.Values // the query of the last visit to the login page
	rounds   []url.Values
	serial   int // of the tokens in force
	expired  bool
	revoked  bool
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, shown: make(chan string, 8), resource: endpoint, authMethod: authNone, lifetime: 3600, server: mustParse(t, endpoint+"?api_key="+querySecret)}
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
	mux.HandleFunc(issuerPath, func(w http.ResponseWriter, _ *http.Request) { answer(w, 200, r.metadata) })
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
		authKey:   req.FormValue("client_assertion_type") == assertionType,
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
	if grant != grantClientCredentials && (r.offline == nil || r.offline(r.approved)) {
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
	return NewClient(r.network.Transport(), resilientmcp.WithRetryWindow(time.Nanosecond))
}

// options returns the options for a login whose user approves.
func (r *rig) options() Options {
	return Options{
		Server: r.server, Client: r.client(), OAuth: r.client(), ShowPage: r.browser("code=c"),
		Logger: slog.New(slog.NewTextHandler(&r.log, nil)),
	}
}

// browser returns a user's browser, which comes back with the state and query.
// It does so again if the callback sends it round once more.
func (r *rig) browser(query string) func(Page) error {
	return func(page Page) error {
		for next := page.URL; next != ""; {
			asked, _ := url.Parse(next)
			r.mu.Lock()
			r.approved = asked.Query()
			r.rounds = append(r.rounds, asked.Query())
			r.mu.Unlock()
			resp, text := browse(asked.Query().Get("redirect_uri") + "?state=" + asked.Query().Get("state") + "&" + query)
			next = resp.Header.Get("Location")
			if next == "" {
				r.shown <- resp.Header.Get("Content-Type") + "\n" + text
			}
		}
		return nil
	}
}

// browse follows no redirect. If page cannot be reached, the response is empty.
func browse(page string) (*http.Response, string) {
	req, _ := http.NewRequest(http.MethodGet, page, nil)
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return new(http.Response), ""
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp, string(text)
}

// pages returns the query of each visit to the login page.
func (r *rig) pages() []url.Values {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.rounds)
}

func (r *rig) store() *store {
	s, err := openStore(r.options())
	require.NoError(r.t, err)
	return s
}

func (r *rig) path() string { return string(r.store().exact) }

func (r *rig) stored() *record {
	login, err := r.store().find()
	require.NoError(r.t, err)
	return login
}

// seed stores the login that the server has in force, with the given changes. Unlike
// LogIn it opens no socket, so it works under testing/synctest.
func (r *rig) seed(changes ...func(*record)) {
	s := r.store()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serial, r.expired, r.revoked = r.serial+1, false, false
	login := &record{
		Version: formatVersion, owner: s.owner, ID: fmt.Sprint(r.serial), Issuer: site,
		Grant: grantCode, TokenEndpoint: site + "/token", AuthMethod: authNone, ClientID: "made", Resource: r.resource,
		AccessToken: fmt.Sprint("access-token-", r.serial), RefreshToken: fmt.Sprint("refresh-token-", r.serial),
	}
	for _, change := range changes {
		change(login)
	}
	f := s.file(login.fileName())
	require.NoError(r.t, f.makeDirectory())
	require.NoError(r.t, f.save(login))
}

// transport returns what one more process would have.
func (r *rig) transport() *Transport { return r.transportWith(r.options()) }

func (r *rig) transportWith(o Options) *Transport {
	transport, err := NewTransport(r.network.Transport(), o)
	require.NoError(r.t, err)
	r.t.Cleanup(transport.Close)
	return transport
}

// A syncBuffer is a log that a test can read while it is written.
type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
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
	return r.statusOf(transport, newCall(r.t.Context(), ""))
}

func (r *rig) statusOf(transport http.RoundTripper, req *http.Request) int {
	resp, err := transport.RoundTrip(req)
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
