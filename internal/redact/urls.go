package redact

import "regexp"

var (
	urlInText = regexp.MustCompile(`(?i)(https?://)(?:[^\s"/?#]*@)?([^\s"?#]*)(?:[?#](?:\\"|[^\s"])*)?`)

	// quotedQuery finds the query of a URL that has no scheme, as a Location may be.
	quotedQuery = regexp.MustCompile(`("[^\s"?]*)\?(?:\\"|[^\s"])+`)
)

// URLs returns text without the userinfo, query and fragment of the URLs in it.
func URLs(text string) string {
	return quotedQuery.ReplaceAllString(urlInText.ReplaceAllString(text, "$1$2"), "$1")
}
