package send

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/stretchr/testify/assert"
)

func TestWhatTheBaseGetsForGetBody(t *testing.T) {
	const (
		callers = "the caller's own"
		guarded = "one that refuses a replay"
		none    = "none"
	)
	wrapper := struct{ http.RoundTripper }{}
	for name, c := range map[string]struct {
		scheme, method, header string
		httpMajor              int // httpMajor is that of the last response, if there was one.
		base                   http.RoundTripper
		ownsBase               bool
		want                   string
	}{
		"plain HTTP/1":           {"http", mcp.CallTool, "", 1, &http.Transport{}, false, callers},
		"an idempotency key":     {"http", mcp.CallTool, mcp.HeaderIdempotency, 1, &http.Transport{}, false, none},
		"its older name":         {"http", mcp.CallTool, mcp.HeaderOldIdempotency, 1, &http.Transport{}, false, none},
		"no response yet":        {"http", mcp.CallTool, "", 0, &http.Transport{}, false, none},
		"HTTP/1 over TLS":        {"https", mcp.CallTool, "", 1, &http.Transport{}, false, guarded},
		"HTTP/2":                 {"https", mcp.CallTool, "", 2, &http.Transport{}, false, none},
		"a read":                 {"https", mcp.ListTools, "", 2, &http.Transport{}, false, callers},
		"a wrapper":              {"https", mcp.CallTool, "", 2, wrapper, false, guarded},
		"a wrapper in NewClient": {"https", mcp.CallTool, "", 2, wrapper, true, none},
	} {
		req := request.New(httptest.NewRequest(http.MethodPost, c.scheme+"://mcp.test/mcp", nil), 0)
		req.SetMessage(jsonrpc.NewRequest("1", c.method, ""))
		if c.header != "" {
			req.HTTP.Header.Set(c.header, "k")
		}
		path := Path{Base: c.base, Policy: &Policy{OwnsBase: c.ownsBase}, Endpoint: new(endpoint.Endpoint)}
		if c.httpMajor > 0 {
			path.Endpoint.NoteResponse(&http.Response{ProtoMajor: c.httpMajor})
		}

		got := callers
		guard := newReplayGuard(&path, req, func() bool { return mcp.IsRead(c.method) })
		if guard.dropsGetBody {
			got = none
		} else if guard.guardsGetBody {
			got = guarded
		}
		assert.Equal(t, c.want, got, name)
	}
}
