package resilientmcp

import (
	"net/http"
	"strings"
)

const (
	headerSession   = "Mcp-Session-Id"
	headerVersion   = "Mcp-Protocol-Version"
	headerLastEvent = "Last-Event-Id"

	typeJSON   = "application/json"
	typeSSE    = "text/event-stream"
	acceptBoth = typeJSON + ", " + typeSSE
	typeForm   = "application/x-www-form-urlencoded"
)

// first is h.Get for a name that is already canonical.
func first(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// mediaType returns a Content-Type in lower case, without parameters.
func mediaType(value string) string {
	if value == typeJSON || value == typeSSE {
		return value
	}
	value, _, _ = strings.Cut(value, ";")
	return strings.ToLower(strings.TrimSpace(value))
}

// accepts reports whether the Accept header lists mediaType by name.
func accepts(h http.Header, mediaType string) bool {
	for _, value := range h["Accept"] {
		if strings.Contains(value, mediaType) || strings.Contains(strings.ToLower(value), mediaType) {
			return true
		}
	}
	return false
}

// encoded reports whether the named header has a content coding that changes the body.
func encoded(h http.Header, name string) bool {
	value := first(h, name)
	return value != "" && !strings.EqualFold(value, "identity")
}

// hasMCPHeaders reports whether h marks a request as MCP's, whatever its method.
func hasMCPHeaders(h http.Header) bool {
	if first(h, "Accept") == acceptBoth || accepts(h, typeSSE) && accepts(h, typeJSON) {
		return true
	}
	for name := range h {
		if len(name) > 4 && strings.EqualFold(name[:4], "Mcp-") {
			return true
		}
	}
	return false
}

// isCredential guesses from its name whether a request header says who is
// calling. Headers that vary between one caller's requests must not count.
func isCredential(name string) bool {
	name = strings.ToLower(name)
	if strings.HasPrefix(name, "mcp-") || strings.Contains(name, "idempotency") {
		return false
	}
	for _, part := range []string{"auth", "cookie", "key", "token", "secret", "credential"} {
		if strings.Contains(name, part) {
			return true
		}
	}
	return false
}

// isRedirect reports whether http.Client can follow resp.
func isRedirect(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return first(resp.Header, "Location") != ""
	}
	return false
}

// isChallenge reports whether a response asks the client to log in.
func isChallenge(status int, h http.Header) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden && h.Get("WWW-Authenticate") != ""
}

// setOrDelete sets a header, or deletes it if value is empty.
func setOrDelete(h http.Header, name, value string) {
	if value == "" {
		h.Del(name)
	} else {
		h.Set(name, value)
	}
}
