package examples_test

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/resilientmcp/resilientmcp/resilientmcptest"
)

const (
	metadataPath = "/.well-known/oauth-authorization-server"
	resourcePath = "/.well-known/oauth-protected-resource/mcp"
)

// startProtectedServer starts an MCP server that is its own authorization server.
func startProtectedServer() *resilientmcptest.Gateway {
	mux := http.NewServeMux()
	s := resilientmcptest.NewGateway(nil, func() http.Handler { return mux })
	origin, shop := strings.TrimSuffix(s.URL, "/mcp"), newShop()
	code, token := rand.Text(), rand.Text()

	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+origin+resourcePath+`"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		shop.ServeHTTP(w, r)
	})
	mux.HandleFunc(resourcePath, func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]any{"resource": s.URL, "authorization_servers": []string{origin}})
	})
	// The endpoints are not where SDKs guess when they get no metadata.
	mux.HandleFunc(metadataPath, func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]any{
			"issuer":                           origin,
			"authorization_endpoint":           origin + "/oauth/authorize",
			"token_endpoint":                   origin + "/oauth/token",
			"response_types_supported":         []string{"code"},
			"code_challenge_methods_supported": []string{"S256"},
		})
	})
	mux.HandleFunc("/oauth/authorize", func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		answer := url.Values{"code": {code}, "state": {query.Get("state")}}
		w.Header().Set("Location", query.Get("redirect_uri")+"?"+answer.Encode())
		w.WriteHeader(http.StatusFound)
	})
	mux.HandleFunc("POST /oauth/token", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, 1<<20)
		if r.FormValue("code") != code {
			writeJSON(w, http.StatusBadRequest, map[string]any{"error": "invalid_grant"})
			return
		}
		writeJSON(w, http.StatusOK, map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": 3600})
	})
	return s
}

func writeJSON(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// openBrowser stands in for a user who approves the login at authURL. It returns
// the query that the redirect URL would receive.
func openBrowser(authURL string) url.Values {
	browser := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := browser.Get(authURL)
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	callback, err := resp.Location()
	if err != nil {
		panic(err)
	}
	return callback.Query()
}
