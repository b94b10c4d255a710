package wire

import (
	"errors"
	"iter"
	"net/http"
	"regexp"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

var (
	token       = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	controlByte = regexp.MustCompile(`[\x00-\x08\x0a-\x1f\x7f]`)
)

// CheckHeaderText says what keeps a user's text from being sent in a header. It quotes none of it.
func CheckHeaderText(text string) error {
	switch {
	case controlByte.MatchString(text):
		return errors.New("it holds a line break or another control character")
	case strings.ContainsAny(text, "\u00a0\u2007\u202f"):
		return errors.New("it holds a no-break space, as text from a web page may: type a plain space in its place")
	}
	return nil
}

// IsHeaderName reports whether a header may have that name.
func IsHeaderName(name string) bool { return token.MatchString(name) }

// IsStream reports whether resp is a stream of events.
func IsStream(resp *http.Response) bool { return mcp.MediaType(resp.Header) == mcp.SSE }

// UserAgent is the command's own. Some firewalls block Go's.
const UserAgent = "resilientmcp"

// LacksUserAgent reports whether a request with that header would have none, or Go's.
func LacksUserAgent(header http.Header) bool {
	agent := header.Get("User-Agent")
	return agent == "" || strings.HasPrefix(agent, "Go-http-client/")
}

var lineEnd = regexp.MustCompile(`\r\n|\r|\n`)

// HeaderLines yields the lines of text that are neither blank nor comments, with their numbers.
func HeaderLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, line := range lineEnd.Split(strings.TrimPrefix(text, "\ufeff"), -1) {
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' && !yield(i+1, line) {
				return
			}
		}
	}
}
