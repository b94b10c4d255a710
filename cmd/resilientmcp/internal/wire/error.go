package wire

import "encoding/json"

// JSON-RPC's codes for a message that cannot be served.
const (
	CodeParseError     = -32700
	CodeInvalidRequest = -32600
)

// An Error is the error member of a response.
type Error struct {
	Code    int64           `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Response returns the response that gives e to the request id.
func (e Error) Response(id ID) []byte {
	value, _ := json.Marshal(e) // fails only if Data is not JSON
	return Response(id, "error", value)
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
