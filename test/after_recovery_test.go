package test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestToolHintsAreForgottenAfterARecovery(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.list().succeeded()
		require.True(t, c.resent("read"))

		r.restart()
		c.read().succeeded()
		assert.False(t, c.resent("read"), "the new server's tool of that name may write")

		c.list().succeeded()
		assert.True(t, c.resent("read"))
	}, resilientmcp.WithTrustedToolHints())
}

func TestARecoveredSessionIsToldOnceThatItIsInitialized(t *testing.T) {
	for name, recoverFirst := range map[string]bool{"the client's meets the loss": false, "the client's comes later": true} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.client()
			c = c.with("Mcp-Session-Id", c.initialize().succeeded().header.Get("Mcp-Session-Id"))
			r.restart()
			if recoverFirst {
				c.read().succeeded()
			}
			assert.Equal(t, 202, c.notify("notifications/initialized", "{}").status)

			require.Len(t, r.server.Sessions(), 1)
			recovered := r.server.Sessions()[0]
			toOthers := func(req *mcptest.Request) bool { return req.Session() != recovered.ID }
			assert.Len(t, slices.DeleteFunc(r.Seen("notifications/initialized"), toOthers), 1)
			assert.Empty(t, r.observed(resilientmcp.EventNotificationLost))
		})
	}
}

func TestAReplyThatTheClientResumesAfterARecoveryGoesToTheNewSession(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", stream(event(progress)).Then(hang))
		c.open(c.request(http.MethodPost, request("100", "tools/call", "{}"))) // keeps the old session in use
		r.forget()
		c.read().succeeded()

		r.Next("tools/call", stream("id: e1\n"+event(progress)).Then(hang))
		left := c.open(c.within(time.Second).request(http.MethodPost, request("7", "tools/call", "{}")))
		elapse(time.Second)

		r.Next("GET", stream(event(`{"jsonrpc":"2.0","id":7,"result":{}}`)))
		rest := c.with("Last-Event-ID", left.lastID()).listen()
		elapse(time.Second)
		assert.Equal(t, []string{"{}"}, rest.got("result"))
		assert.Equal(t, r.server.Sessions()[0].ID, r.last("GET").Session())
		assert.Equal(t, "e1", r.last("GET").Header.Get("Last-Event-ID"))
	}, resilientmcp.WithStatelessTools())
}

func TestAServerMayAskForRootsAsSoonAsItIsInitialized(t *testing.T) {
	for _, heldUp := range []string{"notifications/initialized", "logging/setLevel", "tools/call"} {
		subtest(t, "and hold up "+heldUp, func(t *testing.T, r *rig) {
			c := r.connect()
			c.call("logging/setLevel", `{"level":"debug"}`).succeeded()
			s := c.listen()
			r.restart()

			answered := make(chan struct{})
			r.Next("response", func(w http.ResponseWriter, req *mcptest.Request) {
				close(answered)
				pass(w, req)
			})
			r.Next(heldUp, func(w http.ResponseWriter, req *mcptest.Request) {
				r.server.Push(event(request("0", "roots/list", "{}")))
				select {
				case <-answered:
					pass(w, req)
				case <-req.Context().Done():
				}
			})
			call := start(c.write)
			elapse(time.Second)
			question := slices.Index(s.got("method"), "roots/list")
			require.NotEqual(t, -1, question)

			assert.Zero(t, c.post(`{"jsonrpc":"2.0","id":`+s.message(question).Get("id").Raw+`,"result":{"roots":[]}}`).took)
			assert.Equal(t, time.Second, call().succeeded().took)
			assert.Equal(t, "0", r.last("response").ID)
			assert.Equal(t, r.server.Sessions()[0].ID, r.last("response").Session())
		})
	}
}

func TestEveryWriteThatBeganBeforeTheLossWasReportedFails(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.restart()
		r.Next("initialize", after(time.Second, pass))
		var calls []func() reply
		var outcomes []func() resilientmcp.Outcome
		for range 5 {
			tracked, outcome := c.tracked()
			calls, outcomes = append(calls, start(tracked.write)), append(outcomes, outcome)
			elapse(100 * time.Millisecond)
		}
		c.read().succeeded()
		assert.True(t, c.tool("safe", "other").failed().Get("data.stateLost").Bool())

		for i, call := range calls {
			assert.Equal(t, i == 0, call().failed().Get("data.mayHaveRun").Bool(), "only the first was sent")
			require.ErrorIs(t, outcomes[i]().Err, resilientmcp.ErrStateLost)
		}
		assert.Zero(t, r.takeRuns("k"))
		failures := r.observed(resilientmcp.EventFailure)
		assert.Len(t, failures, 6)
		for _, e := range failures {
			require.ErrorIs(t, e.Err, resilientmcp.ErrStateLost)
		}
		c.writeRunsOnce().succeeded()
	}, resilientmcp.WithStatefulTools(), resilientmcp.WithRepeatableTools("safe"))
}

func TestAWriteThatWaitedThroughALossFails(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", page(429).With("Retry-After", "5"))
		tracked, outcome := c.tracked()
		waiting := start(tracked.write)
		r.restart()
		c.tool("other", "k").failed()
		c.tool("other", "k").succeeded()

		waiting().failed()
		require.ErrorIs(t, outcome().Err, resilientmcp.ErrStateLost)
		assert.Equal(t, 1, r.takeRuns("k"))
	}, resilientmcp.WithStatefulTools())
}

func TestEachLossOfStateIsReported(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c, outcome := r.connect().tracked()
		for range 3 {
			r.restart()
			c.write().failed()
			require.ErrorIs(t, outcome().Err, resilientmcp.ErrStateLost)
			c.write().succeeded()
		}
		r.Next("tools/call", page(502))
		c.write().failed()
		assert.NotErrorIs(t, outcome().Err, resilientmcp.ErrStateLost)
	}, resilientmcp.WithStatefulTools())
}

func TestASettingThatTheNewSessionRefusesIsReported(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.call("logging/setLevel", `{"level":"debug"}`).succeeded()
		r.restart()
		r.Next("logging/setLevel", rpcError(200, "$id", -32602, "no such level"))
		c.writeRunsOnce().succeeded()
		require.Len(t, r.observed(resilientmcp.EventFailure), 1)
		assert.Equal(t, "logging/setLevel", r.observed(resilientmcp.EventFailure)[0].Method)
	}, resilientmcp.WithTrustedGateways())
}

func TestARecoveryThatOneTokenFailsIsTriedWithAnother(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.restart()
		r.Next("resources/read", after(500*time.Millisecond, pass))
		r.Next("initialize", after(time.Second, page(401).With("WWW-Authenticate", "Bearer")))
		fresh := start(c.with("Authorization", "Bearer new").read)
		assert.Equal(t, 401, c.with("Authorization", "Bearer old").write().status)
		fresh().succeeded()
		assert.Equal(t, "Bearer new", r.last("initialize").Header.Get("Authorization"))
	}, resilientmcp.WithTrustedGateways())
}

func TestASignedAnswerToAQuestionOfTheNewSessionIsNotChanged(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		s := c.listen()
		r.restart()
		c.read().succeeded()
		r.server.Push(event(request("0", "roots/list", "{}")))
		question := slices.Index(s.got("method"), "roots/list")
		require.NotEqual(t, -1, question)

		c.with("Content-Digest", "sha-256=:AAAA:").post(`{"jsonrpc":"2.0","id":` + s.message(question).Get("id").Raw + `,"result":{}}`)
		assert.Zero(t, r.count("response"))
		assert.Len(t, r.observed(resilientmcp.EventNotificationLost), 1)
	})
}

func TestAQuestionInTheReplyToARestoredSettingReachesTheClient(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.call("logging/setLevel", `{"level":"debug"}`).succeeded()
		s := c.listen()
		r.restart()
		r.Next("logging/setLevel", stream(event(request("0", "roots/list", "{}"))+event("$answer")))
		c.writeRunsOnce().succeeded()
		assert.Contains(t, s.got("method"), "roots/list")
	}, resilientmcp.WithTrustedGateways())
}

func TestARateLimitDoesNotLeaveANewSessionUninitialized(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.forget()
		r.Next("notifications/initialized", page(429).With("Retry-After", "20"))
		c.writeRunsOnce().succeeded()
		require.Len(t, r.server.Sessions(), 1)
		assert.True(t, r.server.Sessions()[0].Initialized)
	}, resilientmcp.WithTrustedGateways())
}

func TestASubscriberHearsOfEachResourceAfterARecovery(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		listening := c.listen()
		want := []string{""} // The server has declared one list.
		for i := range 100 {
			want = append(want, fmt.Sprintf(`file:///"%d"`, i))
			c.call("resources/subscribe", fmt.Sprintf(`{"uri":%q}`, want[i+1])).succeeded()
		}
		c.call("resources/unsubscribe", fmt.Sprintf(`{"uri":%q}`, want[100])).succeeded()
		r.restart()
		elapse(time.Minute)
		assert.ElementsMatch(t, want[:100], listening.got("params.uri"))
	})
}

func TestARecoveryRestoresEverySubscription(t *testing.T) {
	const subscriptions = 300
	subscribeAll := func(r *rig) *client {
		c := r.connect()
		for i := range subscriptions {
			c.call("resources/subscribe", fmt.Sprintf(`{"uri":"r%d"}`, i)).succeeded()
		}
		r.Always("resources/subscribe", after(time.Second, pass))
		r.forget()
		return c
	}
	subtest(t, "eight at a time, in the background", func(t *testing.T, r *rig) {
		assert.Less(t, subscribeAll(r).read().succeeded().took, 3*time.Second)
		elapse(time.Minute)
		assert.Len(t, r.server.Sessions()[0].Subscriptions, subscriptions)
		perSecond := map[int64]int{}
		for _, req := range r.Seen("resources/subscribe")[subscriptions:] {
			perSecond[req.At.Unix()]++
		}
		assert.Equal(t, 8, slices.Max(slices.Collect(maps.Values(perSecond))))
	})
	subtest(t, "through a second loss", func(t *testing.T, r *rig) {
		c := subscribeAll(r)
		c.read().succeeded()
		elapse(5 * time.Second)
		c.loseUnnoticed()
		elapse(time.Minute)
		assert.Len(t, r.server.Sessions()[0].Subscriptions, subscriptions)
	})
	subtest(t, "through a short outage", func(t *testing.T, r *rig) {
		subscribeAll(r).read().succeeded()
		r.Mend()
		r.outage(page(502))
		elapse(time.Minute)
		assert.Len(t, r.server.Sessions()[0].Subscriptions, subscriptions)
	})
}
