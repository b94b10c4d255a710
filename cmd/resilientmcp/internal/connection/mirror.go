package connection

import (
	"encoding/base64"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// From 2026-07-28 on, headers mirror parts of a request for the gateways' sake,
// and a server refuses one whose headers and body differ.

const (
	encodedPrefix = "=?base64?"
	encodedSuffix = "?="
)

// namedBy has the parameter that Mcp-Name mirrors, for each method that has one.
var namedBy = map[string]string{
	mcp.CallTool:     "name",
	"prompts/get":    "name",
	"resources/read": "uri",
	"tasks/get":      "taskId",
	"tasks/update":   "taskId",
	"tasks/cancel":   "taskId",

	"events/poll":        "name",
	"events/stream":      "name",
	"events/subscribe":   "name",
	"events/unsubscribe": "name",
}

// mirrorMessage sets Mcp-Method and Mcp-Name.
func mirrorMessage(header http.Header, m wire.Message) {
	if m.Method == "" {
		return
	}
	header.Set("Mcp-Method", m.Method)
	parameter, named := namedBy[m.Method]
	if named {
		mirror(header, "Mcp-Name", m.Param(parameter))
	}
}

// mirror sets the header name to value, if that is a string, a number or a boolean.
func mirror(header http.Header, name string, value gjson.Result) {
	switch {
	case value.Type == gjson.String:
		header.Set(name, encodeText(value.Str))
	case value.Type == gjson.Number && value.Num == math.Trunc(value.Num) && math.Abs(value.Num) < 1<<53:
		header.Set(name, strconv.FormatInt(int64(value.Num), 10)) // 4.0 and 4e0 are the integer 4
	case value.Type == gjson.Number, value.IsBool():
		header.Set(name, value.Raw)
	}
}

// encodeText wraps in Base64 what a header cannot carry, or what looks so wrapped.
func encodeText(text string) string {
	unsafe := strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	padded := strings.TrimSpace(text) != text
	lookalike := strings.HasPrefix(text, encodedPrefix) && strings.HasSuffix(text, encodedSuffix)
	if unsafe || padded || lookalike {
		return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
	}
	return text
}

// paramHeaders holds the bindings of the items in the lists that were relayed. A list such as
// tools/list or events/list declares them for each method of its family, such as events/poll.
type paramHeaders struct {
	mu     sync.Mutex
	byItem map[item][]binding
}

type item struct{ family, name string }

func familyOf(method string) string {
	family, _, _ := strings.Cut(method, "/")
	return family
}

// isListRequest reports whether m asks for a stateless list, whose items may declare headers.
func isListRequest(m wire.Message) bool {
	return m.Method == familyOf(m.Method)+"/list" && m.IsStateless()
}

// learn takes the response to a list's method, which may be one page of several. It returns
// it without the items whose annotations are invalid, as the specification asks.
func (p *paramHeaders) learn(method string, response wire.Message, logger *slog.Logger) wire.Message {
	family := familyOf(method)
	list := gjson.GetBytes(response.Raw, "result."+gjson.Escape(family))
	listed := list.Array()
	var valid []string
	for _, definition := range listed {
		name := strings.Clone(definition.Get("name").Str) // or it would keep the whole list in memory
		bindings, err := findBindings(definition.Get("inputSchema"))
		if err != nil {
			logger.Warn("resilientmcp: left out an item whose x-mcp-header is invalid", "method", method, "name", name, "error", err)
			p.set(item{family, name}, nil)
			continue
		}
		p.set(item{family, name}, bindings)
		valid = append(valid, definition.Raw)
	}
	if len(valid) == len(listed) {
		return response
	}
	return wire.NewMessage(jsonrpc.Replace(response.Raw, list, "["+strings.Join(valid, ",")+"]"))
}

func (p *paramHeaders) set(key item, bindings []binding) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(bindings) == 0 {
		delete(p.byItem, key)
		return
	}
	if p.byItem == nil {
		p.byItem = map[item][]binding{}
	}
	p.byItem[key] = bindings
}

// mirrorArguments sets the Mcp-Param headers of a request that names an item.
func (p *paramHeaders) mirrorArguments(header http.Header, m wire.Message) {
	p.mu.Lock()
	bindings := p.byItem[item{familyOf(m.Method), m.Param("name").Str}]
	p.mu.Unlock()
	for _, b := range bindings {
		value := m.Param("arguments")
		for _, property := range b.path {
			value = value.Map()[property]
		}
		mirror(header, b.header, value)
	}
}
