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

// fetchToken asks r's token endpoint for the token that follows r's.
func fetchToken(ctx context.Context, client *http.Client, r *record) (*oauth2.Token, error) {
	// oauth2.Config cannot put the resource on a refresh, as MCP requires. This
	// config can, and it lets the grant be replaced.
	config := clientcredentials.Config{
		ClientID:       r.ClientID,
		ClientSecret:   r.ClientSecret,
		TokenURL:       r.TokenEndpoint,
		Scopes:         strings.Fields(r.Scope),
		AuthStyle:      r.authStyle(),
		EndpointParams: url.Values{"resource": {r.Resource}},
	}
	if r.Grant != grantClientCredentials {
		config.EndpointParams.Set("grant_type", grantRefresh)
		config.EndpointParams.Set("refresh_token", r.RefreshToken)
	}
	ctx, cancel := context.WithTimeout(ctx, tokenTimeout)
	defer cancel()
	return config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
}

// passingErrors are the OAuth error codes that ask the client to come back.
var passingErrors = []string{"temporarily_unavailable", "server_error", "slow_down"}

// isRefusal reports whether err is the token endpoint's verdict on a login, as
// opposed to a failure that may pass.
func isRefusal(err error) bool {
	var answer *oauth2.RetrieveError
	if !errors.As(err, &answer) || slices.Contains(passingErrors, answer.ErrorCode) {
		return false
	}
	switch answer.Response.StatusCode {
	case http.StatusBadRequest, http.StatusUnauthorized:
		return true
	case http.StatusOK, http.StatusForbidden:
		return answer.ErrorCode != "" // without one it is a gateway's page
	}
	return false
}

// describe says why an OAuth request failed. It leaves out the answer's body and
// the request's URL, which x/oauth2 and net/http would print.
func describe(err error) string {
	var answer *oauth2.RetrieveError
	var request *url.Error
	switch {
	case errors.As(err, &answer) && answer.ErrorCode != "":
		// The description is left out too: servers quote the token that they refuse.
		return fmt.Sprintf("the token endpoint answered HTTP %d with %s", answer.Response.StatusCode, oauthError(answer.ErrorCode, ""))
	case errors.As(err, &answer):
		return fmt.Sprintf("the token endpoint answered HTTP %d", answer.Response.StatusCode)
	case errors.As(err, &request):
		return describe(request.Err)
	}
	return err.Error()
}

// oauthError quotes an OAuth error, so that it cannot steer a terminal.
func oauthError(code, description string) string {
	if description == "" {
		return fmt.Sprintf("the error %.100q", code)
	}
	return fmt.Sprintf("the error %.100q, %.300q", code, description)
}
