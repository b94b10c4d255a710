package resilientmcp

import (
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/sse"
	"github.com/tidwall/gjson"
)

// An OAuth request passes through the retry loop and is otherwise left as it is.
// Its 4xx answers are control flow, so they keep their status.

func isOAuthMetadata(u *url.URL) bool {
	_, name, _ := strings.Cut(u.Path, "/.well-known/")
	name, _, _ = strings.Cut(name, "/")
	return name == "oauth-protected-resource" || name == "oauth-authorization-server" || name == "openid-configuration"
}

func (c *call) classifyForm() (kind, error) {
	if c.req.ContentLength > maxOAuthBody {
		return kindOther, nil
	}
	var body []byte
	err := c.inspectBody(func(r io.Reader) { body, _ = io.ReadAll(io.LimitReader(r, maxOAuthBody+1)) })
	form, _ := url.ParseQuery(string(body))
	if err != nil || len(body) > maxOAuthBody || !c.t.allOAuth && !isOAuthForm(form) {
		return kindOther, err
	}
	// A refresh is resent because the SDK would present the same token next time
	// anyway, and mcp-go turns one failed refresh into a new login.
	grant := form.Get("grant_type")
	c.form = form
	c.safeOAuth = grant == "client_credentials" || grant == "refresh_token"
	return kindOAuth, c.makeReplayable()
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
	return form.Has("client_id") || form.Has("token")
}

// readOAuthReply reads a 2xx to its end, so that a cut one can be resent.
func (c *call) readOAuthReply(x *exchange) *failure {
	x.readAll(c.t.sizeLimit())
	buf := x.buffer()
	var f *failure
	switch {
	case buf.Len() > c.t.sizeLimit():
		f = c.broken(x, sse.ErrTooLarge)
	case !errors.Is(x.readErr, io.EOF):
		f = c.broken(x, errCut)
	default:
		x.ready, x.whole = buf.Bytes(), true
		c.creditEndpoint()
		return nil
	}
	f.body = nil // it may be half a token
	return f
}

// oauthSecrets are the form fields that a server's error must not quote.
var oauthSecrets = []string{
	"code", "code_verifier", "device_code", "password", "assertion", "client_secret", "client_assertion",
	"token", "refresh_token", "subject_token", "actor_token",
}

var oauthErrorCode = regexp.MustCompile(`^[\w.:/ -]{1,100}$`)

// oauthErrorFields returns OAuth's standard error fields from a body, in the
// same encoding. It returns nothing if the body has none.
func (c *call) oauthErrorFields(body []byte) (_ []byte, contentType string) {
	form, _ := url.ParseQuery(strings.TrimSpace(string(body)))
	get, contentType := form.Get, typeForm
	if doc := strings.TrimSpace(string(body)); strings.HasPrefix(doc, "{") {
		get, contentType = func(name string) string { return gjson.Get(doc, name).Str }, typeJSON
	}
	if !oauthErrorCode.MatchString(get("error")) {
		return nil, ""
	}
	fields, kept := map[string]string{"error": get("error")}, url.Values{"error": {get("error")}}
	for _, name := range []string{"error_description", "error_uri"} {
		if value := redact(get(name), c.secrets()); value != "" {
			fields[name], kept[name] = value, []string{value}
		}
	}
	if contentType == typeForm {
		return []byte(kept.Encode()), contentType
	}
	return encode(fields), contentType
}

// oauthFailureBody describes f in the words of an OAuth error.
func oauthFailureBody(f *failure) []byte {
	return encode(map[string]string{"error": "temporarily_unavailable", "error_description": f.summary()})
}
