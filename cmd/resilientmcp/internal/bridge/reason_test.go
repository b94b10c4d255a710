package bridge

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestRefusalNamesItsReason(t *testing.T) {
	for says, fault := range map[string]mcptest.Fault{
		`"not enabled"`:           mcptest.Respond(403, mcptest.JSON, `{"error":"access_denied","error_description":"not enabled"}`),
		`"bad key [redacted]"`:    mcptest.Respond(400, mcptest.JSON, `{"error":{"message":"bad key `+mcptest.Secret+`"}}`),
		`"plan too small"`:        mcptest.Respond(403, "application/problem+json", `{"title":"Forbidden","detail":"plan\ntoo small"}`),
		`"Forbidden by a rule"`:   mcptest.Respond(403, mcptest.JSON, `{"message":"Forbidden by a rule","trace":"`+strings.Repeat("x", 5000)+`"}`),
		`"needs the admin scope"`: mcptest.ErrorPage(403).With("WWW-Authenticate", `Bearer error="insufficient_scope", error_description="needs the admin scope"`),
		`"the key has expired"`:   mcptest.Respond(401, mcptest.JSON, `{"message":"the key has expired"}`),
		`"it was revoked"`:        mcptest.RPCError(401, "null", -32001, "it was revoked").With("WWW-Authenticate", "Bearer"),
		"client certificate":      mcptest.Respond(400, "text/html", "<title>400 No required SSL certificate was sent</title>"),
		"HTTPS_PROXY":             mcptest.ErrorPage(407),
	} {
		for _, request := range []string{initialize, toolCall(1)} {
			run(t, func(r *rig) {
				if request != initialize {
					r.connect()
				}
				r.Always(gjson.Get(request, "method").Str, fault)
				r.send(request)
				assert.Contains(t, r.next().Get("error.message").Str, says)
			})
		}
	}
}

func TestPageIsNeverQuoted(t *testing.T) {
	run(t, func(r *rig) {
		r.Always("initialize", mcptest.Respond(403, "text/html", `<script>{"message":"from a page"}</script>`))
		r.send(initialize)
		assert.Equal(t, "initialize failed: the server answered HTTP 403 Forbidden", r.next().Get("error.message").Str)
	})
}

func TestServersOwnErrorIsRedactedUnderAnyStatus(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.Next("tools/call", mcptest.RPCError(200, "$id", -32001, "bad key "+mcptest.Secret))
		r.send(toolCall(1))
		assert.JSONEq(t, `{"code":-32001,"message":"bad key [redacted]"}`, r.next().Get("error").Raw)
	})
}

func TestUnsupportedVersionNamesItsFlag(t *testing.T) {
	for _, fault := range []mcptest.Fault{
		mcptest.Respond(400, "text/plain", "Bad Request: Unsupported protocol version (supported versions: 2025-03-26)"),
		mcptest.RPCError(400, "null", -32000, "Bad Request: unsupported Protocol Version"),
	} {
		run(t, func(r *rig) {
			r.Next("initialize", fault)
			r.send(initialize)
			assert.Contains(t, r.next().Get("error.message").Str, "--protocol-version")

			r.connect()
			r.logs.take()
			r.Next("tools/call", fault)
			r.send(toolCall(1))
			assert.NotContains(t, r.next().Get("error.message").Str, "--protocol-version", "a model reads this one")
			assert.Contains(t, strings.Join(r.logs.take(), ""), "--protocol-version")
		})
	}
}

func TestResultPastTheLimitOverHTTPSSENamesTheLimit(t *testing.T) {
	for _, request := range []string{toolCall(1), listTools} {
		for _, size := range []int{testLimit + 1, 2 * testLimit} {
			run(t, func(r *rig) {
				text := strings.Repeat("x", size)
				server := sdk.NewServer(&sdk.Implementation{Name: "sdk", Version: "1"}, nil)
				server.AddTool(&sdk.Tool{Name: "write", Description: text, InputSchema: json.RawMessage(`{"type":"object"}`)},
					func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
						return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}, nil
					})
				r.SetBackend(sdk.NewSSEHandler(func(*http.Request) *sdk.Server { return server }, nil))
				r.connect()
				r.send(request)
				response := r.next()
				for !response.Get("id").Exists() { // a recovery says that the lists may have changed
					response = r.next()
				}
				assert.Contains(t, response.Get("error.message").Str, "size limit of 200000 bytes")
				assert.Equal(t, 1, r.timesSent(request))
			})
		}
	}
}
