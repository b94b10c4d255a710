package test

import (
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestWhenAWholeWindowPassesWithNoneTaken(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"429": page(429), "503": page(503)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always("resources/read", fault)
			for _, got := range together(30, c.read) {
				assert.Equal(t, name, got.failed().Get("data.httpStatus").Raw)
				assert.InDelta(t, 8, got.took.Seconds(), 2)
			}
			assert.Less(t, r.count("resources/read"), 60)
			assert.NotEmpty(t, r.observed(resilientmcp.EventBudgetSpent))

			later := c.read()
			assert.EqualValues(t, 1, later.failed().Get("data.attempts").Int())
			assert.Zero(t, later.took)

			r.Mend()
			c.read().succeeded()
			r.Next("resources/read", fault)
			c.read().succeeded()
		})
	}
}

func TestCallsWithShortDeadlinesSpendAWindowTogether(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("resources/read", page(503))
		var waits []func() reply
		for range 20 {
			waits = append(waits, start(c.within(5*time.Second).read))
			elapse(time.Second)
		}
		var last reply
		for _, wait := range waits {
			last = wait()
			assert.False(t, last.ok())
		}
		assert.Zero(t, last.took)
		assert.NotEmpty(t, r.observed(resilientmcp.EventBudgetSpent))
	})
}

func TestTheWindowOpensWhenTheFirstRetryAfterEnds(t *testing.T) {
	subtest(t, "so that it is not spent on waiting", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", page(429).With("Retry-After", "20"))
		r.outageFor(25*time.Second, page(429))
		assert.InDelta(t, 26, c.write().succeeded().took.Seconds(), 1.5)
	})
	subtest(t, "and later ones do not open it anew", func(t *testing.T, r *rig) {
		r.Always("tools/call", page(429).With("Retry-After", "5"))
		got := r.connect().within(time.Hour).write()
		got.failed()
		assert.InDelta(t, 5+8, got.took.Seconds(), 3.5)
	})
}

func TestACallThatHasWaitedOutItsRetryAfterIsResent(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		c := r.connect()
		r.Next("resources/read", page(503), page(503).With("Retry-After", "25"))
		r.outageFor(12*time.Second, page(503))
		stalling, patient := start(c.read), start(c.read)
		stalling().failed()
		patient().succeeded()
	})
}

func TestWithRetryWindow(t *testing.T) {
	for window, seconds := range map[time.Duration]float64{3 * time.Second: 3, 2 * time.Minute: 120, 0: 8, -1: 8} {
		subtest(t, window.String(), func(t *testing.T, r *rig) {
			r.Always("resources/read", page(503))
			got := r.connect().read()
			got.failed()
			assert.InDelta(t, seconds, got.took.Seconds(), 2)
		}, resilientmcp.WithRetryWindow(window))
	}
	subtest(t, "carries a write over a long restart", func(t *testing.T, r *rig) {
		c := r.connect()
		r.network.Down()
		r.forget()
		elapse(0)
		time.AfterFunc(45*time.Second, r.network.Up)
		assert.InDelta(t, 47, c.writeRunsOnce().succeeded().took.Seconds(), 2)
	}, resilientmcp.WithRetryWindow(time.Minute))
	subtest(t, "yields to a deadline", func(t *testing.T, r *rig) {
		r.Always("resources/read", page(503))
		c := r.connect()
		for _, got := range together(10, c.within(5*time.Second).read) {
			got.failed()
			assert.LessOrEqual(t, got.took, 5*time.Second)
		}
	}, resilientmcp.WithRetryWindow(time.Minute))
}

func TestAUsersOwnBackOffKeepsItsOwnEnd(t *testing.T) {
	for name, tc := range map[string]struct {
		wait    time.Duration
		resends uint64
	}{
		"before the window's": {10 * time.Millisecond, 1},
		"after it":            {5 * time.Second, 6},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("resources/read", page(503))
			c := r.connect()
			assert.EqualValues(t, tc.resends+1, c.read().failed().Get("data.attempts").Int())

			elapse(time.Hour)
			for _, got := range together(3, c.read) { // They take turns, so each may make fewer attempts.
				assert.LessOrEqual(t, got.failed().Get("data.attempts").Uint(), tc.resends+1)
				assert.GreaterOrEqual(t, got.took.Seconds(), tc.wait.Seconds()*float64(tc.resends))
			}
		}, resilientmcp.WithBackOff(func() backoff.BackOff {
			return backoff.WithMaxRetries(backoff.NewConstantBackOff(tc.wait), tc.resends)
		}))
	}
}

func TestResendUntil(t *testing.T) {
	until := func(c *client, d time.Duration) *client {
		return c.in(resilientmcp.ResendUntil(c.ctx, time.Now().Add(d)))
	}
	subtest(t, "ends the resends", func(t *testing.T, r *rig) {
		r.Always("tools/call", page(429))
		for _, got := range together(5, until(r.connect(), 3*time.Second).write) {
			assert.Equal(t, "false", got.failed().Get("data.mayHaveRun").Raw)
			assert.LessOrEqual(t, got.took, 3*time.Second)
		}
		assert.Greater(t, r.count("tools/call"), 5)
	})
	subtest(t, "starts no wait that ends too late", func(t *testing.T, r *rig) {
		r.Next("tools/call", page(429).With("Retry-After", "5"))
		got := until(r.connect(), 3*time.Second).write()
		got.failed()
		assert.Zero(t, got.took)
	})
	subtest(t, "lets the attempt under way finish", func(t *testing.T, r *rig) {
		r.Next("tools/call", page(429), after(time.Hour, pass))
		assert.Greater(t, until(r.connect(), time.Second).write().succeeded().took, time.Hour)
	})
	subtest(t, "and be resumed", func(_ *testing.T, r *rig) {
		r.Next("tools/call", after(time.Hour, cutAfterID))
		r.Next("GET", theRest)
		until(r.connect(), time.Second).writeRunsOnce().succeeded()
	})
	subtest(t, "in the past allows one attempt", func(t *testing.T, r *rig) {
		c := until(r.connect(), -time.Second)
		c.write().succeeded()
		r.Next("resources/read", page(503))
		assert.EqualValues(t, 1, c.read().failed().Get("data.attempts").Int())
	})
	subtest(t, "holds after a slow recovery", func(t *testing.T, r *rig) {
		c := r.connect()
		r.restart()
		r.Next("initialize", after(5*time.Second, pass))
		until(c, time.Second).write().failed()
		assert.Zero(t, r.takeRuns("k"))
	})
	subtest(t, "takes no resends from later calls", func(_ *testing.T, r *rig) {
		c := r.connect()
		r.outage(page(503))
		until(c, time.Second).read().failed()
		c.read().succeeded()
	})
}
