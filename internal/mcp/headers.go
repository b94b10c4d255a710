package mcp

import (
	"net/http"
	"slices"
	"strings"
)

// Header names, in canonical form.
const (
	HeaderSession   = "Mcp-Session-Id"
	HeaderVersion   = "Mcp-Protocol-Version"
	HeaderLastEvent = "Last-Event-Id"

	HeaderIdempotency    = "Idempotency-Key"
	HeaderOldIdempotency = "X-Idempotency-Key"
)

// Media types.
const (
	JSON       = "application/json"
	SSE        = "text/event-stream"
	HTML       = "text/html"
	Form       = "application/x-www-form-urlencoded"
	AcceptBoth = JSON + ", " + SSE
)

// Header is h.Get for a name that is already canonical.
func Header(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// SetHeader sets a header, or deletes it if value is empty.
func SetHeader(h http.Header, name, value string) {
	if value == "" {
		h.Del(name)
	} else {
		h.Set(name, value)
	}
}

// MediaType returns the Content-Type in lower case, without parameters.
func MediaType(h http.Header) string {
	value := Header(h, "Content-Type")
	if value == JSON || value == SSE {
		return value
	}
	value, _, _ = strings.Cut(value, ";")
	return strings.ToLower(strings.TrimSpace(value))
}

// Accepts reports whether the Accept header lists mediaType by name.
func Accepts(h http.Header, mediaType string) bool {
	return slices.ContainsFunc(h["Accept"], func(value string) bool {
		return strings.Contains(value, mediaType) || strings.Contains(strings.ToLower(value), mediaType)
	})
}

// HasCoding reports whether the named header has a content coding that changes the body.
func HasCoding(h http.Header, name string) bool {
	value := Header(h, name)
	return value != "" && !strings.EqualFold(value, "identity")
}

// IsMarked reports whether its headers mark a request as MCP's, whatever its method.
func IsMarked(h http.Header) bool {
	if Header(h, "Accept") == AcceptBoth || Accepts(h, SSE) && Accepts(h, JSON) {
		return true
	}
	for name := range h {
		if hasMCPPrefix(name) {
			return true
		}
	}
	return false
}

// IsStateless reports whether a request names [FirstStatelessVersion] or a later one.
func IsStateless(h http.Header) bool { return Header(h, HeaderVersion) >= FirstStatelessVersion }

// IsCredential guesses from its name whether a request header says who is
// calling. Headers that vary between one caller's requests must not count.
func IsCredential(name string) bool {
	return !hasMCPPrefix(name) && !containsAny(name, "idempotency") &&
		containsAny(name, "auth", "cookie", "key", "token", "secret", "credential", "password")
}

// CoversBody guesses from its name whether a request header is a digest or a
// signature of the body.
func CoversBody(name string) bool {
	return !hasMCPPrefix(name) && containsAny(name, "digest", "signature", "checksum", "md5", "sha256", "hmac")
}

// DescribesMessage reports whether a request header belongs to one message, and
// not to the client that sent it.
func DescribesMessage(name string) bool {
	switch name {
	case "Content-Type", "Content-Length", "Content-Encoding", HeaderIdempotency, HeaderOldIdempotency,
		"Mcp-Method", "Mcp-Name", HeaderLastEvent:
		return true
	}
	return strings.HasPrefix(name, "Mcp-Param-") || CoversBody(name)
}

// IsRedirect reports whether http.Client can follow resp.
func IsRedirect(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return Header(resp.Header, "Location") != ""
	}
	return false
}

func hasMCPPrefix(name string) bool { return len(name) > 4 && strings.EqualFold(name[:4], "Mcp-") }

func containsAny(name string, parts ...string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}
