package conntrace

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
	for name, c := range map[string]struct {
		scheme, method, header string
		httpMajor              int // httpMajor is that of the last response, if there was one.
		base                   Base
		want                   string
	}{
		"plain HTTP/1":           {"http", mcp.CallTool, "", 1, Direct, callers},
		"an idempotency key":     {"http", mcp.CallTool, mcp.HeaderIdempotency, 1, Direct, none},
		"its older name":         {"http", mcp.CallTool, mcp.HeaderOldIdempotency, 1, Direct, none},
		"no response yet":        {"http", mcp.CallTool, "", 0, Direct, none},
		"HTTP/1 over TLS":        {"https", mcp.CallTool, "", 1, Direct, guarded},
		"HTTP/2":                 {"https", mcp.CallTool, "", 2, Direct, none},
		"a read":                 {"https", mcp.ListTools, "", 2, Direct, callers},
		"a wrapper":              {"https", mcp.CallTool, "", 2, Wrapper, guarded},
		"a wrapper in NewClient": {"https", mcp.CallTool, "", 2, OwnedWrapper, none},
	} {
		req := request.New(httptest.NewRequest(http.MethodPost, c.scheme+"://mcp.test/mcp", nil), 0)
		req.SetMessage(jsonrpc.NewRequest("1", c.method, ""))
		if c.header != "" {
			req.HTTP.Header.Set(c.header, "k")
		}
		known := new(endpoint.Endpoint)
		if c.httpMajor > 0 {
			known.NoteResponse(&http.Response{ProtoMajor: c.httpMajor})
		}

		got := callers
		guard := NewReplayGuard(c.base, known.HTTPVersion(), req, func() bool { return mcp.IsRead(c.method) })
		if guard.dropsGetBody {
			got = none
		} else if guard.guardsGetBody {
			got = guarded
		}
		assert.Equal(t, c.want, got, name)
	}
}
