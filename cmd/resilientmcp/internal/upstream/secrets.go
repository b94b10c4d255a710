package upstream

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// minSecretSize is the size under which a string occurs in any text, and is not redacted.
const minSecretSize = 8

var (
	urlInText  = regexp.MustCompile(`(?i)(https?://)(?:[^\s"/?#]*@)?([^\s"?#]*)(?:[?#](?:\\"|[^\s"])*)?`)
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

	// quotedQuery finds the query of a URL that has no scheme, as a Location may be.
	quotedQuery = regexp.MustCompile(`("[^\s"?]*)\?(?:\\"|[^\s"])+`)
)

// RedactURLs returns text without the userinfo, query and fragment of the URLs in it.
func RedactURLs(text string) string {
	return quotedQuery.ReplaceAllString(urlInText.ReplaceAllString(text, "$1$2"), "$1")
}

// querySecrets returns u's query, and each value in it, as it is sent and as it is meant.
func querySecrets(u *url.URL) []string {
	secrets := []string{u.RawQuery}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		_, sent, _ := strings.Cut(pair, "=")
		meant, _ := url.QueryUnescape(sent) // empty if it is not escaped well
		secrets = append(secrets, sent, meant)
	}
	return secrets
}

// credentialSecrets returns the parts of a credential header's value that a server may quote alone.
func credentialSecrets(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t;,=\"", r) })
}

// A redactor takes secrets out of text.
type redactor struct{ *strings.Replacer }

func newRedactor(secrets []string) redactor {
	// The longest goes first, or one that starts another would leave the rest of it.
	longestFirst := slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range longestFirst {
		if len(secret) >= minSecretSize {
			pairs = append(pairs, secret, "[redacted]")
		}
	}
	return redactor{strings.NewReplacer(pairs...)}
}

// replaceInJSON redacts the strings of data, however they are escaped. All else keeps its bytes.
func (r redactor) replaceInJSON(data []byte) []byte {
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
