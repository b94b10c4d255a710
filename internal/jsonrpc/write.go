package jsonrpc

import (
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/tidwall/gjson"
)

// This file holds the one test for a write, which the library and the command share.

// IsWrite reports whether sending m twice might do harm. m lies in body. A response is no
// write, for a server takes the answer to one of its questions once.
func (m *Message) IsWrite(body []byte) bool {
	return m.HasMethod && !mcp.IsRead(m.Method) || m.IsAlwaysWrite(body)
}

// IsAlwaysWrite reports whether m is a write whatever its method, and whatever is said of its tool.
func (m *Message) IsAlwaysWrite(body []byte) bool {
	return m.ContinuesOperation(body) || IsAmbiguous(m.In(body))
}

// ContinuesOperation reports whether m is a later round of an operation, whose earlier rounds have run.
func (m *Message) ContinuesOperation(body []byte) bool {
	params := member(gjson.ParseBytes(m.In(body)), "params")
	return member(params, "inputResponses").Type != gjson.Null || member(params, "requestState").Type != gjson.Null
}

// IsAmbiguous reports whether two parsers could read a request differently. That
// is so if it or its params have a key twice, in any letter case.
func IsAmbiguous(request []byte) bool {
	top := gjson.ParseBytes(request)
	return repeatsKey(top) || repeatsKey(member(top, "params"))
}

func repeatsKey(object gjson.Result) bool {
	if !object.IsObject() {
		return false
	}
	seen := map[string]bool{}
	for key := range object.ForEach {
		folded := strings.ToLower(strings.ToUpper(key.Str))
		if seen[folded] {
			return true
		}
		seen[folded] = true
	}
	return false
}

// member returns the first member of object that has the name, in any letter case.
func member(object gjson.Result, name string) gjson.Result {
	for key, value := range object.ForEach {
		if strings.EqualFold(key.Str, name) {
			return value
		}
	}
	return gjson.Result{}
}
