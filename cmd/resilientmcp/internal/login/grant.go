package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/oauth2"
)

const (
	pkceMethod   = "S256"
	offlineScope = "offline_access" // OpenID servers issue a refresh token only with it
)

// grantByClientCredentials logs in as the client itself.
func grantByClientCredentials(ctx context.Context, o Options, a *authority) (*record, error) {
	c := newClient(o.ClientID, o.ClientSecret, a.TokenEndpointAuthMethodsSupported)
	login := record{Grant: grantClientCredentials, TokenEndpoint: a.TokenEndpoint, Resource: a.resource, Scope: strings.Join(a.scopes, " ")}
	return c.firstToken(login, func(r *record) (*oauth2.Token, error) {
		return fetchToken(ctx, o.OAuth, r)
	})
}

// grantByCode has the user approve the login in a browser: the authorization
// code grant, with PKCE.
func grantByCode(ctx context.Context, o Options, a *authority) (*record, error) {
	// The system would hand a URL of any other scheme to some other program.
	if !strings.HasPrefix(a.AuthorizationEndpoint, "https://") && !strings.HasPrefix(a.AuthorizationEndpoint, "http://") {
		return nil, errors.New("the authorization server has no web page to log in on; a machine logs in with --client-credentials")
	}
	if !slices.Contains(a.CodeChallengeMethodsSupported, pkceMethod) {
		return nil, errors.New("the authorization server does not declare PKCE with S256, which MCP requires")
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	back, err := listenForCallback(o.CallbackPort, state)
	if err != nil {
		return nil, err
	}
	defer back.close()

	c := newClient(o.ClientID, o.ClientSecret, a.TokenEndpointAuthMethodsSupported)
	if o.ClientID == "" {
		c, err = register(ctx, o.OAuth, a, back.url)
		if err != nil {
			return nil, err
		}
	}
	config := oauth2.Config{
		ClientID:     c.id,
		ClientSecret: c.secret,
		Endpoint:     oauth2.Endpoint{AuthURL: a.AuthorizationEndpoint, TokenURL: a.TokenEndpoint},
		RedirectURL:  back.url,
		Scopes:       a.userScopes(),
	}
	resource := oauth2.SetAuthURLParam("resource", a.resource)
	o.ShowPage(config.AuthCodeURL(state, oauth2.S256ChallengeOption(verifier), resource))
	answer, err := back.wait(ctx)
	if err != nil {
		return nil, err
	}

	issuer := answer.Get("iss")
	switch {
	case issuer != a.Issuer && (issuer != "" || a.AuthorizationResponseIssParameterSupported):
		// RFC 9207: a code from another authorization server must not go to this one.
		return nil, fmt.Errorf("the browser came back from the issuer %.200q, and not from %.200q", issuer, a.Issuer)
	case answer.Has("error"):
		return nil, fmt.Errorf("the login was refused with %s", oauthError(answer.Get("error"), answer.Get("error_description")))
	case answer.Get("code") == "":
		return nil, errors.New("the browser came back without a code")
	}

	ctx = context.WithValue(ctx, oauth2.HTTPClient, o.OAuth)
	login := record{Grant: grantCode, TokenEndpoint: a.TokenEndpoint, Resource: a.resource}
	return c.firstToken(login, func(r *record) (*oauth2.Token, error) {
		config.Endpoint.AuthStyle = r.authStyle()
		return config.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(verifier), resource)
	})
}
