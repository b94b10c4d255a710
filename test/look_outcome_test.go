package test

import (
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestAWriteGoesIfItsLookMeetsNoTrouble(t *testing.T) {
	for name, tc := range map[string]struct {
		look mcptest.Fault
		wait time.Duration
	}{
		"an error of its own":    {rpcError(200, "$id", -32601, "no such method"), 0},
		"a 401":                  {loginChallenge, 0},
		"a 429":                  {page(429).With("Retry-After", "60"), 0},
		"a 500":                  {page(500), 0},
		"doubt, but no loss":     {inTurn(text(400, "browser session expired"), pass), 0},
		"a 403 for looks alone":  {page(403), 0},
		"no answer":              {hang, 2 * time.Second},
		"headers alone":          {stream("").Then(hang), 2 * time.Second},
		"half a body":            {asJSON(`{"jsonrpc"`).Then(hang), 2 * time.Second},
		"chatter and no answer":  {stream(news("a")).Then(after(1500*time.Millisecond, stream(news("b")).Then(hang))), 2 * time.Second},
		"a 502, and then silent": {inTurn(page(502), hang), 2 * time.Second},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect().afterA502()
			r.onLook(tc.look)
			assert.Equal(t, tc.wait, c.write().succeeded().took)
			assert.Equal(t, 1, r.takeRuns("k"))
			assert.Equal(t, c.session(), r.last("tools/call").Session())
		})
	}
}

func TestAHeldWriteWithADeadline(t *testing.T) {
	subtest(t, "goes halfway if its look has met no trouble", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.onLook(hang)
		assert.Equal(t, 500*time.Millisecond, c.within(time.Second).write().succeeded().took)
	})
	subtest(t, "fails in time if it has", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.Always(mcptest.Any, page(502))
		c.within(time.Second).write().didNotRun()
		assert.Equal(t, 1, r.count("tools/call"))
	})
}

func TestAHeldWriteThatIsCancelledIsNeverSent(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.onLook(after(time.Second, pass))
		held := start(func() reply { return c.post(request("7", "tools/call", `{"name":"write"}`)) })
		c.notify("notifications/cancelled", `{"requestId":7}`)
		held().didNotRun()
		assert.Equal(t, 1, r.count("tools/call"))
	})
}

func TestWritesFailUnsentWhenTheirLookNeverGetsThrough(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.Always(mcptest.Any, page(502))
		for _, got := range together(6, c.write) {
			assert.EqualValues(t, 502, got.didNotRun().Get("data.httpStatus").Int())
			assert.InDelta(t, 8, got.took.Seconds(), 0.1)
		}
		assert.Equal(t, 1, r.count("tools/call"))

		for range 3 {
			sent := r.fromNow()
			tracked, outcome := c.tracked()
			assert.Zero(t, tracked.write().took)
			assert.True(t, outcome().SafeToRetry())
			assert.Equal(t, []string{"ping", "tools/list"}, sent())
		}
		r.Mend()
		c.write().succeeded()
		assert.False(t, c.isHeld())
	})
}

func TestAServerMayFailTheLooksAlone(t *testing.T) {
	subtest(t, "with another status than the last write's", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.onLook(page(503))
		c.write().succeeded()
		assert.False(t, c.isHeld())
	})
	subtest(t, "with the same", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.onLook(page(502))
		for range 9 {
			c.write().didNotRun()
		}
		c.write().succeeded()
		assert.False(t, c.isHeld())
	})
	subtest(t, "and such looks then hold nothing back, until a write fails as they do", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.onLook(page(503))
		c.write().succeeded()
		assert.Zero(t, c.afterA502().write().succeeded().took)

		r.Always("tools/call", page(503))
		c.write().mayHaveRun()
		c.write().mayHaveRun()
		c.write().didNotRun()
	})
	subtest(t, "but only one write tries", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.Always(mcptest.Any, page(503))
		together(10, c.write)
		assert.Equal(t, 2, r.count("tools/call"))
	})
	subtest(t, "and one a minute after that", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.Always(mcptest.Any, page(502))
		for begin := time.Now(); time.Since(begin) < 200*time.Second; elapse(time.Second) {
			together(3, c.write)
		}
		assert.InDeltaSlice(t, []float64{9, 60, 60, 60}, r.gaps("tools/call"), 3)
	})
}

func TestAResendAndItsLookShareOneWindow(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.network.Down()
		elapse(0)
		for _, got := range together(5, c.write) {
			got.didNotRun()
			assert.Less(t, got.took, 12*time.Second)
		}
	})
}

func TestALookThatFindsALossWhichItMayNotMend(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.forget()
		assert.Equal(t, 404, c.write().status)
		assert.Equal(t, 1, r.count("initialize"))
	}, resilientmcp.WithoutSessionRecovery())
}

func TestAWriteThatIsHeldWhileItsSessionIsDeletedOpensNoOther(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.onLook(after(time.Second, pass))
		held := start(c.write)
		c.delete()
		assert.False(t, held().ok())
		assert.Empty(t, r.server.Sessions())
	})
}

func TestAHeldWriteEndsIfItsSessionCannotBeRecovered(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"502": page(502), "403": page(403), "no answer": hang} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect().afterA502()
			r.forget()
			r.Always("initialize", fault)
			for _, got := range together(3, c.write) {
				assert.Less(t, got.took, patience)
				assert.False(t, got.ok())
			}
			r.Mend()
			c.write().lostState()
			c.write().succeeded()
		})
	}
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

func TestAWriteWithADeadlineStaysOutOfASessionThatIsBeingRecovered(t *testing.T) {
	for _, deadline := range []time.Duration{12 * time.Second, time.Minute} {
		subtest(t, deadline.String(), func(t *testing.T, r *rig) {
			c := r.connect()
			r.forget()
			r.Always("initialize", page(502))
			start(c.within(time.Second).read)
			c.within(deadline).write().didNotRun()
			assert.Zero(t, r.count("tools/call"))
		})
	}
}

func TestABackOffThatOutlastsEachDeadlineLeavesRoomForATrial(t *testing.T) {
	own := resilientmcp.WithBackOff(func() backoff.BackOff { return backoff.NewExponentialBackOff() })
	for name, opt := range map[string]resilientmcp.Option{"default": {}, "own": own} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect().afterA502()
			r.onLook(page(503))
			ok := 0
			for range 100 {
				if c.within(30 * time.Second).write().ok() {
					ok++
				}
				elapse(time.Second)
			}
			assert.GreaterOrEqual(t, ok, 90)
		}, opt)
	}
}

func TestALongOutageCostsNoMoreRequestsThanWithoutTheTransport(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always(mcptest.Any, page(503))
		for range 15 {
			c.write().failed()
		}
		sent := r.fromNow()
		for range 20 {
			c.write().didNotRun()
		}
		assert.Len(t, sent(), 20)

		r.Mend()
		c.write().succeeded()
	})
}
