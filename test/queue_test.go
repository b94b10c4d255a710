package test

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestTwoHundredCallersAgainstTwentyASecond(t *testing.T) {
	for name, refusal := range map[string]mcptest.Fault{"bare": page(429), "with Retry-After": page(429).With("Retry-After", "1")} {
		for _, latency := range []time.Duration{0, 20 * time.Millisecond} {
			subtest(t, name+"/"+latency.String(), func(t *testing.T, r *rig) {
				c, begin := r.connect(), time.Now()
				r.Always("tools/call", after(latency, mcptest.Limit(20, refusal)))
				assert.Equal(t, 200, successes(together(200, c.write)))
				assert.Equal(t, 200, r.takeRuns("k"))
				assert.Less(t, r.count("tools/call"), 550)
				assert.Less(t, time.Since(begin), 20*time.Second)
				t.Logf("%d requests in %v", r.count("tools/call"), time.Since(begin))
			})
		}
	}
}

func TestTimeInAQueueThatMovesIsFree(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("tools/call", mcptest.Limit(1, page(429)))
		assert.Equal(t, 60, successes(together(60, c.write)))
		assert.Empty(t, r.observed(resilientmcp.EventBudgetSpent))
	})
}

// rounds returns the sizes of the groups of requests that came at the same time.
func rounds(requests []*mcptest.Request) (sizes []int) {
	for i, req := range requests {
		if i == 0 || req.At.After(requests[i-1].At) {
			sizes = append(sizes, 0)
		}
		sizes[len(sizes)-1]++
	}
	return sizes
}

func TestAQueueLetsTwoResendsGoForEach(t *testing.T) {
	for name, tc := range map[string]struct{ toolTime, round time.Duration }{
		"that is answered":          {100 * time.Millisecond, 100 * time.Millisecond},
		"that goes 0.5 s unrefused": {time.Hour, 500 * time.Millisecond},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			wait := r.queueUp(15, page(429).With("Retry-After", "1"), r.connect().write)
			r.Always("tools/call", after(tc.toolTime, pass))
			assert.Equal(t, 15, successes(wait()))

			resends := r.Seen("tools/call")[15:]
			assert.Equal(t, []int{1, 2, 4, 8}, rounds(resends))
			assert.Equal(t, 3*tc.round, resends[14].At.Sub(resends[0].At))
		})
	}
}

func TestAQueueThatIsRefusedSendsOneAtATimeEverLessOften(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		wait := r.queueUp(50, page(429), c.write)
		r.Always("tools/call", page(429))
		elapse(5 * time.Second)
		assert.Equal(t, 1, slices.Max(rounds(r.Seen("tools/call")[50:])))
		gaps := r.gaps("tools/call")[49:]
		assert.Greater(t, gaps[len(gaps)-1], 2*gaps[0])
		assert.Less(t, len(gaps), 25)

		r.Mend()
		assert.Equal(t, 50, successes(wait()))
		r.Next("tools/call", page(429))
		assert.Less(t, c.write().succeeded().took, 200*time.Millisecond, "an empty queue starts afresh")
	})
}

func TestAQueueHoldsUpOnlyTheResendsOfItsOwnKind(t *testing.T) {
	for name, tc := range map[string]struct {
		method string
		call   func(*client) reply
	}{
		"another endpoint":   {"tools/call", func(c *client) reply { return c.at(origin + "/other").write() }},
		"another credential": {"tools/call", func(c *client) reply { return c.with("Authorization", "Bearer b").write() }},
		"another tool":       {"tools/call", func(c *client) reply { return c.tool("other", "k") }},
		"another method":     {"resources/read", (*client).read},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.client().stateless().with("Authorization", "Bearer a")
			wait := r.queueUp(10, page(429).With("Retry-After", "20"), c.write)
			r.Next(tc.method, page(429))
			assert.Less(t, tc.call(c).succeeded().took, 200*time.Millisecond)
			assert.Equal(t, 10, successes(wait()))
		})
	}
	subtest(t, "and no first attempt", func(t *testing.T, r *rig) {
		c := r.connect()
		wait := r.queueUp(10, page(429).With("Retry-After", "20"), c.write)
		assert.Zero(t, c.write().succeeded().took)
		assert.Equal(t, 10, successes(wait()))
	})
}

func TestACallerMayLeaveAQueue(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		ctx, cancel := context.WithCancel(t.Context())
		leaving := r.queueUp(10, page(429).With("Retry-After", "1"), c.in(ctx).write)
		r.Next("tools/call", page(429))
		r.Always("tools/call", when(func(req *mcptest.Request) bool { return req.ID != "12" }, hang))
		staying := start(c.write)
		time.AfterFunc(1400*time.Millisecond, cancel) // one of them has its turn

		for _, got := range leaving() {
			assert.LessOrEqual(t, got.took, 1400*time.Millisecond)
		}
		assert.Less(t, staying().succeeded().took, 3*time.Second)
	})
}

func TestOneTenants429sDoNotStopAnothersResends(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		ann, bob := r.client().with("Authorization", "ann").connect(), r.client().with("Authorization", "bob").connect()
		r.Always(mcptest.Any, func(w http.ResponseWriter, req *mcptest.Request) {
			switch {
			case req.Header.Get("Authorization") == "ann":
				page(429)(w, req)
			case req.ID == "2": // Bob's first
				page(503)(w, req)
			default:
				pass(w, req)
			}
		})
		assert.Zero(t, successes(together(600, ann.read)))
		assert.Less(t, bob.read().succeeded().took, 200*time.Millisecond)
		assert.EqualValues(t, 1, ann.read().failed().Get("data.attempts").Int())
	})
}

// every calls f at each interval, until the returned function is called.
func every(interval time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(interval) {
			f()
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}

func TestHealthyCallsDoNotKeepHopelessResendsAlive(t *testing.T) {
	for _, status := range []int{429, 503} {
		subtest(t, strconv.Itoa(status), func(t *testing.T, r *rig) {
			c := r.connect()
			isBroken := func(req *mcptest.Request) bool { return strings.Contains(req.Body, "broken") }
			r.Always("resources/read", when(isBroken, page(status)))
			defer every(2*time.Second, func() { assert.True(t, c.read().ok()) })()
			for _, got := range together(100, func() reply { return c.call("resources/read", `{"uri":"broken"}`) }) {
				got.failed()
				assert.InDelta(t, 8, got.took.Seconds(), 2)
			}
		})
	}
}

func TestAUsersOwnBackOffInAQueue(t *testing.T) {
	fiveTimes := resilientmcp.WithBackOff(func() backoff.BackOff {
		return backoff.WithMaxRetries(backoff.NewConstantBackOff(200*time.Millisecond), 5)
	})
	subtest(t, "ends in time, however many wait", func(t *testing.T, r *rig) {
		r.Always("resources/read", page(503))
		for _, got := range together(100, r.connect().read) {
			got.failed()
			assert.InDelta(t, 1.5, got.took.Seconds(), 0.7)
		}
	}, fiveTimes)
	subtest(t, "ends too if the queue has moved before", func(t *testing.T, r *rig) {
		wait := r.queueUp(100, page(429), r.connect().write)
		r.Next("tools/call", times(10, pass)...)
		r.Always("tools/call", page(429))
		begin := time.Now()
		assert.Equal(t, 10, successes(wait()))
		assert.Less(t, time.Since(begin), 3*time.Second)
	}, fiveTimes)
	subtest(t, "is not used up while the queue moves", func(t *testing.T, r *rig) {
		wait := r.queueUp(100, page(429), r.connect().write)
		r.Always("tools/call", after(time.Minute, pass))
		assert.Equal(t, 100, successes(wait()))
	}, fiveTimes)
}

func TestAResendThatTheServerRejectsMovesTheQueue(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.discovered()
		behind := new(mcptest.Gateway)
		behind.Always("tools/call", rpcError(400, "$id", -32602, "no such order"))
		r.SetBackend(behind)
		r.Always("tools/call", mcptest.Limit(5, page(429)))
		for _, got := range together(100, c.write) {
			assert.Equal(t, "no such order", got.response().Get("error.message").Str)
		}
	})
}

func TestAServerThatRunsOneSlowToolAtATimeServesAll(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		var running atomic.Int64
		r.Always("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
			defer running.Add(-1)
			if running.Add(1) > 1 {
				page(429)(w, req)
				return
			}
			after(5*time.Second, pass)(w, req)
		})
		assert.Equal(t, 30, successes(together(30, r.connect().write)))
	})
}

func TestOneTenants429sDoNotProlongAnOutage(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		ann, bob := r.client().with("Authorization", "ann").connect(), r.client().with("Authorization", "bob").connect()
		r.outageFor(10*time.Second, page(503))
		bob.read().failed()
		elapse(5 * time.Second)
		r.Always("tools/call", page(429))
		for range 5 {
			ann.write().failed()
			elapse(20 * time.Second)
		}
		r.Next("resources/read", page(503))
		bob.read().succeeded()
	})
}

func TestOneCallsTroubleCostsNoOtherItsResends(t *testing.T) {
	readFor := func(c *client, seconds int) {
		for range seconds {
			elapse(time.Second)
			c.read().succeeded()
		}
	}
	isBroken := func(req *mcptest.Request) bool { return strings.Contains(req.Body, "broken") }
	readBroken := func(c *client) func() reply {
		return start(func() reply { return c.call("resources/read", `{"uri":"broken"}`) })
	}
	subtest(t, "one that has failed for good", func(_ *testing.T, r *rig) {
		c := r.connect()
		r.Always("resources/read", when(isBroken, page(500)))
		broken := readBroken(c)
		readFor(c, 6)
		broken().failed()
		r.Mend()
		r.Next("resources/read", page(503))
		c.read().succeeded()
	})
	subtest(t, "one that waits for its Retry-After", func(_ *testing.T, r *rig) {
		c := r.connect()
		r.Next("resources/read", page(503), page(503).With("Retry-After", "25"))
		waiting := start(c.read)
		readFor(c, 10)
		r.Next("resources/read", page(503), page(503))
		c.read().succeeded()
		waiting().succeeded()
	})
	subtest(t, "those ahead of it, under a user's own BackOff", func(_ *testing.T, r *rig) {
		c := r.connect()
		r.Next("resources/read", times(6, page(503))...)
		r.Always("resources/read", when(isBroken, after(20*time.Millisecond, page(500))))
		for range 5 {
			defer readBroken(c)()
		}
		elapse(10 * time.Millisecond)
		c.read().succeeded()
	}, resilientmcp.WithBackOff(func() backoff.BackOff {
		return backoff.WithMaxRetries(backoff.NewConstantBackOff(200*time.Millisecond), 3)
	}))
}
