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

// SubscriptionKey is the member of _meta that names a message's subscription, in the stateless protocol.
const SubscriptionKey = "io.modelcontextprotocol/subscriptionId"

// A Message is a [jsonrpc.Message] with the bytes that it lies in. They are one JSON
// value, which need not be a sound message: see [Message.Validate].
type Message struct {
	jsonrpc.Message
	Raw []byte
}

// Parse returns the message in data, or the messages of a batch. It fails only
// if data is not JSON. The messages may share data's memory.
func Parse(data []byte) ([]Message, error) {
	if !json.Valid(data) {
		// Valid does not say where the fault is, and Unmarshal does.
		return nil, json.Unmarshal(data, new(json.RawMessage))
	}
	data = bytes.TrimSpace(data)
	if data[0] != '[' {
		return []Message{NewMessage(data)}, nil
	}
	var batch []Message
	for _, element := range gjson.ParseBytes(data).Array() {
		batch = append(batch, NewMessage([]byte(element.Raw)))
	}
	return batch, nil
}

// NewMessage returns the one message in raw, which is JSON with no space before it.
func NewMessage(raw []byte) Message {
	if raw[0] != '{' {
		return Message{Raw: raw}
	}
	scanner := jsonrpc.Scanner{Data: raw}
	found, _, _ := scanner.Peek(nil)
	return Message{found[0], raw}
}

// IDKey returns a string that is the same for ids of the same type and value, however each is escaped.
func IDKey(id string) string {
	value := gjson.Parse(id)
	if value.Type == gjson.String {
		return strconv.Quote(value.Str)
	}
	return id
}

// Param returns the parameter at a path of gjson's.
func (m Message) Param(path string) gjson.Result { return gjson.GetBytes(m.Params.In(m.Raw), path) }

// ResultObject returns the result, or nil unless that is an object, as all of MCP's are.
func (m Message) ResultObject() []byte {
	result := m.Result.In(m.Raw)
	if !bytes.HasPrefix(result, []byte("{")) {
		return nil
	}
	return result
}

// IsRequest reports whether m awaits a response, if only under the id null.
func (m Message) IsRequest() bool { return m.Method != "" && m.IDAt.Exists() }

// IsResponse reports whether m answers a request.
func (m Message) IsResponse() bool {
	return m.Method == "" && (m.Result.Exists() || m.Error.Exists())
}

// IsHandshake reports whether m opens a connection, in either protocol.
func (m Message) IsHandshake() bool {
	return m.Method == mcp.Initialize || m.Method == mcp.Discover
}

// DeclaredVersion returns the version in a stateless message, or "".
func (m Message) DeclaredVersion() string {
	return m.Param(`_meta.io\.modelcontextprotocol/protocolVersion`).Str
}

// ClientInfo returns what an initialize or a stateless request says of its client.
func (m Message) ClientInfo() gjson.Result {
	if m.Method == mcp.Initialize {
		return m.Param("clientInfo")
	}
	return m.Param(`_meta.io\.modelcontextprotocol/clientInfo`)
}

// IsStateless reports whether m declares a version of the stateless protocol.
func (m Message) IsStateless() bool { return m.DeclaredVersion() >= mcp.FirstStatelessVersion }

// IsWrite is that of [jsonrpc.Message].
func (m Message) IsWrite() bool { return m.Message.IsWrite(m.Raw) }

// ContinuesOperation is that of [jsonrpc.Message].
func (m Message) ContinuesOperation() bool { return m.Message.ContinuesOperation(m.Raw) }

// Validate says what keeps m from being a request, a notification or a response.
func (m Message) Validate() error {
	switch {
	case m.Raw[0] != '{':
		return errors.New("a message must be a JSON object")
	case !m.IsRPC:
		return errors.New(`the message lacks "jsonrpc":"2.0"`)
	case m.Method == "" && !m.IsResponse():
		return errors.New("the message has no method, result or error")
	case m.IsRequest() && !jsonrpc.ValidID(m.ID):
		return errors.New("a request's id must be a string or a number")
	}
	return nil
}
