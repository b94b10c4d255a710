package wire

import (
	"net/http"
	"regexp"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

var token = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")

// IsHeaderName reports whether a header may have that name.
func IsHeaderName(name string) bool { return token.MatchString(name) }

// IsStream reports whether resp is a stream of events.
func IsStream(resp *http.Response) bool { return mcp.MediaType(resp.Header) == mcp.SSE }
