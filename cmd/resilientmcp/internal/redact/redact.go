// Package redact owns what counts as a secret in a request, and how it is taken
// out of the text that the command logs, reports or relays.
package redact

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// minSecretSize is the size under which a string occurs in any text, and is not redacted.
const minSecretSize = 8

var (
	urlInText  = regexp.MustCompile(`(?i)(https?://)(?:[^\s"/?#]*@)?([^\s"?#]*)(?:[?#](?:\\"|[^\s"])*)?`)
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

	// quotedQuery finds the query of a URL that has no scheme, as a Location may be.
	quotedQuery = regexp.MustCompile(`("[^\s"?]*)\?(?:\\"|[^\s"])+`)
)

// URLs returns text without the userinfo, query and fragment of the URLs in it.
func URLs(text string) string {
	return quotedQuery.ReplaceAllString(urlInText.ReplaceAllString(text, "$1$2"), "$1")
}

// Secrets returns what may be secret in the URL's query and the user's headers.
func Secrets(u *url.URL, header http.Header) []string {
	secrets := querySecrets(u)
	for _, values := range header {
		for _, value := range values {
			secrets = append(secrets, Parts(value)...)
		}
	}
	return secrets
}

// querySecrets returns u's query, and each value in it, as it is sent and as it is meant.
func querySecrets(u *url.URL) []string {
	secrets := []string{u.RawQuery}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		_, sent, _ := strings.Cut(pair, "=")
		meant, _ := url.QueryUnescape(sent) // empty if it is not escaped well
		secrets = append(secrets, sent, meant, url.QueryEscape(meant))
	}
	return secrets
}

// Parts returns the parts of a header's value that a server may quote alone. It
// splits the value in several ways, since a secret may itself hold a separator.
func Parts(value string) []string {
	var parts []string
	for _, separators := range []string{" \t", " ;=", " \t;,=\""} {
		parts = append(parts, strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(separators, r) })...)
	}
	return parts
}

// A Redactor takes secrets out of text.
type Redactor struct{ *strings.Replacer }

// New returns a Redactor of those secrets that can be told from other text,
// and from the protocol versions that a server lists in its errors.
func New(secrets []string) Redactor {
	// The longest goes first, or one that starts another would leave the rest of it.
	longestFirst := slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range longestFirst {
		if len(secret) >= minSecretSize && !mcp.IsVersion(secret) {
			pairs = append(pairs, secret, "[redacted]")
		}
	}
	return Redactor{strings.NewReplacer(pairs...)}
}

// ReplaceInJSON redacts the strings of data, however they are escaped. All else keeps its bytes.
func (r Redactor) ReplaceInJSON(data []byte) []byte {
	return jsonString.ReplaceAllFunc(data, func(quoted []byte) []byte {
		text := gjson.ParseBytes(quoted).Str
		redacted := r.Replace(text)
		if redacted == text {
			return quoted
		}
		quoted, _ = json.Marshal(redacted) // cannot fail
		return quoted
	})
}
