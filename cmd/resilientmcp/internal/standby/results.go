package standby

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file builds the messages that are sent in another's name.

// An object is a JSON object whose members keep their bytes.
type object map[string]json.RawMessage

// objectOf returns the members of value, or none if it is no object.
func objectOf(value []byte) object {
	o := object{}
	for key, member := range gjson.ParseBytes(value).Map() {
		o[key] = json.RawMessage(member.Raw)
	}
	return o
}

func (o object) encode() []byte {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(o) // its members are JSON
	return bytes.TrimSpace(encoded.Bytes())
}

// expire keeps a host from caching a result that did not come from the server just now.
func (o object) expire() {
	if o["ttlMs"] != nil {
		o["ttlMs"] = json.RawMessage("0")
	}
}

// ownResult returns an initialize result for a server that has never answered.
func ownResult(version, name string) []byte {
	return fmt.Appendf(nil, `{"protocolVersion":%s,"capabilities":{"tools":{},"prompts":{},"resources":{}},"serverInfo":{"name":%s,"version":"0"}}`,
		jsonrpc.Quote(version), jsonrpc.Quote(cmp.Or(name, "resilientmcp")))
}

// promiseChanges returns a handshake's result with listChanged for each list that it declares.
func promiseChanges(handshake []byte) []byte {
	result := objectOf(handshake)
	capabilities := objectOf(result["capabilities"])
	for _, name := range mcp.Lists {
		if declares(handshake, name) {
			capability := objectOf(capabilities[name])
			capability["listChanged"] = json.RawMessage("true")
			capabilities[name] = capability.encode()
		}
	}
	result["capabilities"] = capabilities.encode()
	result.expire()
	return result.encode()
}

func declares(handshake []byte, capability string) bool {
	return gjson.GetBytes(handshake, "capabilities."+capability).IsObject()
}

// supports reports whether a probe's result offers version, and that is a stateless one.
func supports(result []byte, version string) bool {
	offered := gjson.GetBytes(result, "supportedVersions").Array()
	return version >= mcp.FirstStatelessVersion && slices.ContainsFunc(offered, func(v gjson.Result) bool { return v.Str == version })
}

// newRequest returns a request of our own, in the protocol of the host's request like.
// cursor is that of a list's next page, or nil.
func newRequest(method string, like wire.Message, cursor *string) wire.Message {
	params := object{}
	if cursor != nil {
		params["cursor"] = jsonrpc.Encode(cursor)
	}
	if like.IsStateless() {
		meta := objectOf([]byte(like.Param("_meta").Raw))
		delete(meta, "progressToken")
		params["_meta"] = meta.encode()
	}
	return wire.NewMessage(jsonrpc.NewRequest(jsonrpc.FreshID("0"), method, string(params.encode())))
}

func newNotification(method, params string) wire.Message {
	return wire.NewMessage(jsonrpc.NewRequest("", method, params))
}
