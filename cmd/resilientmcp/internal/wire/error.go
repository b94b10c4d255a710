package wire

import (
	"encoding/json"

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
func (e Error) Response(id ID) []byte {
	if !id.Valid() {
		id = "null"
	}
	return jsonrpc.NewError(string(id), jsonrpc.Encode(e))
}

// AsError returns the error that m holds, and reports whether it holds one.
func (m Message) AsError() (Error, bool) {
	if !m.Error.IsObject() {
		return Error{}, false
	}
	return Error{
		Code:    m.Error.Get("code").Int(),
		Message: m.Error.Get("message").Str,
		Data:    json.RawMessage(m.Error.Get("data").Raw),
	}, true
}
