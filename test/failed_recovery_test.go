package test

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFailedRecoveryCostsOneRequest(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{
		"503": page(503), "404": page(404), "400": page(400), "hang": hang, "HTML": page(200),
		"refusal": rpcError(200, "$id", -32603, mcptest.Secret), "redirect": respond(307, "", "").With("Location", "/moved"),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.restart()
			r.Always("initialize", fault)
			e := c.write().failed()
			assert.Contains(t, e.Get("message").Str, "could not be recovered")
			assert.False(t, e.Get("data.mayHaveRun").Bool())

			r.Mend()
			before := r.count(mcptest.Any)
			c.write().succeeded()
			assert.Equal(t, c.session(), r.Seen(mcptest.Any)[before].Session())
			assert.Zero(t, r.count("/moved"))
		}, resilientmcp.WithTrustedGateways())
	}
}

func TestARecoveryThatNeedsALoginGetsTheChallenge(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.restart()
		r.Next("initialize", page(401).With("WWW-Authenticate", "Bearer"))
		got := c.write()
		assert.Equal(t, 401, got.status)
		assert.Equal(t, "Bearer", got.header.Get("WWW-Authenticate"))
		c.write().succeeded()
	}, resilientmcp.WithTrustedGateways())
}

func TestALossWhoseInitializeGetsA401NeedsALogin(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always(mcptest.Any, text(401, "Your session has expired. Log in again."))
		assert.Equal(t, 401, c.write().status)
		assert.Equal(t, 2, r.count("initialize"))

		r.Mend()
		c.writeRunsOnce().succeeded()
	})
}

func TestAClientThatSignsItsRequestsSeesALossThatOnlyItCanMend(t *testing.T) {
	for _, status := range []int{401, 403} {
		subtest(t, strconv.Itoa(status), func(t *testing.T, r *rig) {
			r.Always(mcptest.Any, when(func(req *mcptest.Request) bool { return req.Header.Get("X-Signature") == "" }, page(status)))
			c := r.client().with("X-Signature", "s").connect()
			r.forget()
			assert.Equal(t, 404, c.write().status)
			c.with("Mcp-Session-Id", "").connect().writeRunsOnce().succeeded()
		})
	}
}

func TestAnInterruptedRecoveryIsNotKept(t *testing.T) {
	for name, tc := range map[string]struct {
		method string
		fault  mcptest.Fault
	}{
		"no answer":        {"notifications/initialized", hang},
		"an expired token": {"resources/subscribe", page(401)},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			c.call("resources/subscribe", `{"uri":"a"}`).succeeded()
			r.restart()
			r.Next(tc.method, tc.fault)
			assert.True(t, c.list().response().Get("error").Exists())
			c.list().succeeded()
			require.Len(t, r.server.Sessions(), 1)
			assert.True(t, r.server.Sessions()[0].Initialized)
			assert.Equal(t, []string{"a"}, r.server.Sessions()[0].Subscriptions)
		})
	}
}

func TestAReadOutlivesARestartInTheMiddleOfARecovery(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		r.server.SetRefusal(page(404))
		c := r.connect()
		r.forget()
		r.Next("notifications/initialized", func(w http.ResponseWriter, req *mcptest.Request) {
			pass(w, req)
			r.forget()
		})
		c.read().succeeded()
	})
}

func TestAServerWithASingleSession(t *testing.T) {
	refuseInitialize := after(time.Second, rpcError(400, "null", -32600, "Invalid Request: Server already initialized"))
	for name, stray := range map[string]mcptest.Fault{"known": knownRefusal, "unknown": page(404)} {
		subtest(t, "loses no other call to a stray 404/"+name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always("initialize", refuseInitialize)
			r.Next("resources/read", stray)
			strayed := start(c.read)
			assert.Equal(t, 20, successes(together(20, c.write)))
			strayed().succeeded()
		})
	}
	subtest(t, "gets the calls that waited on a failed recovery under the old id", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("initialize", refuseInitialize)
		r.Next("resources/read", knownRefusal)
		r.onCheck(append(times(4, knownRefusal), pass)...)
		strayed := start(c.read)
		require.Equal(t, 2, r.count("initialize"))

		assert.Equal(t, 20, successes(together(20, c.write)))
		assert.Equal(t, 20, r.takeRuns("k"))
		assert.Equal(t, c.session(), r.last("tools/call").Session())
		strayed().response()
	})
}

func TestAServerThatLosesEverySessionIsGivenUpOn(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
			r.server.Forget()
			pass(w, req)
		})
		r.connect().write().failed()
		assert.Equal(t, 3, r.count("initialize"))
	}, seamless)
}

func TestFruitlessRecoveriesDoNotFillTheServer(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("notifications/initialized", pass)
		r.Always(mcptest.Any, when(func(req *mcptest.Request) bool { return req.Session() != "" }, knownRefusal))
		for r.count("initialize") < 1+5 {
			require.Less(t, r.count("tools/call"), 100)
			c.write().failed()
		}
		fifth := r.last("initialize").At
		for time.Since(fifth) < 29*time.Second {
			assert.Equal(t, "false", c.within(900*time.Millisecond).write().failed().Get("data.mayHaveRun").Raw)
			elapse(100 * time.Millisecond)
		}
		assert.Equal(t, 1+5, r.count("initialize"))

		r.Mend()
		r.forget()
		elapse(2 * time.Second)
		c.writeRunsOnce().succeeded()
	}, resilientmcp.WithTrustedGateways())
}

func TestRecoveriesWhoseInitializeFailsLateDoNotFillTheServer(t *testing.T) {
	for name, tc := range map[string]struct {
		answer mcptest.Fault
		most   int
	}{
		"a 504":    {page(504), 15}, // The first recovery resends for a whole window.
		"a page":   {page(200), 15},
		"an error": {rpcError(200, "$id", -32603, "the database is down"), 0},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.forget()
			r.Always("initialize", tc.answer.Late())
			for begin := time.Now(); time.Since(begin) < 29*time.Second; elapse(100 * time.Millisecond) {
				c.write().failed()
			}
			assert.LessOrEqual(t, r.count("initialize"), 1+15)
			assert.LessOrEqual(t, len(r.server.Sessions()), tc.most)
		})
	}
}

func TestARecoveryResendsItsInitializeThoughTheLastSessionWentUnused(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.forget()
		c.write().failed()
		require.Equal(t, 2, r.count("initialize"))

		r.forget()
		r.Next("initialize", times(5, page(502))...)
		c.list().succeeded()
	})
}
