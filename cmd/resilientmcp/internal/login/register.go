package login

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// A client is what the provider knows this command as.
type client struct {
	id, secret  string
	authMethods []string // the ways to prove who it is, the likeliest first
}

// newClient returns the client with that id and secret, for a provider that
// supports the given ways of presenting a secret.
func newClient(id, secret string, supported []string) client {
	switch {
	case secret == "":
		return client{id, secret, []string{authNone}}
	case slices.Contains(supported, authPost) && !slices.Contains(supported, authBasic):
		return client{id, secret, []string{authPost}}
	}
	// A provider that supports both may still tie each client to one.
	return client{id, secret, []string{authBasic, authPost}}
}

// A registration asks a provider to make a client (RFC 7591).
type registration struct {
	ClientName      string   `json:"client_name"`
	ApplicationType string   `json:"application_type"`
	RedirectURIs    []string `json:"redirect_uris"`
	GrantTypes      []string `json:"grant_types"`
	ResponseTypes   []string `json:"response_types"`
	Scope           string   `json:"scope,omitempty"`
	AuthMethod      string   `json:"token_endpoint_auth_method,omitempty"`
}

// A registrationError says why the provider made no client.
type registrationError struct {
	reason  string
	refused bool // it answered with a lasting 4xx
}

func (e *registrationError) Error() string {
	return fmt.Sprintf("no client could be registered (%s); --client-id takes one that already is", e.reason)
}

// register has p make a client for a user's login. Without a redirectURL that is a device's.
func register(ctx context.Context, oauth *http.Client, p *provider, scopes []string, redirectURL string) (client, error) {
	if p.RegistrationEndpoint == "" && p.TakesClientDocuments {
		return client{}, errors.New("the authorization server does not register clients, but takes a client metadata document: " +
			"publish one at an https URL, with the --redirect-url among its redirect_uris, and give that URL with --client-id")
	}
	if p.RegistrationEndpoint == "" {
		return client{}, errors.New("the authorization server does not register clients: get a client id from its owner, and give it with --client-id")
	}
	wanted := registration{
		ClientName:      "resilientmcp",
		ApplicationType: "native",
		RedirectURIs:    []string{redirectURL},
		GrantTypes:      []string{grantCode, grantRefresh},
		ResponseTypes:   []string{"code"},
		Scope:           strings.Join(scopes, " "),
	}
	if redirectURL == "" {
		wanted.RedirectURIs, wanted.GrantTypes, wanted.ResponseTypes = []string{}, []string{grantDevice, grantRefresh}, []string{}
	}
	if len(p.AuthMethods) == 0 || slices.Contains(p.AuthMethods, authNone) {
		wanted.AuthMethod = authNone
	} else if !slices.Contains(p.AuthMethods, authBasic) {
		wanted.AuthMethod = authPost
	}

	status, made, err := postJSON(ctx, oauth, p.RegistrationEndpoint, wanted)
	id, secret, method := made.Get("client_id").Str, made.Get("client_secret").Str, made.Get("token_endpoint_auth_method").Str
	switch code := made.Get("error").Str; {
	case err != nil:
		return client{}, &registrationError{reason: describe(err)}
	case status/100 != 2 && code != "":
		return client{}, withCode(code, &registrationError{oauthError(code, made.Get("error_description").Str), isLasting4xx(status)})
	case status/100 != 2:
		return client{}, &registrationError{fmt.Sprintf("the answer was HTTP %d", status), isLasting4xx(status)}
	case id == "":
		return client{}, &registrationError{reason: "the answer has no client_id"}
	case method == authNone:
		secret = "" // some providers issue one all the same
	}
	return newClient(id, secret, []string{method}), nil
}

func postJSON(ctx context.Context, oauth *http.Client, endpoint string, wanted registration) (status int, answer gjson.Result, err error) {
	body, _ := json.Marshal(wanted) // cannot fail
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, bytes.NewReader(body))
	if err != nil {
		return 0, answer, err
	}
	req.Header.Set("Content-Type", mcp.JSON)
	req.Header.Set("Accept", mcp.JSON)
	resp, err := oauth.Do(req)
	if err != nil {
		return 0, answer, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxDocument))
	return resp.StatusCode, gjson.ParseBytes(body), err
}
