package test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestWritesRideOutARedeployOnceEach(t *testing.T) {
	clients := map[string]func(*rig) *client{"a session": (*rig).connect, "no session": (*rig).discovered}
	outages := map[string]mcptest.Fault{"502": page(502), "503": page(503), "404": page(404), "a reset": drop}
	for kind, connect := range clients {
		for name, outage := range outages {
			subtest(t, kind+"/"+name, func(t *testing.T, r *rig) {
				c := connect(r)
				c.tool("write", "before").succeeded()
				r.outage(outage)
				r.forget()
				first := start(func() reply { return c.tool("write", "first") })

				assert.Equal(t, 20, successes(together(20, c.write)))
				assert.Equal(t, 20, r.takeRuns("k"))
				assert.False(t, first().ok(), "no look helps the call that first meets an outage")
				assert.Equal(t, 22, r.count("tools/call"))
			}, resilientmcp.WithStatelessTools())
		}
	}
}

func TestAPlain404IsASignWithoutAHandshake(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		c := r.client().stateless()
		c.write().succeeded()
		r.outage(page(404))
		c.write()
		c.write().succeeded()
	})
}

func TestHealthyTrafficGetsNoLook(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		sent := r.fromNow()
		for range 10 {
			together(5, c.write)
			elapse(29 * time.Second)
		}
		assert.Equal(t, slices.Repeat([]string{"tools/call"}, 50), sent())
	})
}

func TestWhichAnswersAreSignsOfTrouble(t *testing.T) {
	for name, tc := range map[string]struct {
		fault             mcptest.Fault
		session, endpoint bool
	}{
		"a reset":         {drop, true, true},
		"a cut stream":    {cutStream, true, true},
		"cut JSON":        {asJSON(`{"jsonrpc":`).With("Content-Length", "99").Then(drop), true, true},
		"502":             {page(502), true, true},
		"504":             {page(504), true, true},
		"520":             {page(520), true, true},
		"a plain 404":     {page(404), true, true},
		"doubt":           {text(400, "browser session expired"), true, false},
		"doubt in a 200":  {rpcError(200, "$id", -32000, "No such session"), true, false},
		"a known refusal": {mcptest.TypeScriptExampleRefusal, true, false},
		"500":             {page(500), false, false},
		"501":             {page(501), false, false},
		"429":             {page(429), false, false},
		"a challenge":     {loginChallenge, false, false},
		"a tool's error":  {rpcError(200, "$id", -32602, "no such order"), false, false},
	} {
		for _, sameSession := range []bool{true, false} {
			subtest(t, fmt.Sprint(name, "/same session=", sameSession), func(t *testing.T, r *rig) {
				c, next, want := r.connect(), r.connect(), tc.endpoint
				if sameSession {
					next, want = c, tc.session
				}
				r.onCheck(after(100*time.Millisecond, pass))
				r.Next("tools/call", tc.fault)
				first := start(c.write)
				assert.Equal(t, want, next.isHeld())
				first()
			})
		}
	}
}

func TestWhichEndsOfAListeningStreamAreSigns(t *testing.T) {
	for name, tc := range map[string]struct {
		get  mcptest.Fault
		sign bool
	}{
		"a reset":        {stream(news("a")).Then(after(time.Second, drop)), true},
		"an orderly end": {stream(news("a")).Then(pause(time.Second)), true},
		"polling":        {stream("id: 1\nretry: 5000\ndata:\n\n").Then(pause(time.Second)), false},
		"a 405":          {page(405), false},
		"a 404":          {page(404), false},
		"a 503":          {page(503), false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("GET", tc.get)
			r.Always("GET", hang)
			r.onCheck(after(time.Second, pass))
			begin := time.Now()
			c.listen()
			elapse(time.Second - time.Since(begin))
			assert.Equal(t, tc.sign, c.isHeld())
		})
	}
}

func TestAQuietSessionGetsALook(t *testing.T) {
	for name, tc := range map[string]struct {
		connect func(*rig) *client
		quiet   time.Duration
		held    bool
	}{
		"29 s":             {(*rig).connect, 29 * time.Second, false},
		"30 s":             {(*rig).connect, 30 * time.Second, true},
		"no session":       {func(r *rig) *client { return r.client().stateless() }, time.Hour, false},
		"an open stream":   {func(r *rig) *client { c := r.connect(); c.listen(); return c }, time.Hour, false},
		"a refused stream": {func(r *rig) *client { r.Always("GET", page(405)); c := r.connect(); c.listen(); return c }, time.Minute, true},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := tc.connect(r)
			c.write().succeeded()
			elapse(tc.quiet)
			assert.Equal(t, tc.held, c.isHeld())
			assert.False(t, c.isHeld())
		})
	}
	subtest(t, "that the server has reaped", func(t *testing.T, r *rig) {
		c := r.connect()
		elapse(time.Hour)
		r.forget()
		c.write().succeeded()
		assert.Equal(t, 1, r.count("tools/call"))
	})
}

func TestARefusalWithoutAffinityIsNoSign(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.balance(2, "")
		c := r.connect()
		c.read().succeeded()
		require.NotEmpty(t, r.observed(resilientmcp.EventNoAffinity))
		sent := r.fromNow()
		for range 6 {
			c.write()
		}
		assert.Equal(t, slices.Repeat([]string{"tools/call"}, 6), sent())
		assert.Equal(t, 3, r.takeRuns("k"))
	})
}

func TestWhatEndsASign(t *testing.T) {
	for name, tc := range map[string]struct {
		answer mcptest.Fault
		ends   bool
	}{
		"a result":            {pass, true},
		"an error":            {rpcError(200, "$id", -32602, "no such resource"), true},
		"a 401":               {loginChallenge, false},
		"a 429":               {page(429), false},
		"a 429 with an error": {rpcError(429, "$id", -32000, "slow down"), false},
		"a 500":               {page(500), false},
		"a 500 with an error": {rpcError(500, "$id", -32603, "oops"), false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect().afterA502()
			r.Always("resources/read", tc.answer)
			c.read()
			assert.Equal(t, !tc.ends, c.isHeld())
		})
	}
	subtest(t, "not a draining server's last answer", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("resources/read", after(time.Second, pass))
		earlier := start(c.read)
		c.afterA502()
		earlier().succeeded()
		assert.True(t, c.isHeld())
	})
	subtest(t, "another session's answer ends only the endpoint's", func(t *testing.T, r *rig) {
		c, second, third := r.connect(), r.connect(), r.connect()
		c.afterA502()
		second.read().succeeded()
		assert.False(t, third.isHeld())
		assert.True(t, c.isHeld())
	})
	subtest(t, "another endpoint has none", func(t *testing.T, r *rig) {
		elsewhere := r.client().at("http://other.test/mcp").connect()
		r.connect().afterA502()
		assert.False(t, elsewhere.isHeld())
	})
}

func TestWhichWritesShareALook(t *testing.T) {
	user := func(r *rig, token string) *client {
		return r.client().stateless().with("Authorization", "Bearer "+token)
	}
	for name, tc := range map[string]struct {
		pair  func(*rig) (a, b *client)
		looks int
	}{
		"one session":         {func(r *rig) (a, b *client) { c := r.connect(); return c, c }, 1},
		"two sessions":        {func(r *rig) (a, b *client) { return r.connect(), r.connect() }, 2},
		"one user's requests": {func(r *rig) (a, b *client) { return user(r, "a"), user(r, "a").with("Mcp-Name", "write") }, 1},
		"two users' requests": {func(r *rig) (a, b *client) { return user(r, "a"), user(r, "b") }, 2},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			a, b := tc.pair(r)
			a.afterA502()
			r.onLook(after(time.Second, pass))
			first := start(a.write)
			for _, got := range append(together(10, b.write), first()) {
				assert.Equal(t, time.Second, got.succeeded().took)
			}
			assert.Equal(t, tc.looks, r.count("ping")+r.count("server/discover"))
		})
	}
	subtest(t, "and it outlives the write that began it", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.outage(page(502))
		ctx, leave := context.WithCancel(c.ctx)
		first, second := start(c.in(ctx).write), start(c.write)
		leave()
		require.ErrorIs(t, first().err, context.Canceled)
		second().succeeded()
		assert.Equal(t, 1, r.takeRuns("k"))
	})
}

func TestALookHasWhatTheWriteSharesWithOtherCalls(t *testing.T) {
	type tenant struct{}
	test(t, func(t *testing.T, r *rig) {
		network := r.network.Transport()
		r.setBase(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			req.Header.Set("X-Tenant", fmt.Sprint(req.Context().Value(tenant{})))
			return network.RoundTrip(req)
		})
		c := r.client().stateless().afterA502().in(context.WithValue(t.Context(), tenant{}, "acme"))
		c = c.with("X-Api-Key", "k").with("Mcp-Method", "tools/call").with("Mcp-Name", "write").with("Mcp-Param-Region", "eu").with("Idempotency-Key", "1")
		c.call("tools/call", `{"name":"write","_meta":{"progressToken":7,"a/b":{"c":"\"d"}}}`).succeeded()

		look := r.last("server/discover")
		assert.JSONEq(t, `{"_meta":{"a/b":{"c":"\"d"}}}`, gjson.Get(look.Body, "params").Raw)
		for name, want := range map[string]string{
			"X-Tenant": "acme", "X-Api-Key": "k", "Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "server/discover",
			"Mcp-Name": "", "Mcp-Param-Region": "", "Idempotency-Key": "",
		} {
			assert.Equal(t, want, look.Header.Get(name), name)
		}
	})
}

func TestTheSecondLookFollowsTheFirstAtOnce(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"502": page(502), "500": page(500), "a reset": drop} {
		for first, connect := range map[string]func(*rig) *client{"ping": (*rig).connect, "server/discover": func(r *rig) *client { return r.client().stateless() }} {
			subtest(t, name+"/"+first, func(t *testing.T, r *rig) {
				c := connect(r).afterA502()
				r.Always(first, fault)
				sent := r.fromNow()
				assert.Zero(t, c.write().succeeded().took)
				assert.Equal(t, []string{first, "tools/list", "tools/call"}, sent())
			})
		}
	}
}

// Some servers answer ping without a session.
func TestALookForALostSessionAsksForAList(t *testing.T) {
	for name, suggestLoss := range map[string]func(*client){
		"a quiet spell": func(*client) { elapse(time.Minute) },
		"a cut stream":  func(c *client) { c.listen(); c.restart() },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always("ping", asJSON(`{"jsonrpc":"2.0","id":$id,"result":{}}`))
			suggestLoss(c)
			r.forget()
			c.write().succeeded()
			assert.Equal(t, 1, r.count("tools/call"))
		})
	}
}

func TestWhichWritesGetNoLook(t *testing.T) {
	for header, value := range map[string]string{"DPoP": "proof", "Content-Digest": "sha-256=:AAAA:", "Signature": "sig=:AAAA:", "Authorization": "AWS4-HMAC-SHA256 Signature=a"} {
		subtest(t, header, func(t *testing.T, r *rig) {
			c := r.connect().afterA502()
			sent := r.fromNow()
			c.with(header, value).write().succeeded()
			assert.Equal(t, []string{"tools/call"}, sent())
		})
	}
}

func TestAResendAfterANetworkErrorGetsALook(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.network.Down()
		elapse(0)
		got := start(c.write)
		r.outage(page(502)) // The gateway is back before its server.
		r.network.Up()
		got().succeeded()
		assert.Equal(t, 1, r.count("tools/call"))
	})
}

func TestAHeldWriteIsAnEventAndItsLookNoRequest(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		reports := r.watch()
		c, outcome := r.connect().afterA502().tracked()
		reports.take()
		r.outage(page(502))
		c.write().succeeded()

		assert.Equal(t, 1, reports.takeOne(t).Attempts)
		assert.Equal(t, 1, outcome().Attempts)
		assert.Equal(t, []resilientmcp.Event{{Kind: resilientmcp.EventHold, Host: "mcp.test", Method: "tools/call", Tool: "write"}}, r.observed(resilientmcp.EventHold))
	})
}

func TestASignEndsAtAnEndpointThatRedirects(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", page(502))
		r.redirect()
		c := r.connect()
		c.write().failed()
		c.write().succeeded()
		assert.False(t, c.isHeld())
	})
}

func TestTroubleBeforeARedirectConcernsTheSessionBehindIt(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		setDown := r.switchedOutage()
		r.redirect()
		c := r.connect()
		setDown(true)
		c.within(100 * time.Millisecond).read()
		r.forget()
		setDown(false)

		c.write().succeeded()
	})
}

func TestAQuietSessionsLookLeavesTheWriteATurnWithoutAffinity(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.balance(2, "")
		c := r.connect()
		c.read().succeeded()
		require.NotEmpty(t, r.observed(resilientmcp.EventNoAffinity))
		for range 10 {
			elapse(time.Minute)
			c.write()
		}
		assert.Positive(t, r.takeRuns("k"))
	})
}
