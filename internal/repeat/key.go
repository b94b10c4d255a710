package repeat

import (
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A key is equal for calls that are the same.
type key struct {
	caller endpoint.Caller
	call   endpoint.Digest
}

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

// callsIn returns a digest for each write in a request.
func callsIn(req *request.Request) (calls []endpoint.Digest) {
	body, loaded := req.Load()
	for _, pending := range req.Pending.All {
		i := pending.Message
		switch method := req.Messages[i].Method; {
		case method == mcp.CallTool:
			calls = append(calls, endpoint.DigestOf(method, req.Param(i, "name").Str, canonical(req.Param(i, "arguments").Raw, "")))
		case !loaded || req.Messages[i].IsWrite(body):
			calls = append(calls, endpoint.DigestOf(method, canonical(req.Param(i, "@this").Raw, "_meta")))
		}
	}
	return calls
}

// canonical returns a JSON object with its keys in order, less one member if that is named. A
// missing object is an empty one, and anything else stays as it is.
func canonical(object, less string) string {
	decoder := json.NewDecoder(strings.NewReader(object))
	decoder.UseNumber()
	var members map[string]any
	err := decoder.Decode(&members)
	if err != nil {
		return object
	}
	if less != "" {
		delete(members, less)
	}
	if len(members) == 0 {
		return ""
	}
	return string(jsonrpc.Encode(members))
}
