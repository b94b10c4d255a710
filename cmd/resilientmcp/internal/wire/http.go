package wire

import (
	"mime"
	"net/http"
	"regexp"
)

// The headers of Streamable HTTP.
const (
	HeaderSession   = "Mcp-Session-Id"
	HeaderVersion   = "Mcp-Protocol-Version"
	HeaderLastEvent = "Last-Event-Id"
)

// The media types of Streamable HTTP.
const (
	TypeJSON = "application/json"
	TypeSSE  = "text/event-stream"
)

var token = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

// IsHeaderName reports whether a header may have that name.
func IsHeaderName(name string) bool { return token.MatchString(name) }

// IsStream reports whether resp is a stream of events.
func IsStream(resp *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return mediaType == TypeSSE
}
