package bridge

import (
	"strings"
	"testing"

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
