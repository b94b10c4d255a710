package login

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

const (
	challengeTimeout = 30 * time.Second
	maxMetadata      = 1 << 20
	resourceMetadata = "/.well-known/oauth-protected-resource"
	issuerMetadata   = "/.well-known/oauth-authorization-server"
	openIDMetadata   = "/.well-known/openid-configuration"

	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25",` +
		`"capabilities":{},"clientInfo":{"name":"resilientmcp login","version":"1"}}}`
)

// A challenge is a server's answer to a client that has no token.
type challenge struct {
	status      int
	endpoint    *url.URL // where redirects led, without its query
	metadataURL string
	scopes      []string
}

// An authority says where to get a token for a server, and what to ask for.
type authority struct {
	*oauthex.AuthServerMeta
	resource string
	scopes   []string
}

// userScopes returns the scopes to ask of a user, who should not have to log in
// again when the access token ends.
func (a *authority) userScopes() []string {
	if !slices.Contains(a.ScopesSupported, offlineScope) || slices.Contains(a.scopes, offlineScope) {
		return a.scopes
	}
	return append(slices.Clip(a.scopes), offlineScope)
}

// discover finds the server's authorization server, by the steps of MCP's
// specification. Unlike go-sdk's own flow it never guesses after a failure.
func discover(ctx context.Context, o Options) (*authority, error) {
	asked, err := askForChallenge(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("the server could not be reached: %s", describe(err))
	}
	declared, err := findResource(ctx, o.OAuth, asked)
	if err != nil {
		return nil, err
	}
	if declared == nil {
		if asked.status != http.StatusUnauthorized {
			return nil, fmt.Errorf("the server asks for no login: it answered HTTP %d, and has no OAuth metadata", asked.status)
		}
		// In 2025-03-26 the server's own origin is its authorization server.
		declared = &oauthex.ProtectedResourceMetadata{
			Resource:             asked.endpoint.String(),
			AuthorizationServers: []string{origin(asked.endpoint)},
		}
	}

	issuer := declared.AuthorizationServers[0]
	meta, err := findIssuer(ctx, o.OAuth, issuer)
	if err != nil {
		return nil, fmt.Errorf("reading the authorization server's metadata: %w", err)
	}
	if meta == nil {
		meta = defaultEndpoints(issuer)
	}
	if meta.TokenEndpoint == "" {
		return nil, errors.New("the authorization server's metadata names no token endpoint")
	}

	found := &authority{AuthServerMeta: meta, resource: declared.Resource, scopes: declared.ScopesSupported}
	if len(o.Scopes) > 0 {
		found.scopes = o.Scopes
	} else if len(asked.scopes) > 0 {
		found.scopes = asked.scopes
	}
	return found, nil
}

// askForChallenge begins a handshake without a token.
func askForChallenge(ctx context.Context, o Options) (*challenge, error) {
	ctx, cancel := context.WithTimeout(ctx, challengeTimeout)
	defer cancel()
	req, err := anonymousRequest(ctx, o, http.MethodPost, initialize)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", mcp.JSON)
	req.Header.Set("Accept", mcp.AcceptBoth)
	resp, err := o.Client.Do(req)
	if err != nil {
		return nil, err
	}
	resp.Body.Close()
	endSession(ctx, o, resp.Header.Get(mcp.HeaderSession))

	asked := &challenge{status: resp.StatusCode, endpoint: publicURL(resp.Request.URL)}
	// A malformed header counts as none: the metadata has well-known places too.
	offers, _ := oauthex.ParseWWWAuthenticate(resp.Header.Values("WWW-Authenticate"))
	for _, offer := range offers {
		if offer.Scheme == "bearer" {
			asked.metadataURL = cmp.Or(asked.metadataURL, offer.Params["resource_metadata"])
			asked.scopes = append(asked.scopes, strings.Fields(offer.Params["scope"])...)
		}
	}
	return asked, nil
}

// endSession deletes the session of a server that lets anyone shake hands.
func endSession(ctx context.Context, o Options, id string) {
	req, err := anonymousRequest(ctx, o, http.MethodDelete, "")
	if err != nil || id == "" {
		return
	}
	req.Header.Set(mcp.HeaderSession, id)
	resp, err := o.Client.Do(req)
	if err == nil {
		resp.Body.Close()
	}
}

// anonymousRequest returns a request to the server with the user's headers,
// which a gateway may need, but for Authorization.
func anonymousRequest(ctx context.Context, o Options, method, body string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, method, o.Server.String(), strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, o.Header.Clone())
	req.Header.Del("Authorization")
	req.Host = cmp.Or(o.Header.Get("Host"), req.Host)
	return req, nil
}

// findResource returns the server's protected resource metadata (RFC 9728), or
// nil if it has none.
func findResource(ctx context.Context, client *http.Client, asked *challenge) (*oauthex.ProtectedResourceMetadata, error) {
	root := origin(asked.endpoint) + resourceMetadata
	places := []string{asked.metadataURL, root + strings.TrimSuffix(asked.endpoint.EscapedPath(), "/"), root}
	var failure error
	for _, place := range slices.Compact(places) {
		if place == "" {
			continue
		}
		declared, err := fetchResource(ctx, client, place)
		switch {
		case err != nil:
			failure = cmp.Or(failure, fmt.Errorf("reading the server's OAuth metadata: %s", describe(err)))
		case declared == nil:
		case !covers(declared.Resource, asked.endpoint):
			// A token for that resource must not go to this server.
			failure = cmp.Or(failure, errOtherResource(declared.Resource, asked.endpoint))
		case len(declared.AuthorizationServers) == 0:
			return nil, errors.New("the server's OAuth metadata names no authorization server")
		default:
			return declared, nil
		}
	}
	return nil, failure
}

// fetchResource returns the metadata at place, or nil if none is there.
// oauthex has such a function, but it must be told the resource letter for
// letter, and does not tell a missing document from a failure.
func fetchResource(ctx context.Context, client *http.Client, place string) (*oauthex.ProtectedResourceMetadata, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, place, nil)
	if err != nil {
		return nil, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests {
		return nil, fmt.Errorf("the answer was HTTP %d", resp.StatusCode)
	}
	var declared oauthex.ProtectedResourceMetadata
	err = json.NewDecoder(io.LimitReader(resp.Body, maxMetadata)).Decode(&declared)
	if resp.StatusCode != http.StatusOK || err != nil || declared.Resource == "" {
		return nil, nil // some sites answer every path with their front page
	}
	return &declared, nil
}

// findIssuer returns an authorization server's metadata (RFC 8414, OpenID Connect), or nil
// if it has none. go-sdk has such a function, but it stops at the first place that
// holds something else, such as the site's front page.
func findIssuer(ctx context.Context, client *http.Client, issuer string) (*oauthex.AuthServerMeta, error) {
	u, err := url.Parse(issuer)
	if err != nil {
		return nil, errors.New("its issuer is not a URL")
	}
	site, path := origin(u), strings.TrimSuffix(u.EscapedPath(), "/")
	places := []string{site + issuerMetadata + path, site + openIDMetadata + path, site + path + openIDMetadata}
	var failure error
	for _, place := range slices.Compact(places) {
		meta, err := oauthex.GetAuthServerMeta(ctx, place, issuer, client)
		if meta != nil {
			return meta, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, failure
}

// covers reports whether resource names endpoint, or a path above it.
func covers(resource string, endpoint *url.URL) bool {
	u, err := url.Parse(resource)
	if err != nil || u.RawQuery != "" || u.User != nil {
		return false
	}
	return strings.HasPrefix(serverKey(endpoint)+"/", serverKey(u)+"/")
}

func errOtherResource(resource string, endpoint *url.URL) error {
	if strings.Contains(resource, "?") {
		return errors.New("the resource in the server's OAuth metadata has a query, which may be a secret and is never sent on")
	}
	return fmt.Errorf("the server's OAuth metadata is for the resource %.200q, and not for %s", resource, endpoint)
}

// defaultEndpoints stands in for the metadata of an authorization server that
// has none, as 2025-03-26 allows.
func defaultEndpoints(issuer string) *oauthex.AuthServerMeta {
	base := strings.TrimSuffix(issuer, "/")
	return &oauthex.AuthServerMeta{
		Issuer:                        issuer,
		AuthorizationEndpoint:         base + "/authorize",
		TokenEndpoint:                 base + "/token",
		RegistrationEndpoint:          base + "/register",
		CodeChallengeMethodsSupported: []string{pkceMethod},
	}
}
