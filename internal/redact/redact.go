// Package redact takes a request's secrets out of text that a server has written.
package redact

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

const (
	minSecretSize = 8 // Shorter strings occur in any text.
	redacted      = "[redacted]"
)

// Secrets are the strings of a request that no error may quote, as servers like to.
type Secrets []string

type moreKey struct{}

// WithMore returns a context whose requests have further secrets, which the library cannot see.
// more is called only when there is text to redact, and may be on any goroutine.
func WithMore(ctx context.Context, more func() Secrets) context.Context {
	return context.WithValue(ctx, moreKey{}, more)
}

// WithRequest adds the secrets in a request's URL, headers and context.
func (s Secrets) WithRequest(req *http.Request) Secrets {
	password, _ := req.URL.User.Password()
	basicUser, basicPassword, _ := req.BasicAuth()
	s = append(s, req.URL.User.String(), password, basicPassword)
	if password == "" && basicPassword == "" { // Some APIs take their key as the user's name.
		s = append(s, req.URL.User.Username(), basicUser)
	}
	for name, values := range req.Header {
		if mcp.IsCredential(name) {
			s = s.WithValues(values...)
		}
	}
	if more, ok := req.Context().Value(moreKey{}).(func() Secrets); ok {
		s = append(s, more()...)
	}
	return append(s.WithQuery(req.URL), PathKeys(req.URL)...)
}

// minPathKeySize is more than the names in a path tend to have.
const minPathKeySize = 24

// PathKeys returns the segments of u's path that look like keys, which some servers take
// there: long ones with a digit, as a UUID is.
func PathKeys(u *url.URL) (keys []string) {
	for segment := range strings.SplitSeq(u.EscapedPath(), "/") {
		if len(segment) >= minPathKeySize && strings.ContainsAny(segment, "0123456789") {
			keys = append(keys, segment)
		}
	}
	return keys
}

// WithQuery adds u's query, and each value in it, as it is sent and as it is meant.
func (s Secrets) WithQuery(u *url.URL) Secrets {
	s = append(s, u.RawQuery)
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		_, sent, _ := strings.Cut(pair, "=")
		meant, _ := url.QueryUnescape(sent) // empty if it is not escaped well
		s = append(s, sent, meant, url.QueryEscape(meant))
	}
	return s
}

// WithHeader adds every value in header, whatever its name.
func (s Secrets) WithHeader(header http.Header) Secrets {
	for _, values := range header {
		s = s.WithValues(values...)
	}
	return s
}

// WithValues adds the parts of a header's values that a server may quote alone. It
// splits them in several ways, since a secret may itself hold a separator.
func (s Secrets) WithValues(values ...string) Secrets {
	joined := strings.Join(values, " ")
	for _, separators := range []string{" \t", " ;=", " \t;,=\""} {
		s = append(s, strings.FieldsFunc(joined, func(r rune) bool { return strings.ContainsRune(separators, r) })...)
	}
	return s
}

// Redact returns text without the secrets, however JSON has escaped them.
func (s Secrets) Redact(text string) string {
	// One secret may be the start of another, whose tail would then be left.
	longestFirst := func(a, b string) int { return len(b) - len(a) }
	for _, secret := range slices.SortedFunc(slices.Values(s), longestFirst) {
		if len(secret) < minSecretSize || mcp.IsVersion(secret) {
			continue
		}
		text = strings.ReplaceAll(text, secret, redacted)
		if !strings.Contains(text, `\`) {
			continue
		}
		if escaped, err := regexp.Compile(escapedForms(secret)); err == nil {
			text = escaped.ReplaceAllLiteralString(text, redacted)
		}
	}
	return text
}

// escapedForms returns a pattern for secret inside a JSON string, or inside JSON
// that is itself quoted in one.
func escapedForms(secret string) string {
	var pattern strings.Builder
	for _, r := range secret {
		pattern.WriteString("(?:")
		if strings.ContainsRune(`"\/`, r) {
			pattern.WriteString(`\\*`)
		}
		pattern.WriteString(regexp.QuoteMeta(string(r)) + "|")
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&pattern, `\\+u(?i:%04x)`, unit)
		}
		pattern.WriteString(")")
	}
	return pattern.String()
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// RedactJSON redacts the strings of data. All else keeps its bytes.
func (s Secrets) RedactJSON(data []byte) []byte {
	return jsonString.ReplaceAllFunc(data, func(quoted []byte) []byte {
		text := gjson.ParseBytes(quoted).Str
		clean := s.Redact(text)
		if clean == text {
			return quoted
		}
		return jsonrpc.Encode(clean)
	})
}

// RedactError returns a copy of e without the secrets.
func (s Secrets) RedactError(e *jsonrpc.Error) *jsonrpc.Error {
	if e == nil {
		return nil
	}
	clean := jsonrpc.Error{Code: e.Code, Message: s.Redact(e.Message)}
	if data := s.Redact(string(e.Data)); json.Valid([]byte(data)) {
		clean.Data = json.RawMessage(data)
	}
	return &clean
}

// oauthSecrets are the form fields that a server's error must not quote.
var oauthSecrets = []string{
	"code", "code_verifier", "device_code", "password", "assertion", "client_secret", "client_assertion",
	"token", "refresh_token", "subject_token", "actor_token",
}

// WithForm adds the secrets in an OAuth request's form.
func (s Secrets) WithForm(form url.Values) Secrets {
	for _, name := range oauthSecrets {
		s = append(s, form[name]...)
	}
	return s
}
