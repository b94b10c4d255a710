package test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

// steadyLoad starts perSecond calls a second for d. It returns their replies, and the most that were open at once.
func steadyLoad(perSecond int, d time.Duration, call func() reply) (replies []reply, backlog int) {
	replies = make([]reply, perSecond*int(d.Seconds()))
	var wg sync.WaitGroup
	var open atomic.Int64
	for i := range replies {
		backlog = max(backlog, int(open.Add(1)))
		wg.Go(func() {
			replies[i] = call()
			open.Add(-1)
		})
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	wg.Wait()
	return replies, backlog
}

func TestOne429InTenBuildsNoBacklog(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("tools/call", after(10*time.Millisecond, mcptest.Random(1, 0.1, page(429))))
		replies, backlog := steadyLoad(200, 15*time.Second, c.write)
		assert.Equal(t, 3000, successes(replies))
		assert.Equal(t, 3000, r.takeRuns("k"))
		assert.Less(t, backlog, 30)
	})
}

func TestUnderAnyMixOfRefusalsTheBacklogStaysBounded(t *testing.T) {
	const perSecond = 25
	refusals := []mcptest.Fault{
		page(429), page(425), page(421), mcptest.EnvoyNoUpstream,
		page(429).With("Retry-After", "1"), page(429).With("Retry-After", "3"), turnedAwayForAnHour,
	}
	count := seeds(10)
	for seed := range count {
		subtest(t, fmt.Sprint("seed=", seed), func(t *testing.T, r *rig) {
			g := newGenerator(seed)
			share := (float64(seed) + 0.5) / float64(count)
			mix := []mcptest.Fault{oneOf(g, refusals), oneOf(g, refusals), oneOf(g, refusals)}
			c := r.connect()
			r.Forgetful = true
			r.Always(mcptest.Any, after(time.Duration(g.IntN(100))*time.Millisecond, mcptest.Random(seed, share, mix...)))

			replies, backlog := steadyLoad(perSecond, 40*time.Second, c.write)
			t.Logf("%.0f%% refused: a backlog of %d, %d served", share*100, backlog, successes(replies))
			assert.Equal(t, successes(replies), r.takeRuns("k"))
			if share < 0.3 {
				assert.Less(t, backlog, 3*perSecond, "the server takes most of what it gets")
			}
			assert.Less(t, backlog, 20*perSecond)
		}, resilientmcp.WithTrustedGateways())
	}
}

func TestOneRetryAfterHoldsNoOtherRequest(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", page(429).With("Retry-After", "5"), page(429))
		patient := start(c.write)
		assert.Less(t, c.write().succeeded().took, time.Second)
		assert.Zero(t, c.write().succeeded().took)
		assert.InDelta(t, 5.5, patient().succeeded().took.Seconds(), 0.5)
	})
}

func TestARetryAfterDateCountsFromTheRepliesDate(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, 0, time.Hour} {
		subtest(t, skew.String(), func(t *testing.T, r *rig) {
			date := func(d time.Duration) string { return time.Now().Add(skew + d).UTC().Format(http.TimeFormat) }
			r.Next("tools/call", page(429).With("Date", date(0)).With("Retry-After", date(3*time.Second)))
			assert.InDelta(t, 3.5, r.connect().write().succeeded().took.Seconds(), 0.5)
		})
	}
}
