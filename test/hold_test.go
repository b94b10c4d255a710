package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestEachNeedlessHoldRaisesTheBar(t *testing.T) {
	for name, connect := range map[string]func(*rig) *client{"a session": (*rig).connect, "no session": (*rig).discovered} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := connect(r)
			assert.Equal(t, 1, c.failuresUntilHeld())
			assert.Equal(t, 1, c.failuresUntilHeld(), "a real outage raises nothing")

			r.onLook(after(time.Millisecond, pass))
			together(10, c.afterA502().write)
			r.Mend()
			assert.Equal(t, 2, c.failuresUntilHeld(), "writes that were held together double it once")
			c.afterA502().afterA502().write().succeeded()
			assert.Equal(t, 4, c.failuresUntilHeld())

			for _, want := range []int{2, 1, 1} {
				for range 200 {
					c.read()
				}
				assert.Equal(t, want, c.failuresUntilHeld())
			}
		})
	}
	subtest(t, "and so does a write that meets trouble after its look", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.outage(page(502))
		time.AfterFunc(3*time.Second+time.Nanosecond, func() { r.Next("tools/call", page(502)) })
		c.write().mayHaveRun()
		c.write().succeeded()
		assert.Equal(t, 2, c.failuresUntilHeld())
	})
}

func TestAnEndpointLearnsHowLongItsSessionsMayRest(t *testing.T) {
	rested := func(r *rig) (a, b *client) {
		a, b = r.connect(), r.connect()
		elapse(100 * time.Second)
		a.read().succeeded()
		return a, b
	}
	for quiet, held := range map[time.Duration]bool{125 * time.Second: false, 126 * time.Second: true} {
		subtest(t, quiet.String(), func(t *testing.T, r *rig) {
			_, b := rested(r)
			elapse(quiet - 100*time.Second)
			assert.Equal(t, held, b.isHeld())
		})
	}
	subtest(t, "and forgets that at a loss", func(t *testing.T, r *rig) {
		a, b := rested(r)
		a.loseUnnoticed()
		assert.True(t, b.isHeld())
	})
	subtest(t, "and after ten minutes without an answer", func(t *testing.T, r *rig) {
		c := r.connect()
		elapse(time.Hour)
		c.read().succeeded()
		elapse(9 * time.Minute)
		assert.False(t, c.isHeld())
		elapse(10 * time.Minute)
		assert.True(t, c.isHeld())
	})
	subtest(t, "but not from a slow tool", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", after(5*time.Minute, pass))
		c.write().succeeded()
		elapse(time.Minute)
		assert.True(t, c.isHeld())
	})
}

func TestAStreamThatOpensAgainAtOnceHoldsNoWrite(t *testing.T) {
	const subscribe = `{"notifications":{"toolsListChanged":true}}`
	for method, listen := range map[string]func(*rig) *client{
		"GET": func(r *rig) *client { c := r.connect(); c.listen(); return c },
		"subscriptions/listen": func(r *rig) *client {
			c := r.discovered()
			c.open(c.request(http.MethodPost, request("1", "subscriptions/listen", subscribe)))
			return c
		},
	} {
		for firstTry, held := range map[string]bool{"opens": false, "fails": true} {
			subtest(t, method+"/the first try "+firstTry, func(t *testing.T, r *rig) {
				r.Next(method, stream(news("a")).Then(after(time.Minute, drop)))
				if held {
					r.Next(method, page(503))
				}
				r.Always(method, stream(news("b")).Then(hang))
				c := listen(r)
				elapse(time.Minute + 5*time.Second)
				assert.Equal(t, held, c.isHeld())
			})
		}
	}
}

func TestHeldWritesAreNotSentIntoALongOutage(t *testing.T) {
	for sessions, sent := range map[int]int{9: 0, 20: 1, 200: 1} {
		subtest(t, fmt.Sprint(sessions, " sessions"), func(t *testing.T, r *rig) {
			clients := r.sessions(sessions)
			for _, c := range clients {
				c.listen()
			}
			r.Always(mcptest.Any, page(502))
			r.restart()
			for _, got := range writeInEach(clients) {
				assert.InDelta(t, 8, got.took.Seconds(), 0.1)
			}
			assert.Equal(t, sent, r.count("tools/call"))
		})
	}
}

func TestManySessionsComeBackTogether(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		clients := r.sessions(300)
		clients[0].afterA502()
		r.outageFor(5*time.Second, page(502))
		r.forget()
		looks := make(chan int, 1)
		time.AfterFunc(5*time.Second-time.Millisecond, func() { looks <- r.count("ping") })

		for _, got := range writeInEach(clients) {
			assert.Less(t, got.succeeded().took, 6500*time.Millisecond)
		}
		assert.Equal(t, 300, r.takeRuns("k"))
		assert.LessOrEqual(t, <-looks, 300+50, "each looks at once, and then all take turns")
	}, resilientmcp.WithStatelessTools())
}

func TestSickSessionsHoldUpNoHealthyOne(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		sick, healthy := r.sessions(20), r.sessions(1)[0]
		r.Always(mcptest.Any, when(func(req *mcptest.Request) bool { return req.Session() != healthy.session() }, page(502)))
		for range 30 {
			go writeInEach(sick)
			elapse(time.Second)
			assert.Zero(t, healthy.write().succeeded().took)
		}
	})
}

func TestHeldWritesDoNotAllGoAtOnce(t *testing.T) {
	// arrivals returns when each of n writes reached the server, after the first.
	arrivals := func(r *rig, n int, every time.Duration, write func(*client) reply) (after []time.Duration) {
		c := r.discovered().afterA502()
		r.outageFor(4*time.Second, page(502))
		var writes []func() reply
		for range n {
			writes = append(writes, start(func() reply { return write(c) }))
			elapse(every)
		}
		for _, write := range writes {
			write().succeeded()
		}
		sent := r.Seen("tools/call")[1:]
		for _, req := range sent {
			after = append(after, req.At.Sub(sent[0].At))
		}
		return after
	}
	subtest(t, "they come twice as fast as they were made", func(t *testing.T, r *rig) {
		assert.Equal(t, 99*5*time.Millisecond, slices.Max(arrivals(r, 100, 10*time.Millisecond, (*client).write)))
	})
	subtest(t, "and at most 20 ms apart", func(t *testing.T, r *rig) {
		assert.Equal(t, []time.Duration{0, 20 * time.Millisecond, 40 * time.Millisecond}, arrivals(r, 3, time.Second, (*client).write))
	})
	subtest(t, "and within their deadlines", func(t *testing.T, r *rig) {
		hurried := func(c *client) reply { return c.within(5600 * time.Millisecond).write() }
		assert.Len(t, arrivals(r, 300, 10*time.Millisecond, hurried), 300)
	})
}

func TestRetryAfterMovesTheWindowAndDelaysNoLook(t *testing.T) {
	busy := page(503).With("Retry-After", "20")
	subtest(t, "a short outage", func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.outage(busy)
		assert.Less(t, c.write().succeeded().took, 5*time.Second)
	})
	subtest(t, "a long one", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always(mcptest.Any, busy)
		c.write().mayHaveRun()
		assert.EqualValues(t, 20, c.write().didNotRun().Get("data.retryAfterSeconds").Int())
		assert.InDelta(t, 28, r.last("ping").At.Sub(r.last("tools/call").At).Seconds(), 0.1)
	})
}

func TestALookStopsWhenNoWriteWaits(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.Always(mcptest.Any, page(502))
		c.within(time.Second).write().didNotRun()
		sent := r.fromNow()
		elapse(time.Minute)
		assert.Empty(t, sent())
	})
}

func TestARefusalAfterAnOutageGetsOneCheck(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().afterA502()
		r.forget()
		sent := r.fromNow()
		c.write().succeeded()
		assert.Equal(t, []string{"ping", "tools/list", "initialize", "notifications/initialized", "tools/call"}, sent())
	}, resilientmcp.WithStatelessTools())
}

func TestAnothersNeedlessHoldLetsNoWriteIntoAnOutage(t *testing.T) {
	subtest(t, "session", func(_ *testing.T, r *rig) {
		sick, healthy := r.connect(), r.connect()
		sick.afterA502()
		r.Always(mcptest.Any, when(func(q *mcptest.Request) bool {
			return q.Session() == sick.session() || strings.Contains(q.Body, "stray")
		}, page(502)))
		held := start(sick.write)
		elapse(time.Second)
		healthy.tool("write", "stray")
		healthy.tool("write", "x").succeeded()
		held().didNotRun()
	})
	subtest(t, "endpoint", func(_ *testing.T, r *rig) {
		a, expired := r.user("a"), r.user("expired")
		a.afterA502()
		r.Always(mcptest.Any, func(w http.ResponseWriter, q *mcptest.Request) {
			if strings.Contains(q.Header.Get("Authorization"), "expired") {
				loginChallenge(w, q)
			} else {
				page(502)(w, q)
			}
		})
		time.AfterFunc(3*time.Second, r.Mend)
		var held []func() reply
		for range 10 {
			held = append(held, start(a.write))
		}
		elapse(time.Second)
		expired.write()
		for _, write := range held {
			write().succeeded()
		}
	})
}

func TestALookThatMeetsALoginSaysNothingOfAQuietSpell(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.client().with("Authorization", "Bearer old").connect()
		elapse(2 * time.Hour)
		r.forget()
		r.Always(mcptest.Any, when(func(q *mcptest.Request) bool { return q.Header.Get("Authorization") == "Bearer old" }, loginChallenge))
		assert.Equal(t, 401, c.write().status)
		c.with("Authorization", "Bearer new").write().succeeded()
	})
}

func TestSubscriptionsThatReopenInAnyOrderHoldNoWrite(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.discovered()
		r.Always("subscriptions/listen", acknowledge(toolsFilter).Then(hang))
		for range 10 {
			r.subscribeTo(toolsFilter)
		}
		elapse(time.Minute)
		r.restart()
		elapse(10 * time.Second)
		assert.Equal(t, 20, r.count("subscriptions/listen"))
		assert.False(t, c.isHeld(), "held")
	})
}
