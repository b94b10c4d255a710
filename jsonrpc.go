package resilientmcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

const (
	codeMethodNotFound   = -32601
	codeInvalidParams    = -32602
	codeResourceNotFound = -32002
)

// These errors name what a server sent in place of JSON-RPC.
var (
	errTooDeep = fmt.Errorf("JSON nested past the limit of %d levels", maxDepth)
	errBadJSON = errors.New("cut or invalid JSON")
	errNotRPC  = errors.New("JSON that is not JSON-RPC")
)

// parseMessages appends the messages in data to msgs. With an error, msgs ends
// in whatever could be made out.
func parseMessages(data []byte, msgs []message) (_ []message, batch bool, err error) {
	if m, ok := usualResult(data); ok {
		return append(msgs, m), false, nil
	}
	p := peeker{buf: data}
	msgs, batch, ok := p.messages(msgs)
	switch {
	case p.depth > maxDepth:
		err = errTooDeep
	case !ok && json.Valid(data):
		err = errNotRPC
	case !ok || !gjson.ValidBytes(data): // gjson recurses, so it must follow a whole peek
		err = errBadJSON
	}
	return msgs, batch, err
}

// An rpcError is the error member of a JSON-RPC response.
type rpcError struct {
	Code    int64           `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// parseRPCError returns nil unless clients can decode raw as an error member.
func parseRPCError(raw []byte) *rpcError {
	var e rpcError
	if json.Unmarshal(raw, &e) != nil || !gjson.GetBytes(raw, "code").Exists() {
		return nil
	}
	return &e
}

// encode returns the JSON of a value that cannot fail to have one.
func encode[T string | *rpcError | failureData | map[string]string](v T) []byte {
	b, _ := json.Marshal(v)
	return b
}

// newResponse returns a response whose member, "result" or "error", has the
// given JSON value. An empty id is left out.
func newResponse(id, member string, value []byte) []byte {
	if id != "" {
		id = `"id":` + id + `,`
	}
	return slices.Concat([]byte(`{"jsonrpc":"2.0",`+id+`"`+member+`":`), value, []byte("}"))
}

// newMessage returns a request, or with no id a notification. The id and params are JSON.
func newMessage(id, method, params string) []byte {
	b := []byte(`{"jsonrpc":"2.0"`)
	if id != "" {
		b = append(b, `,"id":`+id...)
	}
	b = append(append(b, `,"method":`...), encode(method)...)
	if params != "" {
		b = append(b, `,"params":`+params...)
	}
	return append(b, '}')
}

// joinMessages returns the body for one message, or for a batch of them.
func joinMessages(msgs [][]byte, batch bool) []byte {
	if !batch {
		return msgs[0]
	}
	return slices.Concat([]byte("["), bytes.Join(msgs, []byte(",")), []byte("]"))
}

// withID returns a copy of m, which lies in body, under another id.
func (m *message) withID(body []byte, id string) []byte {
	return slices.Concat(body[m.start:m.idAt.start], []byte(id), body[m.idAt.end:m.end])
}

// withValue returns a copy of doc that has value, which is JSON, in place of
// old, which gjson found in it.
func withValue(doc []byte, old gjson.Result, value string) []byte {
	if old.Index == 0 {
		return doc
	}
	return slices.Concat(doc[:old.Index], []byte(value), doc[old.Index+len(old.Raw):])
}

// validID reports whether a raw id is a string or a number.
func validID(id string) bool {
	return id != "" && (id[0] == '"' || id[0] == '-' || '0' <= id[0] && id[0] <= '9')
}

// sameID reports whether two raw ids differ at most in spelling or in type, as
// 1, 1.0 and "1" do.
func sameID(a, b string) bool {
	if !validID(a) || !validID(b) {
		return false
	}
	textA, textB := idText(a), idText(b)
	if textA == textB || a[0] == '"' && b[0] == '"' {
		return textA == textB
	}
	x, errA := strconv.ParseFloat(textA, 64)
	y, errB := strconv.ParseFloat(textB, 64)
	return errA == nil && errB == nil && x == y && math.Abs(x) < 1<<53
}

func idText(id string) string {
	if id[0] == '"' {
		return string(unquote([]byte(id)))
	}
	return id
}
