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

// toolHeaders holds the bindings of the tools in the lists that were relayed.
type toolHeaders struct {
	mu     sync.Mutex
	byTool map[string][]binding
}

// learn takes a response to tools/list, which may be one page of several. It returns
// it without the tools whose annotations are invalid, as the specification asks.
func (t *toolHeaders) learn(response wire.Message, logger *slog.Logger) wire.Message {
	tools := gjson.GetBytes(response.Raw, "result.tools")
	listed := tools.Array()
	var valid []string
	for _, tool := range listed {
		name := strings.Clone(tool.Get("name").Str) // or it would keep the whole list in memory
		bindings, err := findBindings(tool.Get("inputSchema"))
		if err != nil {
			logger.Warn("resilientmcp: left out a tool whose x-mcp-header is invalid", "tool", name, "error", err)
			t.set(name, nil)
			continue
		}
		t.set(name, bindings)
		valid = append(valid, tool.Raw)
	}
	if len(valid) == len(listed) {
		return response
	}
	return wire.NewMessage(jsonrpc.Replace(response.Raw, tools, "["+strings.Join(valid, ",")+"]"))
}

func (t *toolHeaders) set(tool string, bindings []binding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(bindings) == 0 {
		delete(t.byTool, tool)
		return
	}
	if t.byTool == nil {
		t.byTool = map[string][]binding{}
	}
	t.byTool[tool] = bindings
}

// mirrorArguments sets the Mcp-Param headers of a tool call.
func (t *toolHeaders) mirrorArguments(header http.Header, m wire.Message) {
	if m.Method != mcp.CallTool {
		return
	}
	t.mu.Lock()
	bindings := t.byTool[m.Param("name").Str]
	t.mu.Unlock()
	for _, b := range bindings {
		value := m.Param("arguments")
		for _, property := range b.path {
			value = value.Map()[property]
		}
		mirror(header, b.header, value)
	}
}
