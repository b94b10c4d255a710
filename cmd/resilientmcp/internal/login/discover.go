package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
)

const (
	resourcePath = "/.well-known/oauth-protected-resource"
	issuerPath   = "/.well-known/oauth-authorization-server"
	openIDPath   = "/.well-known/openid-configuration"

	issuerAdvice = "--issuer URL names the authorization server, and takes its metadata as it is"

	recheckTimeout = 5 * time.Second
)

// A provider says where to get a token for a server, and what the server wants it to cover.
type provider struct {
	providerMetadata
	guessed bool // it has no metadata

	resource     string
	serverScopes []string // that its document lists
	namedAt      string   // the URL of the server's document, if that chose the provider
}

// discover finds the server's provider, by the steps of MCP's specification.
// Unlike go-sdk's own flow it never guesses after a failure.
func discover(ctx context.Context, o Options, asked challenge) (*provider, error) {
	declared, place, err := findResource(ctx, o, asked)
	if err != nil {
		return nil, err
	}
	p := &provider{resource: cmp.Or(o.Resource, declared.Resource, asked.endpoint.String()), serverScopes: declared.Scopes}
	if o.NoResource {
		p.resource = ""
	}

	issuer := o.Issuer
	switch {
	case issuer != "":
	case len(declared.AuthorizationServers) > 0:
		issuer, p.namedAt = declared.AuthorizationServers[0], place
	case declared.present():
		return nil, errors.New("the server's OAuth metadata names no authorization server; " + issuerAdvice)
	case asked.status == http.StatusUnauthorized || asked.wantsScopes:
		issuer = urls.Origin(asked.endpoint) // as in 2025-03-26
	default:
		return nil, fmt.Errorf("the server asks for no login: it answered HTTP %d, and has no OAuth metadata; %s", asked.status, issuerAdvice)
	}

	p.providerMetadata, err = findProvider(ctx, o.providerClient(), issuer)
	switch {
	case errors.Is(err, errNoDocument) && o.Issuer != "":
		return nil, errors.New("no metadata of an authorization server was found for --issuer")
	case errors.Is(err, errOtherDocument):
		return nil, errors.New("reading the authorization server's metadata: some other page is in its place; " + issuerAdvice)
	case errors.Is(err, errNoDocument):
		p.providerMetadata, p.guessed = defaultEndpoints(issuer), true
	case err != nil:
		return nil, fmt.Errorf("reading the authorization server's metadata: %w", err)
	case o.Issuer == "" && !sameIssuer(p.Issuer, issuer):
		return nil, fmt.Errorf("the authorization server at %.200q states another issuer, %.200q; if you trust it, %s", issuer, p.Issuer, issuerAdvice)
	}
	p.Issuer = cmp.Or(p.Issuer, issuer)
	return p, p.checkEndpoints(o.PrivateNetwork)
}

// findResource returns the server's document and its URL, or nothing if it has none.
func findResource(ctx context.Context, o Options, asked challenge) (resourceMetadata, string, error) {
	root := urls.Origin(asked.endpoint) + resourcePath
	places := []string{asked.metadataURL, root + trimmedPath(asked.endpoint), root + trimmedPath(o.Server), root}
	for _, place := range union(places) {
		declared, err := fetchDocument[resourceMetadata](ctx, o.providerClient(), place)
		switch {
		case errors.Is(err, errNoDocument), errors.Is(err, errInsecureMetadata) && o.Issuer != "":
			continue
		case errors.Is(err, errInsecureMetadata):
			err = fmt.Errorf("reading the server's OAuth metadata: %w; %s", err, issuerAdvice)
		case err != nil:
			err = fmt.Errorf("reading the server's OAuth metadata: %w", err)
		case o.Resource == "" && !covers(declared.Resource, asked.endpoint) && !covers(declared.Resource, o.Server):
			// A token for that resource must not go to this server.
			err = errOtherResource(declared.Resource, asked.endpoint)
		}
		return declared, place, err
	}
	return resourceMetadata{}, "", nil
}

// findProvider returns an issuer's document. If there is none, the error is
// errOtherDocument if any of its places held something else.
func findProvider(ctx context.Context, client *http.Client, issuer string) (providerMetadata, error) {
	u, err := url.Parse(issuer)
	if err != nil {
		return providerMetadata{}, errors.New("its issuer is not a URL")
	}
	site, path := urls.Origin(u), trimmedPath(u)
	places := []string{site + issuerPath + path, site + openIDPath + path, site + path + openIDPath}
	if strings.Contains(path, "/.well-known/") {
		places = []string{issuer}
	}
	absence := errNoDocument
	for _, place := range union(places) {
		meta, err := fetchDocument[providerMetadata](ctx, client, place)
		if !errors.Is(err, errNoDocument) {
			return meta, err
		}
		if errors.Is(err, errOtherDocument) {
			absence = err
		}
	}
	return providerMetadata{}, absence
}

// checkEndpoints keeps secrets and the user from places that no honest provider names.
func (p *provider) checkEndpoints(privateNetwork bool) error {
	if p.TokenEndpoint == "" {
		return errors.New("the authorization server's metadata names no token endpoint")
	}
	for _, endpoint := range union([]string{p.TokenEndpoint, p.RegistrationEndpoint, p.DeviceEndpoint, p.RevocationEndpoint}) {
		if !isSecure(endpoint) {
			return fmt.Errorf("the authorization server's endpoint %.200q is neither HTTPS nor on loopback", endpoint)
		}
		if !privateNetwork && namesPrivateAddress(endpoint) {
			return fmt.Errorf("the authorization server's endpoint %.200q is not public; --private-network allows that", endpoint)
		}
	}
	return nil
}

// issued reports whether r came from p. Version 1 knows only the token endpoint.
func (p *provider) issued(r *record) bool {
	if r.Issuer == "" {
		return p.TokenEndpoint == r.TokenEndpoint
	}
	return sameIssuer(p.Issuer, r.Issuer)
}

func (p *provider) isOpenID() bool { return slices.Contains(p.Scopes, openIDScope) }

// providerWasReplaced reports whether the server is seen to name only other providers than r's.
func providerWasReplaced(ctx context.Context, o Options, r *record) bool {
	if r.ResourceMetadata == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, recheckTimeout)
	defer cancel()
	o.Settings = r.Settings
	declared, err := fetchDocument[resourceMetadata](ctx, o.providerClient(), r.ResourceMetadata)
	isOurs := func(issuer string) bool { return sameIssuer(issuer, r.Issuer) }
	return err == nil && len(declared.AuthorizationServers) > 0 && !slices.ContainsFunc(declared.AuthorizationServers, isOurs)
}

// covers reports whether resource names endpoint, or a path above it.
func covers(resource string, endpoint *url.URL) bool {
	u, err := url.Parse(resource)
	if err != nil || u.RawQuery != "" || u.User != nil {
		return false
	}
	return strings.HasPrefix(urls.ServerKey(endpoint)+"/", urls.ServerKey(u)+"/")
}

func errOtherResource(resource string, endpoint *url.URL) error {
	if strings.Contains(resource, "?") {
		return errors.New("the resource in the server's OAuth metadata has a query, which may be a secret and is never sent on; --resource sets the one to ask for")
	}
	return fmt.Errorf("the server's OAuth metadata is for the resource %.200q, and not for %s; --resource sets the one to ask for", withoutKeys(resource), urls.Shown(endpoint))
}

// defaultEndpoints stands in for the metadata of a provider that has none, as 2025-03-26 allows.
func defaultEndpoints(issuer string) providerMetadata {
	base := strings.TrimSuffix(issuer, "/")
	return providerMetadata{
		Issuer:                issuer,
		AuthorizationEndpoint: base + "/authorize",
		TokenEndpoint:         base + "/token",
		RegistrationEndpoint:  base + "/register",
		PKCEMethods:           []string{pkceMethod},
	}
}

func trimmedPath(u *url.URL) string { return strings.TrimSuffix(u.EscapedPath(), "/") }

// union returns the strings of the lists in their order, each once, and none that is empty.
func union(lists ...[]string) []string {
	var all []string
	seen := map[string]bool{"": true}
	for _, text := range slices.Concat(lists...) {
		if !seen[text] {
			all = append(all, text)
		}
		seen[text] = true
	}
	return all
}
