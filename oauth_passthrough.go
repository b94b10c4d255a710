package resilientmcp

import (
	"net/url"
	"slices"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/tidwall/gjson"
)

// An OAuth request passes through the retry loop, and is sent as it is. Its 4xx
// answers, but for 429, are control flow: they keep their status and OAuth's own fields.

func isOAuthMetadata(u *url.URL) bool {
	_, name, _ := strings.Cut(u.Path, "/.well-known/")
	name, _, _ = strings.Cut(name, "/")
	return name == "oauth-protected-resource" || name == "oauth-authorization-server" || name == "openid-configuration"
}

// isRegistration reports whether a JSON body has a key that marks OAuth client metadata.
func isRegistration(r *request.Request) bool {
	found := gjson.GetManyBytes(r.Body.Head(), "redirect_uris", "grant_types", "token_endpoint_auth_method")
	return slices.ContainsFunc(found, gjson.Result.Exists)
}

func classifyForm(r *request.Request, allOAuth bool) request.Kind {
	if r.HTTP.ContentLength > maxForeignPeek || !r.Body.ReadUpTo(maxForeignPeek) {
		return request.Other
	}
	r.Form, _ = url.ParseQuery(string(r.Body.Head()))
	if !allOAuth && !isOAuthForm(r.Form) {
		return request.Other
	}
	// A refresh is resent because the SDK would present the same token next time
	// anyway, and mcp-go turns one failed refresh into a new login.
	grant := strings.Join(r.Form["grant_type"], " ") // With two, the server may read either.
	r.SafeOAuth = (grant == "client_credentials" || grant == "refresh_token") && !isSingleUse(r)
	return request.OAuth
}

// isSingleUse reports whether a request has a proof that a server accepts only once.
func isSingleUse(r *request.Request) bool {
	return r.Form.Has("client_assertion") || r.HTTP.Header.Get("DPoP") != ""
}

// isOAuthForm recognises token, device authorization and revocation requests.
// Other APIs have fields named token and client_id too, but among fields of their own.
func isOAuthForm(form url.Values) bool {
	if form.Has("grant_type") || form.Has("client_id") && form.Has("scope") {
		return true
	}
	standard := []string{
		"client_id", "client_secret", "client_assertion", "client_assertion_type",
		"token", "token_type_hint", "resource", "audience",
	}
	for name := range form {
		if !slices.Contains(standard, name) {
			return false
		}
	}
	return form.Has("client_id") || form.Has("token") && len(form) > 1
}

// oauthErrorBody returns OAuth's standard error fields from a body, in the same
// encoding. It returns nothing if the body has none.
func oauthErrorBody(body []byte, secrets redact.Secrets) (_ []byte, mediaType string) {
	fields, mediaType := fault.OAuthError(body)
	form := url.Values{}
	for name, value := range fields {
		fields[name] = secrets.Redact(value)
		form.Set(name, fields[name])
	}
	if mediaType == mcp.JSON {
		return jsonrpc.Encode(fields), mediaType
	}
	return []byte(form.Encode()), mediaType
}

// oauthFailureBody describes f in the words of an OAuth error.
func oauthFailureBody(f *fault.Failure) []byte {
	return jsonrpc.Encode(map[string]string{"error": "temporarily_unavailable", "error_description": f.Summary()})
}
