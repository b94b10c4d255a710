package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// A client is what the authorization server knows this command as.
type client struct {
	id, secret  string
	authMethods []string // the ways to present the secret, the likeliest first
}

// newClient returns the client with that id and secret, for a server that
// supports the given ways of presenting a secret.
func newClient(id, secret string, supported []string) *client {
	switch {
	case secret == "":
		return &client{id, secret, []string{authNone}}
	case slices.Contains(supported, authPost) && !slices.Contains(supported, authBasic):
		return &client{id, secret, []string{authPost}}
	}
	// A server that supports both may still tie each client to one.
	return &client{id, secret, []string{authBasic, authPost}}
}

// register has the authorization server make a client (RFC 7591).
func register(ctx context.Context, oauth *http.Client, a *authority, redirectURL string) (*client, error) {
	if a.RegistrationEndpoint == "" {
		return nil, errors.New("the authorization server does not register clients: get a client id from its owner, and give it with --client-id")
	}
	wanted := &oauthex.ClientRegistrationMetadata{
		ClientName:      "resilientmcp",
		ApplicationType: "native",
		RedirectURIs:    []string{redirectURL},
		GrantTypes:      []string{grantCode, grantRefresh},
		ResponseTypes:   []string{"code"},
		Scope:           strings.Join(a.userScopes(), " "),
	}
	if methods := a.TokenEndpointAuthMethodsSupported; len(methods) == 0 || slices.Contains(methods, authNone) {
		wanted.TokenEndpointAuthMethod = authNone
	} else if !slices.Contains(methods, authBasic) {
		wanted.TokenEndpointAuthMethod = authPost
	}
	made, err := oauthex.RegisterClient(ctx, a.RegistrationEndpoint, wanted, oauth)
	if err != nil {
		return nil, fmt.Errorf("no client could be registered (%s); --client-id takes one that already is", describeRegistration(err))
	}
	if made.TokenEndpointAuthMethod == authNone {
		made.ClientSecret = "" // some servers issue one all the same
	}
	return newClient(made.ClientID, made.ClientSecret, []string{made.TokenEndpointAuthMethod}), nil
}

func describeRegistration(err error) string {
	var refusal *oauthex.ClientRegistrationError
	switch {
	case errors.As(err, &refusal):
		return oauthError(refusal.ErrorCode, refusal.ErrorDescription)
	case errors.As(err, new(*url.Error)):
		return describe(err)
	}
	// After the colon oauthex quotes the answer, which may hold the client's secret.
	summary, _, _ := strings.Cut(err.Error(), ":")
	return summary
}

// firstToken returns the login that fetch brings, and notes in it the way of
// presenting the secret that the token endpoint took.
func (c *client) firstToken(login record, fetch func(*record) (*oauth2.Token, error)) (*record, error) {
	login.ClientID, login.ClientSecret = c.id, c.secret
	var err error
	for _, login.AuthMethod = range c.authMethods {
		var token *oauth2.Token
		token, err = fetch(&login)
		if err == nil {
			return login.withToken(token), nil
		}
		if !blamesClient(err) {
			break
		}
	}
	return nil, fmt.Errorf("no token was issued: %s", describe(err))
}

// blamesClient reports whether err may mean that the token endpoint did not find
// the client's credentials where it looked.
func blamesClient(err error) bool {
	var answer *oauth2.RetrieveError
	if !errors.As(err, &answer) {
		return false
	}
	return answer.Response.StatusCode == http.StatusUnauthorized || answer.ErrorCode == "invalid_client" || answer.ErrorCode == "invalid_request"
}
