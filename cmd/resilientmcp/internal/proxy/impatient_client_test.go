package proxy

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestOnlyPythonsWriteDoesNotOutwaitARetryAfter(t *testing.T) {
	for name, c := range map[string]struct {
		client, agent string
		windowGiven   bool
		runs          int
	}{
		"by its agent":        {"c", "python-httpx/0.28.1", false, 0},
		"by its name":         {"mcp", "my-agent", false, 0},
		"with --retry-window": {"mcp", "python-httpx/0.28.1", true, 1},
		"another client":      {"c", "node", false, 1},
	} {
		run(t, func(s *setup) { s.config.RetryWindowGiven = c.windowGiven }, func(r *rig) {
			handshake := strings.Replace(initialize, `"name":"c"`, `"name":"`+c.client+`"`, 1)
			r.session = r.post(handshake, "User-Agent", c.agent).header.Get(mcp.HeaderSession)
			r.Next("tools/call", mcptest.ErrorPage(429).With("Retry-After", "6"))
			failure := gjson.Get(r.post(toolCall, "User-Agent", c.agent).body, "error")
			time.Sleep(time.Minute)
			assert.Equal(t, c.runs, r.server.TakeRuns("k"), name)
			assert.Equal(t, c.runs == 0, strings.Contains(failure.Get("message").Str, "it did not run"), name)
			assert.Equal(t, c.runs == 0, strings.Contains(failure.Get("data.advice").Str, "--retry-window"), name)
		})
	}
}

func TestOnlyPythonsFirstListIsBounded(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.connect()
		for _, isAnswered := range []bool{false, true} {
			r.Next("tools/list", mcptest.ErrorPage(429).With("Retry-After", "6"))
			got := r.post(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "User-Agent", "python-httpx/0.28.1")
			assert.Equal(t, isAnswered, gjson.Get(got.body, "result").Exists())
		}
	})
}
