package repeat

import (
	"maps"
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A key is equal for calls that are the same, or that one caller knows by the same id.
type key struct {
	caller endpoint.Caller
	call   endpoint.Digest
}

func keyOfID(caller endpoint.Caller, id string) key { return key{caller, endpoint.DigestOf("id", id)} }

// callerOf returns who has made a request. A token may be renewed within a session, and a
// balancer may change a cookie at any time.
func callerOf(req *request.Request) endpoint.Caller {
	stable := *req.HTTP
	if id := mcp.Header(stable.Header, mcp.HeaderSession); id != "" {
		stable.Header = http.Header{mcp.HeaderSession: {id}}
	} else {
		stable.Header = maps.Clone(stable.Header)
		delete(stable.Header, "Cookie")
	}
	return endpoint.CallerOf(&stable)
}

// callsIn returns a key for each write in a request.
func callsIn(caller endpoint.Caller, req *request.Request) (calls []key) {
	body, loaded := req.Load()
	for _, pending := range req.Pending.All {
		i := pending.Message
		switch m := &req.Messages[i]; {
		case m.Method == mcp.CallTool:
			call := endpoint.DigestOf(m.Method, req.Param(i, "name").Str) + digestMembers(req.Param(i, "arguments"), "")
			calls = append(calls, key{caller, call})
		case !loaded || m.IsWrite(body):
			calls = append(calls, key{caller, endpoint.DigestOf(m.Method) + digestMembers(req.Param(i, "@this"), "_meta")})
		}
	}
	return calls
}
