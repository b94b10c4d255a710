package test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var guardForAMinute = resilientmcp.WithRepeatGuard(time.Minute)

func TestTheGuardStopsARepeatForAWhile(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", page(504).Late())
		c.write().mayHaveRun()
		elapse(59 * time.Second)

		sent := r.fromNow()
		tracked, outcome := c.tracked()
		assert.Contains(t, tracked.write().mayHaveRun().Get("message").Str, "find out whether the first took effect")
		require.ErrorIs(t, outcome().Err, resilientmcp.ErrRepeated)
		assert.True(t, outcome().MayHaveRun)
		assert.False(t, outcome().SafeToRetry())
		assert.Empty(t, sent())

		elapse(time.Second) // A repeat that was stopped does not prolong the time.
		c.write().succeeded()
	}, guardForAMinute)
}

func TestTheGuardIsOffByDefault(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) { r.connect().afterA502().tool("write", "first").succeeded() })
}

func TestWhichEndsOfAWriteArmTheGuard(t *testing.T) {
	for name, tc := range map[string]struct {
		fault mcptest.Fault
		arms  bool
	}{
		"a result":             {pass, false},
		"a result in a stream": {stream(event(progress) + event("$answer")), false},
		"a resumed result":     {cutAfterID, false},
		"a tool's error":       {rpcError(200, "$id", -32603, "oops"), false},
		"an error in doubt":    {rpcError(200, "$id", -32000, "browser session expired"), false},
		"a 429":                {turnedAwayForAnHour, false},
		"a challenge":          {loginChallenge, false},
		"a 500":                {page(500), true},
		"a reset":              {drop, true},
		"a cut reply":          {cutStream, true},
		"a known refusal":      {knownRefusal, true},
		"its deadline":         {hang, true},
		"a deadline in stream": {stream(event(progress)).Then(hang), true},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", tc.fault)
			r.Next("GET", theRest)
			c.within(5 * time.Second).write()
			assert.Equal(t, tc.arms, c.isStopped(plainWrite))
		}, guardForAMinute)
	}
	subtest(t, "not one that was left while it was held", func(_ *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.outage(page(502))
		ctx, leave := context.WithCancel(c.ctx)
		held := start(c.in(ctx).write)
		leave()
		held()
		c.write().succeeded()
	}, guardForAMinute)
	subtest(t, "not a repeatable one", func(_ *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", hang)
		c.within(time.Second).write()
		c.write().succeeded()
	}, guardForAMinute, resilientmcp.WithRepeatableTools("write"))
	subtest(t, "not one that is still awaited", func(t *testing.T, r *rig) {
		r.Always("tools/call", after(time.Second, pass))
		assert.Equal(t, 5, successes(together(5, r.connect().write)))
	}, guardForAMinute)
	subtest(t, "a later round that was turned away", func(t *testing.T, r *rig) {
		c := r.client().stateless()
		r.Next("tools/call", turnedAwayForAnHour)
		c.call("tools/call", continuations["requestState"]).mayHaveRun()
		assert.True(t, c.isStopped(plainWrite))
	}, guardForAMinute)
}

func TestTheGuardHoldsFromTheMomentThatACallerLeaves(t *testing.T) {
	for name, leave := range map[string]func(*client){
		"by its context": func(c *client) {
			ctx, cancel := context.WithCancel(c.ctx)
			start(c.in(ctx).write)
			cancel()
		},
		"by a cancellation": func(c *client) {
			start(func() reply { return c.post(request(`"a"`, "tools/call", plainWrite)) })
			c.notify("notifications/cancelled", `{"requestId":"a"}`)
		},
		"by closing the reply": func(c *client) { c.open(c.request(http.MethodPost, request("7", "tools/call", plainWrite))).Close() },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", stream(event(progress)).Then(after(time.Second, stream(event("$answer")))))
			leave(c)
			assert.True(t, c.isStopped(plainWrite))
			elapse(2 * time.Second)
			assert.True(t, c.isStopped(plainWrite), "an answer that nobody hears settles nothing")
		}, guardForAMinute)
	}
}

func TestWhichCallsAreTheSame(t *testing.T) {
	const first = `{"name":"pay","arguments":{"to":{"a":1,"b":"é"},"sums":[9007199254740993,2]}}`
	for params, same := range map[string]bool{
		first: true,
		`{"arguments": {"sums": [9007199254740993, 2], "to": {"b": "\u00e9", "a": 1}}, "name": "pay"}`:              true,
		`{"name":"pay","arguments":{"to":{"a":1,"b":"é"},"sums":[9007199254740993,2]},"_meta":{"progressToken":2}}`: true,
		`{"name":"Pay","arguments":{"to":{"a":1,"b":"é"},"sums":[9007199254740993,2]}}`:                             false,
		`{"name":"pay","arguments":{"to":{"a":1,"b":"é"},"sums":[2,9007199254740993]}}`:                             false,
		`{"name":"pay","arguments":{"to":{"a":1,"b":"é"},"sums":[9007199254740992,2]}}`:                             false,
		`{"name":"pay"}`: false,
	} {
		test(t, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", page(500))
			c.call("tools/call", first).mayHaveRun()
			assert.Equal(t, same, c.isStopped(params), params)
		}, guardForAMinute)
	}
}

func TestWhichCallersAreTheSame(t *testing.T) {
	user := func(r *rig) *client {
		return r.client().stateless().with("Authorization", "Bearer a").with("Cookie", "node=1")
	}
	for name, tc := range map[string]struct {
		first  func(*rig) *client
		second func(*client) *client
		same   bool
	}{
		"another session":            {(*rig).connect, func(c *client) *client { return c.rig.connect() }, false},
		"a session with a new token": {(*rig).connect, func(c *client) *client { return c.with("Authorization", "Bearer b") }, true},
		"a recovered session":        {(*rig).connect, func(c *client) *client { c.loseUnnoticed(); return c }, true},
		"another token":              {user, func(c *client) *client { return c.with("Authorization", "Bearer b") }, false},
		"another cookie":             {user, func(c *client) *client { return c.with("Cookie", "node=2") }, true},
		"another trace":              {user, func(c *client) *client { return c.with("Traceparent", "00-1-2-01") }, true},
		"another idempotency key":    {user, func(c *client) *client { return c.with("Idempotency-Key", "2") }, true},
		"another endpoint":           {user, func(c *client) *client { return c.at(origin + "/other") }, false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := tc.first(r)
			r.Next("tools/call", page(500))
			c.write().mayHaveRun()
			assert.Equal(t, tc.same, tc.second(c).isStopped(plainWrite))
		}, guardForAMinute, resilientmcp.WithStatelessTools())
	}
}

func TestTheGuardWorksBehindARedirect(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.redirect()
		c := r.connect()
		c.write().succeeded()
		r.Next("tools/call", page(500))
		c.write().mayHaveRun()
		assert.True(t, c.isStopped(plainWrite))
	}, guardForAMinute)
}

func TestAHeldWriteThatIsCancelledAndRepeatedRunsOnce(t *testing.T) {
	for name, connect := range map[string]func(*rig) *client{
		"in a session":      (*rig).connect,
		"without a session": (*rig).withoutSession,
		"behind a redirect": func(r *rig) *client { r.redirect(); return r.connect() },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			setDown := r.switchedOutage()
			c := connect(r)
			setDown(true)
			time.AfterFunc(3*time.Second, func() { setDown(false) })
			c.within(100 * time.Millisecond).read()

			first := start(func() reply { return c.post(request("70", "tools/call", plainWrite)) })
			cancel := start(func() reply { return c.notify("notifications/cancelled", `{"requestId":70}`) })
			c.post(request("71", "tools/call", plainWrite))
			first()
			cancel()
			assert.LessOrEqual(t, r.takeRuns("k"), 1)
		}, guardForAMinute)
	}
}

func TestTheGuardStopsARepeatThatWasHeldWhenTheFirstFailed(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", after(time.Second, page(504)).Late())
		first := start(c.write)
		r.outage(page(502))
		c.within(100 * time.Millisecond).read()
		second := start(c.write)

		first().mayHaveRun()
		second()
		assert.Equal(t, 1, r.takeRuns("k"))
	}, guardForAMinute)
}

func TestTheGuardKnowsACallInAndOutOfABatch(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next(mcptest.Any, page(504))
		c.post("[" + request("8", "ping", "{}") + "," + request("9", "tools/call", plainWrite) + "]")

		c.write()
		assert.Zero(t, r.takeRuns("k"))
	}, guardForAMinute)
}
