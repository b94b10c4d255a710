//go:build !oldsdks

package interop

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// redirectURI is never fetched: the tests hand the SDK its code themselves.
const redirectURI = "http://127.0.0.1/callback"

// A login registers a client, exchanges a code for a token, and connects with it.
// c carries MCP and oauth the rest.
type login func(ctx context.Context, endpoint string, c, oauth *http.Client) (session, error)

func logInGoSDK(ctx context.Context, endpoint string, c, oauth *http.Client) (session, error) {
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		Client: oauth,
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{RedirectURIs: []string{redirectURI}},
		},
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			page, err := url.Parse(args.URL)
			if err != nil {
				return nil, err
			}
			return &auth.AuthorizationResult{Code: "code", State: page.Query().Get("state")}, nil
		},
	})
	if err != nil {
		return nil, err
	}
	s, err := mcp.NewClient(&mcp.Implementation{Name: "interop", Version: "1"}, nil).
		Connect(ctx, &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: c, OAuthHandler: handler}, nil)
	return goSDKSession{s}, err
}

func logInMCPGo(ctx context.Context, endpoint string, c, oauth *http.Client) (session, error) {
	config := client.OAuthConfig{HTTPClient: oauth, RedirectURI: redirectURI, PKCEEnabled: true}
	unauthorized, err := client.NewOAuthStreamableHttpClient(endpoint, config, transport.WithHTTPBasicClient(c))
	if err != nil {
		return nil, err
	}
	s := &mcpGoSession{Client: unauthorized}
	err = s.initialize(ctx)
	handler := client.GetOAuthHandler(err)
	if handler == nil {
		return nil, fmt.Errorf("no login was asked for: %w", err)
	}
	if err := handler.RegisterClient(ctx, "interop"); err != nil {
		return nil, err
	}
	const state, verifier = "state", "verifier"
	if _, err := handler.GetAuthorizationURL(ctx, state, client.GenerateCodeChallenge(verifier)); err != nil {
		return nil, err
	}
	if err := handler.ProcessAuthorizationResponse(ctx, "code", state, verifier); err != nil {
		return nil, err
	}
	return s, s.initialize(ctx)
}

// protect serves s at /mcp to holders of a token, and is its authorization server.
func protect(t *testing.T, s *server) (g *mcptest.Gateway, endpoint string) {
	g = new(mcptest.Gateway)
	g.SetBackend(http.NotFoundHandler())
	ts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/mcp":
			g.ServeHTTP(w, r)
		case r.Header.Get("Authorization") == "Bearer granted":
			s.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	t.Cleanup(ts.Close)
	t.Cleanup(s.close)
	return g, ts.URL + "/mcp"
}

// grant makes g answer whatever no earlier fault takes as a healthy server would.
func grant(g *mcptest.Gateway, endpoint string) {
	for path, body := range map[string]string{
		"/.well-known/oauth-protected-resource/mcp": `{"resource":"$origin/mcp","authorization_servers":["$origin"]}`,
		"/.well-known/oauth-authorization-server": `{"issuer":"$origin","authorization_endpoint":"$origin/authorize",
			"token_endpoint":"$origin/token","registration_endpoint":"$origin/register",
			"response_types_supported":["code"],"code_challenge_methods_supported":["S256"]}`,
		"/register": `{"client_id":"interop","token_endpoint_auth_method":"none","redirect_uris":["` + redirectURI + `"]}`,
		"/token":    `{"access_token":"granted","token_type":"Bearer","expires_in":3600}`,
	} {
		body = strings.ReplaceAll(body, "$origin", strings.TrimSuffix(endpoint, "/mcp"))
		g.Always(path, mcptest.Respond(http.StatusOK, mcptest.JSON, body))
	}
}

func TestOAuthServerError(t *testing.T) {
	for name, logIn := range map[string]login{goSDK.name: logInGoSDK, mcpGo.name: logInMCPGo} {
		for _, protocol := range protocols {
			for _, path := range []string{"/token", "/register"} {
				t.Run(name+"/"+string(protocol)+path, func(t *testing.T) {
					s := newServer(protocol)
					s.refuseProbe()
					g, endpoint := protect(t, s)
					g.Always(path, mcptest.Respond(http.StatusInternalServerError, mcptest.JSON,
						`{"error":"server_error","error_description":"`+mcptest.Secret+`"}`))
					grant(g, endpoint)

					var log strings.Builder
					logged := resilientmcp.WithLogger(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
					c, oauth := resilientmcp.WrapClient(nil, logged), resilientmcp.NewOAuthClient(nil, logged)
					_, err := logIn(t.Context(), endpoint, c, oauth)
					requireHTTPError(t, err, http.StatusInternalServerError)
					assert.Contains(t, log.String(), "status=500")
					for _, part := range []string{mcptest.Secret, "server_error"} {
						assert.NotContains(t, fmt.Sprintf("%v %+[1]v %#[1]v %s", err, &log), part)
					}

					g.Mend()
					grant(g, endpoint)
					session, err := logIn(t.Context(), endpoint, c, oauth)
					require.NoError(t, err)
					defer session.Close()
					text, err := session.call(t.Context(), "work", arguments{Key: "logged in"})
					require.NoError(t, err)
					assert.Equal(t, "logged in", text)
				})
			}
		}
	}
}
