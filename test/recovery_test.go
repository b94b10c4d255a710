package test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestWhatCountsAsALostSession(t *testing.T) {
	for name, tc := range map[string]struct {
		fault mcptest.Fault
		lost  bool
	}{
		"Go":                  {respond(404, "text/plain", "session not found"), true},
		"TypeScript":          {respond(400, mcptest.JSON, `{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`), true},
		"Python":              {rpcError(404, `"server-error"`, -32600, "Session not found"), true},
		"under its own id":    {rpcError(404, "$id", -32001, "SESSION EXPIRED"), true},
		"a bare 404":          {respond(404, "", ""), true},
		"an unknown method":   {rpcError(404, "$id", -32601, "Method not found"), false},
		"a missing resource":  {rpcError(404, "$id", -32002, "session not found: chat://1"), false},
		"another 400":         {rpcError(400, "null", -32700, "Parse error"), false},
		"a 500 that says so":  {respond(500, "text/plain", "session not found"), false},
		"an error with a 200": {rpcError(200, "$id", -32000, "session not found"), false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", tc.fault)
			if tc.lost {
				r.onCheck(when(func(req *mcptest.Request) bool { return req.Session() == "session-000001" }, tc.fault))
			}
			assert.Equal(t, tc.lost, r.connect().write().response().Get("error.data.stateLost").Bool())
			assert.Equal(t, 1, r.count("tools/call"))
			assert.Equal(t, tc.lost, r.count("initialize") == 2)
		})
	}
}

func TestAToolsOwnErrorAboutASessionIsNoLoss(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("tools/call", rpcError(404, "$id", -32000, "Browser session b-17 not found").Late())
		assert.Contains(t, r.connect().write().response().Get("error.message").Str, "b-17")
		assert.Equal(t, 1, r.server.TakeRuns("k"))
		assert.Equal(t, 1, r.count("initialize"))
	})
}

func TestASessionSurvivesAHundredRestarts(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.call("logging/setLevel", `{"level":"debug"}`).succeeded()
		for _, uri := range []string{`a"\`, "b", "c"} {
			c.call("resources/subscribe", fmt.Sprintf(`{"uri":%q}`, uri)).succeeded()
		}
		c.call("resources/unsubscribe", `{"uri":"b"}`).succeeded()
		for range 100 {
			r.restart()
			assert.Equal(t, c.session(), c.write().succeeded().header.Get("Mcp-Session-Id"))
			require.Len(t, r.server.Sessions(), 1)
			s := r.server.Sessions()[0]
			assert.True(t, s.Initialized)
			assert.Equal(t, "debug", s.Level)
			assert.ElementsMatch(t, []string{`a"\`, "c"}, s.Subscriptions)
		}
		assert.Equal(t, 100, r.server.TakeRuns("k"))
		assert.Len(t, r.observed(resilientmcp.EventSessionRecovered), 100)
		assert.JSONEq(t, gjson.Get(r.Seen("initialize")[0].Body, "params").Raw, gjson.Get(r.last("initialize").Body, "params").Raw)

		c.delete()
		assert.Empty(t, r.server.Sessions())
	}, seamless)
}

func TestRequestsShareOneRecovery(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.restart()
		r.Next("initialize", after(2*time.Second, pass))
		leader := start(c.within(time.Second).write)
		assert.Equal(t, 200, c.inParallel(200, 200))
		require.ErrorIs(t, leader().err, context.DeadlineExceeded)
		assert.Equal(t, 2, r.count("initialize"))
		assert.Zero(t, r.server.TakeRuns("k"))
	}, seamless)
}

func TestACallThatMayHaveRunIsNotRunAgain(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", hang.Late(), stream("id: e1\ndata:\n\n").Then(hang).Late())
		plain, resumable := start(c.write), start(c.write)
		r.restart()
		c.list().succeeded()
		assert.True(t, plain().failed().Get("data.mayHaveRun").Bool())
		assert.True(t, resumable().failed().Get("data.mayHaveRun").Bool())
		assert.Equal(t, 2, r.server.TakeRuns("k"))
		assert.Zero(t, r.count("GET"), "an old event id must not reach the new session")
	})
}

func TestUsersKeepTheirOwnSessionsAndCredentials(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		clients := []*client{
			r.client().named("ann").with("Authorization", "old").connect().with("Authorization", "ann"),
			r.client().named("bob").with("Authorization", "old").connect().with("Authorization", "bob"),
		}
		r.restart()
		for _, c := range clients {
			assert.Equal(t, c.name, c.with("Mcp-Name", "write").write().response().Get("result.client").Str)
			assert.Equal(t, c.name, r.last("initialize").Header.Get("Authorization"))
			assert.Empty(t, r.last("initialize").Header.Get("Mcp-Name"))
		}
	}, seamless)
}

func TestAServerThatReusesSessionIDs(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		ann := r.client().named("ann").connect()
		r.server.Forget()
		ann.write().succeeded()

		r.SetBackend(new(mcptest.Server))
		bob := r.client().named("bob").connect()
		for _, c := range []*client{bob, ann, bob} {
			assert.Equal(t, c.name, c.write().response().Get("result.client").Str)
		}
	}, seamless)
}

func TestNothingCrossesIntoTheNewSession(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		question := event(request("0", "elicitation/create", "{}"))
		answer := func(id string) string { return `{"jsonrpc":"2.0","id":` + id + `,"result":{"action":"accept"}}` }
		c := r.connect()
		s := c.listen()
		r.server.Push("id: e1\n" + question)
		elapse(0)
		r.restart()
		c.list().succeeded()
		r.server.Push(question + event(notification("notifications/cancelled", `{"requestId":0}`)))
		elapse(time.Minute)
		assert.Equal(t, []string{"elicitation/create", "notifications/tools/list_changed", "elicitation/create", "notifications/cancelled"}, s.got("method"))
		assert.Empty(t, r.last("GET").Header.Get("Last-Event-ID"))

		newID := s.message(2).Get("id").Raw
		assert.NotEqual(t, "0", newID)
		assert.Equal(t, newID, s.message(3).Get("params.requestId").Raw)

		assert.Equal(t, 202, c.post(answer("0")).status)
		assert.Equal(t, 202, c.notify("notifications/cancelled", `{"requestId":1}`).status)
		assert.Zero(t, r.count("response")+r.count("notifications/cancelled"))
		assert.Len(t, r.observed(resilientmcp.EventNotificationLost), 1)

		c.post(answer(newID))
		assert.JSONEq(t, answer("0"), r.last("response").Body)

		r.Next("ping", hang)
		require.Error(t, c.within(time.Second).post(request("9", "ping", "{}")).err)
		c.notify("notifications/cancelled", `{"requestId":9}`)
		assert.Equal(t, 1, r.count("notifications/cancelled"))
	})
}

func TestAReplacedSessionThatLivesOnGetsItsAnswer(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		for _, old := range []string{"session-000001", "session-000002"} {
			r.Next("tools/call", stream(event(request("7", "elicitation/create", "{}"))).Then(hang))
			call := c.open(c.request(http.MethodPost, request("100", "tools/call", `{"name":"write"}`)))
			r.Next("tools/list", page(404), page(404)) // a proxy's, to the request and to the check
			c.list().succeeded()

			c.post(`{"jsonrpc":"2.0","id":` + call.message(0).Get("id").Raw + `,"result":{}}`)
			assert.Equal(t, old, r.last("response").Session())
			assert.Equal(t, "7", r.last("response").ID)
			require.NoError(t, call.Close())
		}
	}, resilientmcp.WithStatelessTools())
}

func TestACallCancelledDuringRecoveryIsNotSent(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.restart()
		r.Next("initialize", after(3*time.Second, pass))
		leader, follower := start(c.write), start(c.write)
		for _, id := range []string{"2", "3"} {
			go c.notify("notifications/cancelled", `{"requestId":`+id+`}`)
		}
		leader().failed()
		follower().failed()
		assert.Zero(t, r.server.TakeRuns("k"))
	})
}

func TestAListeningStreamAfterALoss(t *testing.T) {
	subtest(t, "waits for the next request", func(t *testing.T, r *rig) {
		c := r.connect()
		s := c.listen()
		r.restart()
		elapse(time.Hour)
		assert.Equal(t, 1, r.count("initialize"))
		assert.Equal(t, 2, r.count("GET"))

		c.list().succeeded()
		r.server.Push(news("a"))
		elapse(time.Second)
		assert.Equal(t, []string{"notifications/tools/list_changed", "a"}, s.got("method"))
	})
	subtest(t, "recovers by itself for a subscription", func(t *testing.T, r *rig) {
		c := r.connect()
		c.call("resources/subscribe", `{"uri":"a"}`).succeeded()
		c.listen()
		r.restart()
		elapse(time.Minute)
		require.Len(t, r.server.Sessions(), 1)
		assert.Equal(t, []string{"a"}, r.server.Sessions()[0].Subscriptions)
		assert.Equal(t, c.session(), r.Seen("ping")[0].Session())
		assert.Equal(t, r.server.Sessions()[0].ID, r.last("GET").Session())
	})
	subtest(t, "that a ping disproves starts no recovery", func(t *testing.T, r *rig) {
		c := r.connect()
		c.call("resources/subscribe", `{"uri":"a"}`).succeeded()
		r.Next("GET", stream(""), page(404))
		c.listen()
		elapse(time.Minute)
		assert.Equal(t, 3, r.count("GET"))
		assert.Equal(t, 1, r.count("initialize"))
	})
	subtest(t, "asks anew after a refusal", func(t *testing.T, r *rig) {
		r.Next("GET", page(405))
		c := r.connect()
		s := c.listen()
		r.server.Forget()
		c.list().succeeded()
		r.server.Push(news("a"))
		assert.Contains(t, s.got("method"), "a")
	})
}

func TestAProxysNotFoundDuringARedeploy(t *testing.T) {
	subtest(t, "with a session", func(t *testing.T, r *rig) {
		c := r.connect()
		r.outage(page(404))
		assert.True(t, c.write().failed().Get("data.mayHaveRun").Bool())
		c.write().succeeded()
		assert.Equal(t, 1, r.server.TakeRuns("k"))
	})
	subtest(t, "without one", func(_ *testing.T, r *rig) {
		c := r.client()
		c.discover().succeeded()
		r.outage(page(404))
		c.write().failed()
		c.list().succeeded()
	})
	subtest(t, "before a redirect", func(_ *testing.T, r *rig) {
		r.Next("tools/list", page(404))
		r.redirect()
		r.connect().list().succeeded()
	})
}

func TestWhenTheClientSeesTheLoss(t *testing.T) {
	subtest(t, "another version", func(t *testing.T, r *rig) {
		c := r.connect()
		r.restart()
		r.server.SetVersion("2025-03-26")
		assert.Equal(t, 404, c.write().status)
		assert.Empty(t, r.server.Sessions())
	})
	subtest(t, "recovery is off", func(t *testing.T, r *rig) {
		c := r.connect()
		r.restart()
		assert.Equal(t, 404, c.write().status)
	}, resilientmcp.WithoutSessionRecovery())
	subtest(t, "deleted", func(t *testing.T, r *rig) {
		c := r.connect()
		c.delete()
		assert.Equal(t, 404, c.write().status)
	})
	subtest(t, "deleted during recovery", func(t *testing.T, r *rig) {
		c := r.connect()
		r.restart()
		r.Next("notifications/initialized", after(time.Second, pass))
		call := start(c.write)
		c.delete()
		assert.Equal(t, 404, call().status)
		assert.Empty(t, r.server.Sessions())
	})
	subtest(t, "opened elsewhere", func(t *testing.T, r *rig) {
		assert.Equal(t, 404, r.client().with("Mcp-Session-Id", "foreign").write().status)
	})
}

func TestWithStatefulTools(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.write().succeeded()
		r.restart()
		c.list().succeeded()
		assert.Contains(t, c.write().failed().Get("message").Str, "set up in it, so redo that, and then call again; it did not run")
		c.write().succeeded()
		assert.Equal(t, 2, r.count("tools/call"))
	}, resilientmcp.WithStatefulTools())
}

func TestRecoveryKeepsAffinity(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.http.Jar, _ = cookiejar.New(nil)
		r.Next("initialize", pass.With("Set-Cookie", "node=1"), pass.With("Set-Cookie", "node=2"))
		c := r.connect()
		r.restart()
		c.write().succeeded()
		c.list().succeeded()
		for _, method := range []string{"notifications/initialized", "tools/call", "tools/list"} {
			assert.Equal(t, "node=2", r.last(method).Header.Get("Cookie"))
		}
	}, seamless)
}

func TestDeleteIsOneShortAttempt(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always(http.MethodDelete, hang)
		got := r.connect().delete()
		assert.Equal(t, 204, got.status)
		assert.Equal(t, 2*time.Second, got.took)
		assert.Equal(t, 1, r.count(http.MethodDelete))
	})
}
