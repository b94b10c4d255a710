package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

func lists(result string) mcptest.Fault {
	return asJSON(`{"jsonrpc":"2.0","id":$id,"result":` + result + `}`)
}

func TestAHintedCallIsJudgedByTheServerThatComesBack(t *testing.T) {
	const hinted = `{"tools":[{"name":"read","annotations":{"readOnlyHint":true}}]}`
	paged := func(w http.ResponseWriter, req *mcptest.Request) {
		if gjson.Get(req.Body, "params.cursor").Exists() {
			lists(hinted)(w, req)
		} else {
			lists(`{"tools":[],"nextCursor":""}`)(w, req)
		}
	}
	clients := map[string]func(*rig) *client{
		"a recovery": (*rig).connect,
		"a subscription's gap": func(r *rig) *client {
			c := r.discovered()
			r.Next("subscriptions/listen", acknowledge(toolsFilter).Then(hang))
			r.subscribeTo(toolsFilter)
			return c
		},
	}
	for kind, connect := range clients {
		for name, tc := range map[string]struct {
			list   mcptest.Fault
			resent bool
		}{
			"the hint stays":             {lists(hinted), true},
			"it is on a later page":      {paged, true},
			"the last page names itself": {lists(`{"nextCursor":"a",` + hinted[1:]), true},
			"it is gone":                 {lists(`{"tools":[{"name":"read"}]}`), false},
			"the tool is gone":           {lists(`{"tools":[]}`), false},
			"the listing fails":          {page(500), false},
		} {
			subtest(t, kind+"/"+name, func(t *testing.T, r *rig) {
				c := connect(r)
				c.list().succeeded()
				r.Always(mcptest.Any, page(502))
				r.restart()
				time.AfterFunc(3*time.Second, func() {
					r.Mend()
					r.Always("tools/list", when(func(req *mcptest.Request) bool { return req.Session() == "" || req.Session() != c.session() }, tc.list))
					r.Always("subscriptions/listen", acknowledge(toolsFilter).Then(hang))
				})

				got := c.tool("read", "k")
				if tc.resent {
					got.succeeded()
					assert.Equal(t, 1, r.takeRuns("k"))
				} else {
					got.mayHaveRun()
					assert.Zero(t, r.takeRuns("k"))
				}
			}, resilientmcp.WithTrustedToolHints(), resilientmcp.WithStatelessTools())
		}
	}
	subtest(t, "though another request has had the session recovered", func(t *testing.T, r *rig) {
		c := r.connect()
		c.list().succeeded()
		r.Next("tools/call", page(503).With("Retry-After", "5").Late())
		call := start(func() reply { return c.tool("read", "k") })
		r.Always("tools/list", when(func(req *mcptest.Request) bool { return req.Session() != c.session() }, lists(`{"tools":[]}`)))
		c.loseUnnoticed()
		call().mayHaveRun()
		assert.Equal(t, 1, r.takeRuns("k"))
	}, resilientmcp.WithTrustedToolHints(), resilientmcp.WithStatelessTools())
}

func TestStaleHintsDoNotStopARecovery(t *testing.T) {
	for name, opt := range map[string]resilientmcp.Option{"control": {}, "hints": resilientmcp.WithTrustedToolHints()} {
		subtest(t, name, func(_ *testing.T, r *rig) {
			c := r.connect()
			c.list().succeeded()
			r.forget()
			r.Next("notifications/initialized", page(404))
			c.tool("read", "k").succeeded()
		}, opt, resilientmcp.WithRepeatableTools("read"), resilientmcp.WithStatelessTools())
	}
}

func TestAListingThatHangsFailsTheHintedCall(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.list().succeeded()
		r.forget()
		r.Always("tools/list", when(func(q *mcptest.Request) bool { return q.Session() != c.session() }, hang))
		got := c.within(time.Hour).tool("read", "k")
		got.mayHaveRun()
		assert.Less(t, got.took, time.Minute)
	}, resilientmcp.WithTrustedToolHints(), resilientmcp.WithStatelessTools())
}

func TestALateListFromTheOldServerRevivesNoHint(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.list().succeeded()
		r.Next("tools/list", after(time.Second, lists(`{"tools":[{"name":"read","annotations":{"readOnlyHint":true}}]}`)))
		late := start(c.list)
		r.Always("tools/list", when(func(q *mcptest.Request) bool { return q.Session() != c.session() }, lists(`{"tools":[{"name":"read"}]}`)))
		c.loseUnnoticed()
		late().succeeded()
		r.Next("tools/call", page(502).Late())
		c.tool("read", "k")
		assert.Equal(t, 1, r.takeRuns("k"))
	}, resilientmcp.WithTrustedToolHints(), resilientmcp.WithStatelessTools())
}

func TestAToolThatHasLostItsHintIsGuarded(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.list().succeeded()
		r.Next("tools/call", page(503).With("Retry-After", "5").Late())
		call := start(func() reply { return c.tool("read", "k") })
		r.Always("tools/list", when(func(q *mcptest.Request) bool { return q.Session() != c.session() }, lists(`{"tools":[{"name":"read"}]}`)))
		c.loseUnnoticed()
		call().mayHaveRun()
		c.tool("read", "k")
		assert.Equal(t, 1, r.takeRuns("k"))
	}, resilientmcp.WithTrustedToolHints(), resilientmcp.WithStatelessTools(), resilientmcp.WithRepeatGuard(time.Minute))
}
