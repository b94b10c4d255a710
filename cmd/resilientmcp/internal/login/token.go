package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const tokenTimeout = 30 * time.Second

// requestToken sends form to r's token endpoint, with r's resource and as r's client.
func requestToken(ctx context.Context, oauth *http.Client, r *record, form url.Values) (*oauth2.Token, error) {
	if r.Resource != "" {
		form.Set("resource", r.Resource)
	}
	// oauth2.Config cannot put the resource on a refresh, as MCP requires. This
	// config can, and it lets the grant be replaced.
	config := clientcredentials.Config{TokenURL: r.TokenEndpoint, AuthStyle: oauth2.AuthStyleInParams, EndpointParams: form}
	return config.Token(withClient(ctx, oauth, r))
}

// nextToken returns r with the token that follows its own.
func nextToken(ctx context.Context, oauth *http.Client, r *record) (*record, error) {
	form := url.Values{}
	if !r.isMachine() {
		form.Set("grant_type", grantRefresh)
		form.Set("refresh_token", r.RefreshToken)
	}
	if r.RenewalScope != "" {
		form.Set("scope", r.RenewalScope)
	}
	token, err := requestToken(ctx, oauth, r, form)
	if err != nil {
		return nil, err
	}
	return r.withToken(token), nil
}

// renewToken is nextToken, also for providers that refuse a refresh without a scope, as Entra does.
func renewToken(ctx context.Context, oauth *http.Client, r *record) (*record, error) {
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	renewed, err := nextToken(ctx, oauth, r)
	if statusOf(err) != http.StatusBadRequest || !isRefusal(err) || r.RenewalScope != "" || len(r.Scopes) == 0 {
		return renewed, err
	}
	scoped := *r
	scoped.RenewalScope = strings.Join(r.Scopes, " ")
	return nextToken(ctx, oauth, &scoped)
}

// passingErrors are the OAuth error codes that ask the client to come back.
var passingErrors = []string{"temporarily_unavailable", "server_error", "slow_down"}

// isRefusal reports whether err is the provider's verdict on a login, as opposed
// to a failure that may pass.
func isRefusal(err error) bool {
	var answer *oauth2.RetrieveError
	if !errors.As(err, &answer) || slices.Contains(passingErrors, answer.ErrorCode) {
		return false
	}
	switch status := answer.Response.StatusCode; status {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusUnprocessableEntity:
		return true
	case http.StatusOK:
		return answer.ErrorCode != ""
	default:
		// With any other body it is a firewall's page.
		return isLasting4xx(status) && (answer.ErrorCode != "" || answer.Response.Header.Get(jsonMark) != "")
	}
}

// statusOf returns the status of the provider's answer behind err, or zero.
func statusOf(err error) int {
	var answer *oauth2.RetrieveError
	if !errors.As(err, &answer) {
		return 0
	}
	return answer.Response.StatusCode
}

// codeOf returns the OAuth error code behind err, or "".
func codeOf(err error) string {
	var answer *oauth2.RetrieveError
	if !errors.As(err, &answer) {
		return ""
	}
	return answer.ErrorCode
}

// blamesClient reports whether err may mean that the provider did not find the
// client's credentials where it looked.
func blamesClient(err error) bool {
	return statusOf(err) == http.StatusUnauthorized || codeOf(err) == "invalid_client" || codeOf(err) == "invalid_request"
}

// describe says why an OAuth request failed. It leaves out the answer's body and
// the request's URL, which x/oauth2 and net/http would print.
func describe(err error) string {
	var answer *oauth2.RetrieveError
	var request *url.Error
	switch {
	case errors.As(err, &answer) && answer.ErrorCode != "":
		// The description is left out too: providers quote the token that they refuse.
		return fmt.Sprintf("the authorization server answered HTTP %d with %s", answer.Response.StatusCode, oauthError(answer.ErrorCode, ""))
	case errors.As(err, &answer):
		return fmt.Sprintf("the authorization server answered HTTP %d", answer.Response.StatusCode)
	case errors.As(err, &request):
		return describe(request.Err)
	}
	return printable(err.Error())
}

// oauthError quotes an OAuth error, so that it cannot steer a terminal.
func oauthError(code, description string) string {
	if description == "" {
		return fmt.Sprintf("the error %.100q", code)
	}
	return fmt.Sprintf("the error %.100q, %.300q", code, description)
}
