// Package wire owns the formats that the bridge and the proxy both relay:
// JSON-RPC messages, which it looks into without changing them, and streams of
// server-sent events.
package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// An ID is the JSON text of a message's id. It is empty if there is none.
type ID string

// Equal reports whether two ids are the same value, however each is escaped.
func (id ID) Equal(other ID) bool { return id.Key() == other.Key() }

// Key returns a string that is the same for equal ids.
func (id ID) Key() string {
	value := gjson.Parse(string(id))
	if value.Type == gjson.String {
		return strconv.Quote(value.Str)
	}
	return string(id)
}

// Valid reports whether a request may have the id: it is a string or a number.
func (id ID) Valid() bool {
	return jsonrpc.ValidID(string(id))
}

// A Message is one JSON value that should be a JSON-RPC message. The members
// that it lacks are zero.
type Message struct {
	Raw    []byte
	ID     ID
	Method string
	Params gjson.Result
	Result gjson.Result
	Error  gjson.Result

	version string
}

// Parse returns the message in data, or the messages of a batch. It fails only
// if data is not JSON. The messages may share data's memory.
func Parse(data []byte) ([]Message, error) {
	if !json.Valid(data) {
		// Valid does not say where the fault is, and Unmarshal does.
		return nil, json.Unmarshal(data, new(json.RawMessage))
	}
	value := gjson.ParseBytes(data)
	if !value.IsArray() {
		return []Message{newMessage(data, value)}, nil
	}
	var batch []Message
	for _, element := range value.Array() {
		batch = append(batch, newMessage([]byte(element.Raw), element))
	}
	return batch, nil
}

// NewMessage returns the one message in raw, which is JSON.
func NewMessage(raw []byte) Message { return newMessage(raw, gjson.ParseBytes(raw)) }

func newMessage(raw []byte, value gjson.Result) Message {
	m := Message{Raw: bytes.TrimSpace(raw)}
	value.ForEach(func(key, member gjson.Result) bool {
		switch key.Str {
		case "jsonrpc":
			m.version = member.Str
		case "id":
			m.ID = ID(member.Raw)
		case "method":
			m.Method = member.Str
		case "params":
			m.Params = member
		case "result":
			m.Result = member
		case "error":
			m.Error = member
		}
		return true
	})
	return m
}

// IsRequest reports whether m awaits a response.
func (m Message) IsRequest() bool { return m.Method != "" && m.ID != "" }

// IsResponse reports whether m answers a request.
func (m Message) IsResponse() bool {
	return m.Method == "" && (m.Result.Exists() || m.Error.Exists())
}

// IsHandshake reports whether m opens a connection, in either era.
func (m Message) IsHandshake() bool {
	return m.Method == mcp.Initialize || m.Method == mcp.Discover
}

// DeclaredVersion returns the version in a stateless message, or "".
func (m Message) DeclaredVersion() string {
	return m.Params.Get(`_meta.io\.modelcontextprotocol/protocolVersion`).Str
}

// IsStateless reports whether m declares a version of the stateless era.
func (m Message) IsStateless() bool { return m.DeclaredVersion() >= mcp.FirstStatelessVersion }

// ContinuesOperation reports whether m is a later round of an operation, whose earlier rounds have run.
func (m Message) ContinuesOperation() bool {
	return m.Params.Get("requestState").Type != gjson.Null || m.Params.Get("inputResponses").Type != gjson.Null
}

// Validate says what keeps m from being a request, a notification or a response.
func (m Message) Validate() error {
	switch {
	case m.Raw[0] != '{':
		return errors.New("a message must be a JSON object")
	case m.version != "2.0":
		return errors.New(`the message lacks "jsonrpc":"2.0"`)
	case m.Method == "" && !m.IsResponse():
		return errors.New("the message has no method, result or error")
	case m.IsRequest() && !m.ID.Valid():
		return errors.New("a request's id must be a string or a number")
	}
	return nil
}
