package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests are about the places where two rules meet.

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

func TestWritesWithDeadlinesGetPastAServerThatFailsTheLooksAlone(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.onLook(page(502))
		for range 20 {
			elapse(2 * time.Minute)
			c.within(5 * time.Second).write()
		}
		assert.Equal(t, 10, r.takeRuns("k"), "one spends the window, and the tenth after it tries")
	})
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

func TestTheStreamOfAServerThatRedirectsAndHasNoSessionsHidesItsURL(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("/mcp", respond(307, "", "").With("Location", "/mcp/?key=marker"))
		c := r.client().at(endpoint+"?key=marker").connect().with("Mcp-Session-Id", "")
		r.network.Down()

		get := c.within(time.Second).with("Accept", mcptest.SSE).request(http.MethodGet, "")
		if err := c.do(get).err; err != nil {
			assert.NotContains(t, err.Error(), "marker")
		}
	})
}

func TestNewTransportDoesNotInheritAClientsRedirectPolicy(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		follow := func(*http.Request, []*http.Request) error { return nil }
		inner := resilientmcp.WrapClient(&http.Client{Transport: r.network.Transport(), CheckRedirect: follow})
		r.http = &http.Client{Transport: resilientmcp.NewTransport(inner.Transport)}
		c := r.connect()
		r.Next("tools/call", respond(307, "", "").With("Location", "http://other.test/elsewhere"))

		c.write()
		assert.Zero(t, r.count("/elsewhere"))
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

func TestAHeldWriteGoesOnceAnotherRequestHasEndedTheSign(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.Next(mcptest.Any, times(2, page(503).With("Retry-After", "30"))...)
		held := start(c.within(10 * time.Second).write)
		elapse(time.Second)
		c.read().succeeded()

		got := held()
		elapse(time.Minute)
		got.succeeded()
	})
}

func TestACallBehindARedirectFailsIfNoAnswerToItsQuestionGetsThrough(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		setDown := r.switchedOutage()
		r.redirect()
		c := r.connect()
		r.Next("tools/call", asksAndWaits)
		call := c.openWrite()
		setDown(true)
		c.answerQuestion(call)
		elapse(time.Minute)

		assert.False(t, call.isOpen())
	})
}
