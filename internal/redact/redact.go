// Package redact takes a request's secrets out of text that a server has written.
package redact

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

const (
	minSecretSize = 8 // Shorter strings occur in any text.
	redacted      = "[redacted]"
)

// Secrets are the strings of a request that no error may quote, as servers like to.
type Secrets []string

// WithRequest adds the secrets in a request's URL and headers.
func (s Secrets) WithRequest(req *http.Request) Secrets {
	password, _ := req.URL.User.Password()
	basicUser, basicPassword, _ := req.BasicAuth()
	s = append(s, req.URL.RawQuery, req.URL.User.String(), password, basicPassword)
	if password == "" && basicPassword == "" { // Some APIs take their key as the user's name.
		s = append(s, req.URL.User.Username(), basicUser)
	}
	for pair := range strings.SplitSeq(req.URL.RawQuery, "&") {
		_, sent, _ := strings.Cut(pair, "=")
		meant, _ := url.QueryUnescape(sent)
		s = append(s, sent, meant)
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(` ;=,"`, r) }
	for name, values := range req.Header {
		if mcp.IsCredential(name) {
			s = append(s, strings.FieldsFunc(strings.Join(values, " "), isSeparator)...)
		}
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
