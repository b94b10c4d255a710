//go:build realparts

package login

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const (
	tokenPrefix   = "secret-token-"
	machineSecret = "secret-of-the-machine"
)

// A site is a go-sdk server that wants a token, and its authorization server on
// another origin. That one demands PKCE and the resource. Its refresh tokens
// rotate, and the second use of one ends the login.
type site struct {
	*guardedServer
	issuer string

	refusals, refreshes atomic.Int64

	mu              sync.Mutex
	approved        url.Values // the query of the last visit to the login page
	access, refresh string     // the tokens in force
	previous        string     // the refresh token that the one in force replaced
	lenient         bool       // previous still works, as in the grace period of some servers
	beforeAnswer    func()     // is called when a refresh has rotated the tokens
}

func startSite(t *testing.T) *site {
	s := new(site)
	issuer := http.NewServeMux()
	issuer.HandleFunc("GET /.well-known/oauth-authorization-server", s.serveMetadata)
	issuer.HandleFunc("POST /register", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusCreated, map[string]string{"client_id": "registered"})
	})
	issuer.HandleFunc("GET /authorize", s.serveLoginPage)
	issuer.HandleFunc("POST /token", s.serveToken)
	s.issuer = serve(t, issuer)
	s.guardedServer = startGuardedServer(t, s.issuer, s.verify)
	return s
}

// A guardedServer is a go-sdk server with the tool "work", behind go-sdk's check of tokens.
type guardedServer struct {
	url      string // of the MCP endpoint
	toolRuns atomic.Int64
}

func startGuardedServer(t *testing.T, issuer string, verify auth.TokenVerifier, scopes ...string) *guardedServer {
	s := new(guardedServer)
	server := mcp.NewServer(&mcp.Implementation{Name: "guarded", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "work"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		s.toolRuns.Add(1)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "work done"}}}, nil, nil
	})
	resource := http.NewServeMux()
	origin := serve(t, resource)
	s.url = origin + "/mcp"
	guard := auth.RequireBearerToken(verify, &auth.RequireBearerTokenOptions{ResourceMetadataURL: origin + "/metadata", Scopes: scopes})
	resource.Handle("/mcp", guard(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)))
	resource.Handle("/metadata", auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{Resource: s.url, AuthorizationServers: []string{issuer}}))
	return s
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (s *site) verify(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if token != s.access {
		s.refusals.Add(1)
		return nil, auth.ErrInvalidToken
	}
	return &auth.TokenInfo{Expiration: time.Now().Add(time.Hour)}, nil
}

func (s *site) serveMetadata(w http.ResponseWriter, _ *http.Request) {
	answer(w, http.StatusOK, oauthex.AuthServerMeta{
		Issuer:                        s.issuer,
		AuthorizationEndpoint:         s.issuer + "/authorize",
		TokenEndpoint:                 s.issuer + "/token",
		RegistrationEndpoint:          s.issuer + "/register",
		CodeChallengeMethodsSupported: []string{"S256"},
	})
}

func (s *site) serveLoginPage(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.approved = r.URL.Query()
	back := url.Values{"code": {"approved"}, "state": {s.approved.Get("state")}}
	http.Redirect(w, r, s.approved.Get("redirect_uri")+"?"+back.Encode(), http.StatusFound)
}

func (s *site) serveToken(w http.ResponseWriter, r *http.Request) {
	access, refresh, beforeAnswer := s.issue(r)
	if access == "" {
		answer(w, http.StatusBadRequest, map[string]string{"error": "invalid_grant"})
		return
	}
	if beforeAnswer != nil {
		beforeAnswer()
	}
	answer(w, http.StatusOK, map[string]string{"access_token": access, "refresh_token": refresh, "token_type": "Bearer"})
}

// issue judges a token request, and rotates the tokens. A bad one ends the login.
func (s *site) issue(r *http.Request) (access, refresh string, beforeAnswer func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var valid bool
	switch r.FormValue("grant_type") {
	case "authorization_code":
		sum := sha256.Sum256([]byte(r.FormValue("code_verifier")))
		valid = base64.RawURLEncoding.EncodeToString(sum[:]) == s.approved.Get("code_challenge") &&
			r.FormValue("redirect_uri") == s.approved.Get("redirect_uri")
	case "client_credentials":
		_, secret, _ := r.BasicAuth()
		valid = secret == machineSecret
	case "refresh_token":
		s.refreshes.Add(1)
		presented := r.FormValue("refresh_token")
		valid = presented == s.refresh || s.lenient && presented == s.previous
		s.previous, beforeAnswer = presented, s.beforeAnswer
	}
	s.access, s.refresh = "", ""
	if valid && r.FormValue("resource") == s.url {
		s.access, s.refresh = tokenPrefix+rand.Text(), tokenPrefix+rand.Text()
	}
	return s.access, s.refresh, beforeAnswer
}

// change runs f, which may set the fields that mu guards.
func (s *site) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

// expire makes the server refuse the access token. beforeAnswer may be nil.
func (s *site) expire(beforeAnswer func()) {
	s.change(func() { s.access, s.beforeAnswer = "", beforeAnswer })
}
