// Package jsonrpc reads and builds JSON-RPC messages. It owns the one JSON scanner,
// and the rules by which ids are compared. It knows nothing of HTTP, of sessions,
// or of what a message is for.
package jsonrpc

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"
)

// The error codes of JSON-RPC that the transport tells apart.
const (
	CodeMethodNotFound = -32601
	CodeInvalidParams  = -32602
)

// A Span is a range of bytes in a body. The zero Span is a missing value.
type Span struct{ Start, End int }

// In returns the span's bytes.
func (s Span) In(body []byte) []byte { return body[s.Start:s.End] }

// Exists reports whether there is a value.
func (s Span) Exists() bool { return s.End > 0 }

// A Message is the top level of a JSON object, read as JSON-RPC. As in
// encoding/json, the last of duplicate keys counts.
type Message struct {
	Span
	ID     string // ID is as it came, with any quotes. It is empty if missing or null.
	Method string // Method is empty unless it is a string.

	IDAt, MethodAt, Params, Result Span
	Error                          Span // A null error counts as none.

	IsRPC      bool // IsRPC is true if it has "jsonrpc":"2.0".
	HasMethod  bool // HasMethod is true if it has a method that is not null.
	HasForeign bool // HasForeign is true if it has a key that JSON-RPC does not define.
}

// IsRequest reports whether m expects a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != "" }

// WithID returns a copy of m, which lies in body, under another id.
func (m *Message) WithID(body []byte, id string) []byte {
	return slices.Concat(body[m.Start:m.IDAt.Start], []byte(id), body[m.IDAt.End:m.End])
}

// An Error is the error member of a response.
type Error struct {
	Code    int64           `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// ParseError returns nil unless clients can decode raw as an error member.
func ParseError(raw []byte) *Error {
	var e Error
	if json.Unmarshal(raw, &e) != nil {
		return nil
	}
	return &e
}

// Encode returns the JSON of a value that cannot fail to have one.
func Encode(value any) []byte {
	b, _ := json.Marshal(value)
	return b
}

// Quote returns text as a JSON string.
func Quote(text string) string { return string(Encode(text)) }

// NewResult returns a response with a result. The id and the result are JSON.
func NewResult(id string, result []byte) []byte { return newResponse(id, "result", result) }

// NewError returns a response with an error member. An empty id is left out.
func NewError(id string, member []byte) []byte { return newResponse(id, "error", member) }

func newResponse(id, key string, value []byte) []byte {
	if id != "" {
		id = `"id":` + id + `,`
	}
	return slices.Concat([]byte(`{"jsonrpc":"2.0",`+id+`"`+key+`":`), value, []byte("}"))
}

// NewRequest returns a request, or with no id a notification. The id and params are JSON.
func NewRequest(id, method, params string) []byte {
	b := []byte(`{"jsonrpc":"2.0"`)
	if id != "" {
		b = append(b, `,"id":`+id...)
	}
	b = append(b, `,"method":`+Quote(method)...)
	if params != "" {
		b = append(b, `,"params":`+params...)
	}
	return append(b, '}')
}

// Join returns the body for one message, or for a batch of them.
func Join(msgs [][]byte, batch bool) []byte {
	if !batch {
		return msgs[0]
	}
	return slices.Concat([]byte("["), bytes.Join(msgs, []byte(",")), []byte("]"))
}

// Replace returns a copy of doc that has value, which is JSON, in place of old,
// which gjson found in it.
func Replace(doc []byte, old gjson.Result, value string) []byte {
	if old.Index == 0 {
		return doc
	}
	return slices.Concat(doc[:old.Index], []byte(value), doc[old.Index+len(old.Raw):])
}
