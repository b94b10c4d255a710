package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPurgeDoesNotRunOnProduction(t *testing.T) {
	for name, lose := range map[string]func(*client){
		"found by the purge":  func(c *client) { c.forget() },
		"found by a read":     (*client).loseUnnoticed,
		"found by a look":     func(c *client) { c.forget(); elapse(time.Minute) },
		"found by the stream": func(c *client) { c.listen(); c.restart(); elapse(time.Minute) },
		"found twice":         func(c *client) { c.loseUnnoticed(); c.loseUnnoticed() },
		"worded with a 200":   func(c *client) { c.server.SetRefusal(rpcError(200, "$id", -32000, "No such session")); c.forget() },
		"worded with a page":  func(c *client) { c.server.SetRefusal(page(404)); c.forget() },
	} {
		for trust, opts := range map[string][]resilientmcp.Option{
			"default": nil, "trusted": {resilientmcp.WithTrustedGateways()}, "repeatable": {resilientmcp.WithRepeatableTools("purge")},
		} {
			subtest(t, name+"/"+trust, func(t *testing.T, r *rig) {
				c := r.connect().withState()
				lose(c)
				tracked, outcome := c.tracked()
				assert.Regexp(t, "lost the session.*earlier.*redo", tracked.tool("purge", "p").lostState().Get("message").Str)
				require.ErrorIs(t, outcome().Err, resilientmcp.ErrStateLost)
				assert.False(t, outcome().SafeToRetry())
				assert.Zero(t, r.takeRuns("p"))

				assert.Equal(t, "staging", c.withState().tool("purge", "p").response().Get("result.state").Str)
			}, opts...)
		}
	}
}

func TestWhenALossIsALossOfState(t *testing.T) {
	writeMeets := func(faults ...mcptest.Fault) func(*client) {
		return func(c *client) { c.Next("tools/call", faults...); c.within(time.Second).write() }
	}
	for history, tc := range map[string]struct {
		before     func(*client)
		mayHaveRun bool
	}{
		"no tool":                 {func(c *client) { c.list() }, false},
		"a tool ran":              {writeMeets(pass), true},
		"a tool failed":           {writeMeets(rpcError(200, "$id", -32603, "oops")), true},
		"a tool may have run":     {writeMeets(page(504)), true},
		"a tool's caller left":    {writeMeets(hang), true},
		"a tool was turned away":  {writeMeets(page(429).With("Retry-After", "3600")), false},
		"a tool needed a login":   {writeMeets(loginChallenge), false},
		"a repeatable tool ran":   {func(c *client) { c.in(resilientmcp.Repeatable(c.ctx)).write() }, true},
		"a tool ran in another":   {func(c *client) { c.rig.connect().write() }, false},
		"a tool ran, another not": {func(c *client) { c.write(); writeMeets(loginChallenge)(c) }, true},
		"a tool ran in a batch": {func(c *client) {
			c.post("[" + request("8", "ping", "{}") + "," + request("9", "tools/call", `{"name":"a"}`) + "]")
		}, true},
	} {
		for policy, p := range map[string]struct {
			opts  []resilientmcp.Option
			fails bool
		}{
			"default":   {nil, tc.mayHaveRun},
			"stateless": {[]resilientmcp.Option{resilientmcp.WithStatelessTools()}, false},
			"stateful":  {[]resilientmcp.Option{resilientmcp.WithStatefulTools()}, true},
		} {
			subtest(t, history+"/"+policy, func(t *testing.T, r *rig) {
				c := r.connect()
				tc.before(c)
				c.loseUnnoticed()
				if p.fails {
					got := c.tool("purge", "p")
					got.lostState()
					got.didNotRun()
				}
				c.tool("purge", "p").succeeded()
				assert.Equal(t, 1, r.takeRuns("p"))
			}, p.opts...)
		}
	}
}

func TestCallsThatAreIssuedTogetherFailTogether(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().withState()
		c.loseUnnoticed()
		first := start(c.write)
		elapse(249 * time.Millisecond)
		assert.Zero(t, c.list().succeeded().took)
		c.write().lostState()
		got := first()
		got.lostState()
		assert.Equal(t, 250*time.Millisecond, got.took)
		assert.Zero(t, r.takeRuns("k"))
		assert.Zero(t, c.write().succeeded().took)
	})
}

func TestACallThatBeganBeforeTheNewsFailsAfterIt(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().withState()
		r.Next("tools/call", page(429).With("Retry-After", "5"))
		waiting := start(c.write)
		c.loseUnnoticed()
		c.tool("purge", "p").lostState()
		c.tool("use", "production").succeeded()
		waiting().lostState()
		assert.Zero(t, r.takeRuns("k"))
	})
}

func TestAFailureWhoseCallerHasLeftTellsNobody(t *testing.T) {
	for name, leave := range map[string]func(*client){
		"at a deadline": func(c *client) { c.within(100 * time.Millisecond).write() },
		"by a cancellation": func(c *client) {
			got := start(func() reply { return c.post(request("77", "tools/call", `{"name":"write"}`)) })
			c.notify("notifications/cancelled", `{"requestId":77}`)
			got()
		},
	} {
		for when, lose := range map[string]func(*client){"unsent": (*client).loseUnnoticed, "sent": func(c *client) { c.forget() }} {
			subtest(t, name+"/"+when, func(_ *testing.T, r *rig) {
				c := r.connect().withState()
				lose(c)
				leave(c)
				elapse(time.Second)
				c.write().lostState()
				c.write().succeeded()
			})
		}
	}
	subtest(t, "by a cancellation before the refusal", func(_ *testing.T, r *rig) {
		c := r.connect().withState()
		r.forget()
		r.Next("tools/call", after(time.Second, pass))
		got := start(func() reply { return c.post(request("77", "tools/call", `{"name":"write"}`)) })
		c.notify("notifications/cancelled", `{"requestId":77}`)
		got()
		c.write().lostState()
	})
}

func TestAFailureThatDoesNotNameTheLossTellsNobody(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"502": page(502), "a reset": drop, "a cut reply": cutAfterID} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect().withState()
			r.forget()
			r.Next("tools/call", fault)
			if !c.write().failed().Get("data.stateLost").Bool() {
				c.write().lostState()
			}
			assert.Zero(t, r.takeRuns("k"))
			c.write().succeeded()
		})
	}
}

func TestARepeatableToolAndALoss(t *testing.T) {
	subtest(t, "its own known refusal leaves no state", func(t *testing.T, r *rig) {
		c := r.connect()
		r.forget()
		assert.Equal(t, 5, successes(together(5, c.write)))
	}, resilientmcp.WithRepeatableTools("write"))

	subtest(t, "an earlier attempt may have left some", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", func(w http.ResponseWriter, req *mcptest.Request) { page(504).Late()(w, req); r.forget() })
		c.write().lostState()
		assert.Equal(t, 1, r.takeRuns("k"))
	}, resilientmcp.WithRepeatableTools("write"))
}

func TestOnlyALossOfNewStateIsToldAgain(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		c := r.connect().withState()
		c.loseUnnoticed()
		c.write().lostState()
		c.loseUnnoticed()
		c.write().succeeded()
		c.loseUnnoticed()
		c.write().lostState()
	})
}

func TestStateIsGuardedHoweverACallTravels(t *testing.T) {
	padding := strings.Repeat("x", 1<<20)
	for name, call := range map[string]func(c *client, tool, key string) reply{
		"large": func(c *client, tool, key string) reply {
			return c.call("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"key":%q,"pad":%q}}`, tool, key, padding))
		},
		"large, its method last": func(c *client, tool, key string) reply {
			return c.post(fmt.Sprintf(`{"params":{"arguments":{"pad":%q,"key":%q},"name":%q},"id":9,"jsonrpc":"2.0","method":"tools/call"}`, padding, key, tool))
		},
		"signed": func(c *client, tool, key string) reply {
			return c.with("Content-Digest", "sha-256=:AAAA:").tool(tool, key)
		},
		"without GetBody": func(c *client, tool, key string) reply {
			req := c.request(http.MethodPost, request("9", "tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"key":%q}}`, tool, key)))
			req.GetBody = nil
			return c.do(req)
		},
	} {
		for _, limit := range []int{0, 64 << 10} {
			subtest(t, fmt.Sprint(name, "/limit=", limit), func(t *testing.T, r *rig) {
				c := r.connect()
				call(c, "use", "staging").succeeded()
				c.loseUnnoticed()
				call(c, "purge", "p").lostState()
				assert.Zero(t, r.takeRuns("p"))
			}, resilientmcp.WithMaxMessageSize(limit))
		}
	}
	subtest(t, "redirected", func(_ *testing.T, r *rig) {
		r.redirect()
		c := r.connect().withState()
		c.loseUnnoticed()
		c.write().lostState()
		c.write().succeeded()
	})
}

func TestCallsFailTogetherAfterALateAnswerOfTheLostSession(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().withState()
		r.Next("tools/call", after(time.Second, asJSON(`{"jsonrpc":"2.0","id":$id,"result":{}}`)))
		slow := start(func() reply { return c.tool("use", "staging") })
		c.loseUnnoticed()
		c.write().lostState()
		slow().succeeded()

		var purges []func() reply
		for range 3 {
			purges = append(purges, start(c.write))
			elapse(time.Millisecond)
		}
		for _, purge := range purges {
			purge().lostState()
		}
		assert.Zero(t, r.takeRuns("k"))
		c.write().succeeded()
	})
}

func TestTheNewsOfLostStateSaysWhatToDo(t *testing.T) {
	const (
		news    = "tools/call failed: the server has lost the session, and whatever earlier calls set up in it"
		unsent  = ", so redo that, and then call again; it did not run."
		doubted = "; this call did not run, but check whether the earlier one that failed took effect before you repeat it."
		sent    = ", so redo that; it may have run."
	)
	for name, tc := range map[string]struct {
		before func(*client)
		want   string
	}{
		"unsent":              {(*client).loseUnnoticed, unsent},
		"after a write's 502": {func(c *client) { c.afterA502().loseUnnoticed() }, doubted},
		"after a caller left": {func(c *client) { c.Next("tools/call", hang); c.within(time.Second).write(); c.loseUnnoticed() }, doubted},
		"after a write's 429": {func(c *client) {
			c.Next("tools/call", page(429).With("Retry-After", "99"))
			c.write()
			c.loseUnnoticed()
		}, unsent},
		"after an older doubt":    {func(c *client) { c.afterA502().loseUnnoticed(); c.write(); c.withState().loseUnnoticed() }, unsent},
		"sent":                    {func(c *client) { c.forget() }, sent},
		"sent, with an own error": {func(c *client) { c.server.SetRefusal(mcptest.TypeScriptRefusal); c.forget() }, sent},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect().withState()
			tc.before(c)
			assert.Equal(t, news+tc.want, c.write().lostState().Get("message").Str)
		})
	}
	subtest(t, "a repeatable tool that was sent before it was held", func(t *testing.T, r *rig) {
		c := r.connect().withState()
		r.Next("tools/call", page(502))
		r.forget()
		message := c.write().lostState().Get("message").Str
		assert.Contains(t, message, sent)
		assert.NotContains(t, message, "call again")
	}, resilientmcp.WithRepeatableTools("write"))
}

func TestAFailedRecoveryThatReopensTheSameIDStillLosesState(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"a router's 404": page(404), "an expired token": loginChallenge} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect().withState()
			r.renumber()
			r.Next("notifications/initialized", fault)
			c.within(100 * time.Millisecond).read()
			elapse(time.Second)

			assert.False(t, c.tool("purge", "p").ok())
			assert.Zero(t, r.takeRuns("p"))
		})
	}
}

func TestACallerWithShortDeadlinesHearsOfLostState(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		c := r.connect().withState()
		c.loseUnnoticed()
		var last reply
		for range 5 {
			last = c.within(200 * time.Millisecond).write()
			elapse(time.Second)
		}
		last.succeeded()
	})
}

func TestStateThatIsSetUpInTheOldSessionAfterTheNewsIsLostToo(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", func(w http.ResponseWriter, req *mcptest.Request) { after(5*time.Second, asJSON(req.Answer(w)))(w, req) })
		use := start(func() reply { return c.tool("use", "staging") })
		c.loseUnnoticed()
		c.write().lostState()
		use().succeeded()

		c.tool("purge", "p")
		assert.Zero(t, r.takeRuns("p"))
	})
}
