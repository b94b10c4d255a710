package fault

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/tidwall/gjson"
)

var oauthErrorCode = regexp.MustCompile(`^[\w.:/ -]{1,100}$`)

// OAuthError returns OAuth's standard error fields from a body, and the media type
// that it has them in. It returns nothing if the body is no OAuth error.
func OAuthError(body []byte) (fields map[string]string, mediaType string) {
	text := strings.TrimSpace(string(body))
	form, _ := url.ParseQuery(text)
	get, mediaType := form.Get, mcp.Form
	if strings.HasPrefix(text, "{") {
		get, mediaType = func(name string) string { return gjson.Get(text, name).Str }, mcp.JSON
	}
	if !oauthErrorCode.MatchString(get("error")) {
		return nil, ""
	}
	fields = map[string]string{}
	for _, name := range []string{"error", "error_description", "error_uri"} {
		if value := get(name); value != "" {
			fields[name] = value
		}
	}
	return fields, mediaType
}

// isDevicePoll reports whether a body tells a device login how to go on polling.
// Some servers send that with a 429.
func isDevicePoll(body []byte) bool {
	fields, _ := OAuthError(body)
	return fields["error"] == "slow_down" || fields["error"] == "authorization_pending"
}
