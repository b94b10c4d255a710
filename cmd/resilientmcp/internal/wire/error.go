package wire

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// JSON-RPC's codes for a message that cannot be served.
const (
	CodeParseError     = -32700
	CodeInvalidRequest = -32600
)

// The stateless protocol's codes for a request that it refuses run between these.
const (
	codeHeaderMismatch     = -32020
	CodeUnsupportedVersion = -32022
)

// IsStatelessCode reports whether only a server of the stateless protocol gives an error with code.
func IsStatelessCode(code int64) bool {
	return CodeUnsupportedVersion <= code && code <= codeHeaderMismatch
}

// MethodNotFound is also how a server from before server/discover refuses that request.
var MethodNotFound = Error{Code: jsonrpc.CodeMethodNotFound, Message: "Method not found"}

// An Error is the error member of a response.
type Error jsonrpc.Error

// Response returns the response that gives e to the request id. An id that no
// request may have becomes null.
func (e Error) Response(id string) []byte {
	if !jsonrpc.ValidID(id) {
		id = "null"
	}
	return jsonrpc.NewError(id, jsonrpc.Encode(e))
}

// Err returns the error that m holds, which is zero if it holds none.
func (m Message) Err() Error {
	member := gjson.ParseBytes(m.Error.In(m.Raw))
	return Error{Code: member.Get("code").Int(), Message: member.Get("message").Str, Data: json.RawMessage(member.Get("data").Raw)}
}
