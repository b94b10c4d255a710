package bridge

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func mcpHeaders(r *mcptest.Request) http.Header {
	header := http.Header{}
	for name, values := range r.Header {
		if strings.HasPrefix(name, "Mcp-") {
			header[strings.TrimPrefix(name, "Mcp-")] = values
		}
	}
	return header
}

func TestMethodAndNameAreMirrored(t *testing.T) {
	for _, c := range []struct{ method, params, name string }{
		{"tools/call", `"name":"write",`, "write"},
		{"prompts/get", `"name":"caf\u00e9",`, "=?base64?Y2Fmw6k=?="},
		{"resources/read", `"uri":"file:///a b","name":"no",`, "file:///a b"},
		{"events/subscribe", `"name":"deploys",`, "deploys"},
		{"tasks/get", `"taskId":"t1",`, "t1"},
		{"tools/call", `"name":"a\r\nX-Injected: 1",`, "=?base64?YQ0KWC1JbmplY3RlZDogMQ==?="},
		{"tools/call", `"name":" a",`, "=?base64?IGE=?="},
		{"tools/call", `"name":"=?base64?YQ==?=",`, "=?base64?PT9iYXNlNjQ/WVE9PT89?="},
	} {
		run(t, func(r *rig) {
			r.send(modern(1, c.method, c.params))
			assert.Equal(t, http.Header{"Protocol-Version": {"2026-07-28"}, "Method": {c.method}, "Name": {c.name}}, mcpHeaders(r.last(c.method)))
		})
	}
}

func TestStatelessNotificationHasTheVersionOfTheRequests(t *testing.T) {
	run(t, func(r *rig) {
		r.send(modern(1, "tools/list", ""), `{"jsonrpc":"2.0","method":"notifications/x"}`)
		assert.Equal(t, http.Header{"Protocol-Version": {"2026-07-28"}, "Method": {"notifications/x"}}, mcpHeaders(r.last("notifications/x")))
		assert.Empty(t, r.Seen("GET"))
	})
}

func TestArgumentsAreMirroredByTheListsRelayed(t *testing.T) {
	list := func(tools string) mcptest.Fault {
		return mcptest.Respond(200, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"result":{"tools":[`+tools+`]}}`)
	}
	const (
		annotated = `{"name":"sql","inputSchema":{"properties":{
			"region":{"type":"string","x-mcp-header":"Region"}, "a.b":{"type":"string","x-mcp-header":"Dotted"},
			"dry":{"type":"boolean","x-mcp-header":"Dry"}, "empty":{"type":"string","x-mcp-header":"Empty"},
			"absent":{"type":"string","x-mcp-header":"Absent"}, "nothing":{"type":"string","x-mcp-header":"Null"}, "any":true,
			"limits":{"properties":{"rows":{"type":"integer","x-mcp-header":"Rows"}}}}}}`
		call = `"name":"sql","arguments":{"region":"Zürich","a.b":"x","dry":false,"empty":"","nothing":null,"limits":{"rows":4e1}},`
	)
	plain := http.Header{"Protocol-Version": {"2026-07-28"}, "Method": {"tools/call"}, "Name": {"sql"}}
	mirrored := http.Header{
		"Protocol-Version": {"2026-07-28"}, "Method": {"tools/call"}, "Name": {"sql"},
		"Param-Region": {"=?base64?WsO8cmljaA==?="}, "Param-Dotted": {"x"}, "Param-Dry": {"false"}, "Param-Empty": {""}, "Param-Rows": {"40"},
	}
	run(t, func(r *rig) {
		for _, step := range []struct {
			tools string
			want  http.Header
		}{
			{"null", plain},
			{annotated, mirrored},
			{`{"name":"on the next page"}`, mirrored},
			{`{"name":"sql","inputSchema":{}}`, plain},
		} {
			r.Next("tools/list", list(step.tools))
			r.send(modern(1, "tools/list", ""))
			r.send(modern(2, "tools/call", call))
			assert.Equal(t, step.want, mcpHeaders(r.last("tools/call")), step.tools)
		}
	})
}

func TestToolWithAnInvalidAnnotationIsLeftOut(t *testing.T) {
	const text = `{"type":"string","x-mcp-header":"A"}`
	for schema, valid := range map[string]bool{
		`{"properties":{"a":` + text + `}}`:                                              true,
		`{"properties":{"x-mcp-header":{"type":"object","default":{"x-mcp-header":1}}}}`: true,
		text: false,
		`{"properties":{"a":{"type":"string","x-mcp-header":"Bad Name"}}}`:           false,
		`{"properties":{"a":{"type":"string","x-mcp-header":""}}}`:                   false,
		`{"properties":{"a":{"type":"number","x-mcp-header":"A"}}}`:                  false,
		`{"properties":{"a":` + text + `,"b":{"type":"string","x-mcp-header":"a"}}}`: false,
		`{"properties":{"a":{"items":` + text + `}}}`:                                false,
		`{"anyOf":[{"properties":{"a":` + text + `}}]}`:                              false,
		`{"$defs":{"a":` + text + `}}`:                                               false,
	} {
		run(t, func(r *rig) {
			r.Always("tools/list", mcptest.Stream(event(`{"jsonrpc":"2.0","id":$id,"result":{"tools":[{"name":"a","inputSchema":`+schema+`},{"name":"b"}],"nextCursor":"c"}}`)))
			r.send(modern(1, "tools/list", ""))
			result := r.next().Get("result")
			assert.Equal(t, map[bool]string{true: `["a","b"]`, false: `["b"]`}[valid], result.Get("tools.#.name").Raw, schema)
			assert.Equal(t, "c", result.Get("nextCursor").Str)

			r.connect()
			r.send(`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`)
			assert.Len(t, r.next().Get("result.tools").Array(), 2, "the session protocol has no such rule")
		})
	}
}

func TestArgumentsAreMirroredForEachMethodWhoseListDeclaresThem(t *testing.T) {
	const events = `[{"name":"mail","inputSchema":{"properties":{"box":{"type":"string","x-mcp-header":"Box"}}}},
		{"name":"invalid","inputSchema":{"properties":{"box":{"type":"object","x-mcp-header":"Box"}}}}]`
	run(t, func(r *rig) {
		r.Next("events/list", mcptest.Respond(200, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"result":{"events":`+events+`}}`))
		r.send(modern(1, "events/list", ""))
		assert.Equal(t, `["mail"]`, r.next().Get("result.events.#.name").Raw)
		for method, want := range map[string]string{"events/poll": "in", "events/stream": "in", "events/subscribe": "in", "events/unsubscribe": "in", "tools/call": ""} {
			r.send(modern(2, method, `"name":"mail","arguments":{"box":"in"},`))
			r.next()
			assert.Equal(t, want, r.last(method).Header.Get("Mcp-Param-Box"), method)
		}
	})
}
