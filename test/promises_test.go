package test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestA5xxFailsOneCall(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", after(time.Second, pass), page(502))
		beside := start(c.write)

		e := c.write().failed()
		assert.JSONEq(t, `{"method":"tools/call","httpStatus":502,"attempts":1,"retryAfterSeconds":0,"mayHaveRun":true}`, e.Get("data").Raw)
		assert.Equal(t, "tools/call failed: the server answered HTTP 502 Bad Gateway; it may have run.", e.Get("message").Str)

		beside().succeeded()
		c.write().succeeded()
		assert.Equal(t, 1, r.count("initialize"))
	})
}

func TestAToolIsResentOnlyWithTheOptIn(t *testing.T) {
	subtest(t, "with", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", page(504).Late())
		c.write().succeeded()
		assert.Equal(t, 2, r.server.TakeRuns("k"))
		assert.Equal(t, c.session(), r.last("tools/call").Session())
	}, resilientmcp.WithRepeatableTools("write"))

	subtest(t, "without", func(t *testing.T, r *rig) {
		r.Next("tools/call", page(504).Late())
		r.connect().write().failed()
		assert.Equal(t, 1, r.server.TakeRuns("k"))
	})
}

func TestA5xxOnInitializedDoesNotFailTheConnection(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("notifications/initialized", page(500))
		r.connect().list().succeeded()
		assert.Len(t, r.observed(resilientmcp.EventNotificationLost), 1)
	})
}

func TestA5xxOnTheProbeFailsTheConnection(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("server/discover", page(503))
		c := r.client()
		assert.Equal(t, 503, c.discover().httpError().StatusCode)
		e := c.initialize().httpError()
		assert.Equal(t, 503, e.StatusCode)
		assert.Contains(t, e.Error(), "WithProtocolFallback")
		assert.Zero(t, r.count("initialize"))
	})
}

func TestA5xxFromOAuthShowsNoBody(t *testing.T) {
	for name, send := range map[string]func(*rig) reply{
		"token":        func(r *rig) reply { return r.form("grant_type=authorization_code&code=c") },
		"registration": (*rig).register,
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always(mcptest.Any, page(500))
			got := send(r)
			e := got.httpError()
			assert.Equal(t, 500, e.StatusCode)
			assert.Equal(t, 1, r.count(mcptest.Any))
			assert.Contains(t, string(e.BodyPrefix()), mcptest.Secret)

			shown := r.logged()
			assert.Contains(t, shown, "status=500")
			for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
				shown += fmt.Sprintf(verb+verb+verb, got.err, e, *e)
			}
			assert.NotContains(t, shown, mcptest.Secret)
			assert.NotContains(t, shown, fmt.Sprintf("%x", mcptest.Secret))
		})
	}
}

func TestAPOSTOnlyBridge(t *testing.T) {
	answers := map[string]mcptest.Fault{"JSON": pass, "SSE": stream(event("$answer"))}
	modes := map[string][]resilientmcp.Option{
		"default":   nil,
		"POST-only": {resilientmcp.WithPOSTOnly(nil)},
		"pinned":    {resilientmcp.WithPOSTOnly(nil), resilientmcp.WithProtocolVersion("2025-03-26", nil)},
	}
	for shape, answer := range answers {
		for mode, opts := range modes {
			subtest(t, shape+"/"+mode, func(t *testing.T, r *rig) {
				r.Always(http.MethodGet, page(405))
				r.Always(http.MethodDelete, page(405))
				r.Always("notifications/initialized", pass)
				r.Always(mcptest.Any, answer)

				begin := time.Now()
				c := r.connect()
				s := c.listen()
				c.list().succeeded()
				c.write().succeeded()
				require.True(t, s.isOpen())
				assert.Equal(t, 204, c.delete().status)
				assert.Zero(t, time.Since(begin), "nothing is waited for")

				others := r.count(http.MethodGet) + r.count(http.MethodDelete)
				assert.Equal(t, mode == "default", others > 0)
			}, opts...)
		}
	}
}

func TestErrorsHoldNoSecrets(t *testing.T) {
	const token, key, password = "token-0123456789", "key-0123456789", "password-0123456789"
	quoting := func(status int) mcptest.Fault {
		return func(w http.ResponseWriter, r *mcptest.Request) {
			rpcError(status, "$id", -32603, fmt.Sprint("bad ", r.URL, r.Session(), r.Header.Get("X-Auth-Token")))(w, r)
		}
	}
	for name, fault := range map[string]mcptest.Fault{
		"page": page(500), "page with 200": page(200), "page with 403": page(403), "page with 401": page(401),
		"drop": drop, "quoted in a 500": quoting(500), "quoted in a 422": quoting(422),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			stranger := r.client().at("http://me:"+password+"@mcp.test/mcp?api_key="+key).with("X-Auth-Token", token)
			c := stranger.connect()
			r.Always(mcptest.Any, fault)
			replies := []reply{c.write(), c.list(), c.notify("notifications/progress", "{}"), c.delete()}
			if name != "drop" { // http.Client puts the URL around a handshake's network error
				replies = append(replies, stranger.initialize())
			}
			shown := r.logged()
			for _, got := range replies {
				shown += fmt.Sprint(got.err, got.body)
			}
			assert.Contains(t, shown, `"error"`)
			for _, secret := range []string{token, key, password, c.session(), mcptest.Secret} {
				assert.NotContains(t, shown, secret)
			}
		})
	}
}

func TestErrorsHoldNoTokenThatTheBaseAdded(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		const token = "token-0123456789"
		network := r.network.Transport()
		r.setBase(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			req.Header.Set("Authorization", "Bearer "+token)
			return network.RoundTrip(req)
		})
		r.Next("tools/call", rpcError(500, "$id", -32603, "bad "+token))
		assert.Equal(t, "bad [redacted]", r.connect().write().failed().Get("data.serverError.message").Str)
	})
}
