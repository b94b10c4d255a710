package test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestAHandshakeRidesOutAnOutage(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.outage(page(502))
		r.client().within(5 * time.Second).discover().succeeded()
		assert.Greater(t, r.count("server/discover"), 2)
	})
}

func TestAHandshakesWaitsAreShort(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("initialize", page(502))
		assert.Less(t, r.client().initialize().succeeded().took, 2*time.Second)
	}, resilientmcp.WithBackOff(func() backoff.BackOff { return backoff.NewConstantBackOff(time.Minute) }))
}

func TestAFailedHandshakeIsTyped(t *testing.T) {
	subtest(t, "status", func(t *testing.T, r *rig) {
		r.Always("initialize", page(429).With("Retry-After", "60"))
		e := r.client().initialize().httpError()
		assert.EqualExportedValues(t, &resilientmcp.HTTPError{StatusCode: 429, Method: "initialize", Attempts: 1, RetryAfter: time.Minute}, e)
	})
	subtest(t, "network", func(t *testing.T, r *rig) {
		r.network.Down()
		assert.ErrorIs(t, r.client().initialize().err, syscall.ECONNREFUSED)
	})
	subtest(t, "HTML", func(t *testing.T, r *rig) {
		r.Always("initialize", page(200))
		assert.Contains(t, r.client().initialize().httpError().Error(), "HTML with status 200")
	})
	subtest(t, "as a response, if the URL has a query", func(t *testing.T, r *rig) {
		r.Always("server/discover", page(503))
		c := r.client().at(endpoint + "?key=1")
		for _, got := range []reply{c.discover(), c.initialize()} {
			assert.Equal(t, 503, got.status)
			assert.EqualValues(t, resilientmcp.CodeTransportFailure, got.response().Get("error.code").Int())
		}
		assert.Zero(t, r.count("initialize"))
	})
}

func TestWhichProbesFallBack(t *testing.T) {
	for name, tc := range map[string]struct {
		fault     mcptest.Fault
		fallsBack bool
		sent      int // or zero for many
	}{
		"500":                        {page(500), false, 0},
		"501":                        {page(501), false, 1},
		"429":                        {page(429), false, 0},
		"drop":                       {drop, false, 0},
		"slow 503s":                  {after(2*time.Second, page(503)), false, 0},
		"503 that names it":          {respond(503, "text/plain", "upstream failed: server/discover"), false, 0},
		"400":                        {rpcError(400, "null", -32000, "No valid session ID provided"), true, 1},
		"404":                        {page(404), true, 1},
		"401":                        {page(401), true, 1},
		"500 with -32601":            {rpcError(500, "$id", -32601, "no"), true, 1},
		"500 that names it":          {respond(500, "text/plain", "Missing handler for server/discover"), true, 1},
		"an error in band":           {rpcError(200, "$id", -32601, "no"), true, 1},
		"202":                        {respond(202, "", ""), true, 2},
		"an answer that never comes": {hang, true, 1},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("server/discover", tc.fault)
			c := r.client()
			assert.NotContains(t, c.within(5*time.Second).discover().body, mcptest.Secret)
			assert.Equal(t, tc.fallsBack, c.initialize().err == nil)
			assert.Equal(t, tc.fallsBack, r.count("initialize") > 0)
			if tc.sent > 0 {
				assert.Equal(t, tc.sent, r.count("server/discover"))
			}
		})
	}
}

func TestNegotiationKeepsStatusAndError(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		const refusal = `{"code":-32022,"message":"unsupported","data":{"supported":["2025-11-25"]}}`
		r.Next("server/discover", page(503), respond(400, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"error":`+refusal+`}`).With("X-Protocol", "old"))
		got := r.client().discover()
		assert.Equal(t, 400, got.status)
		assert.Equal(t, "old", got.header.Get("X-Protocol"))
		assert.JSONEq(t, refusal, got.response().Get("error").Raw)
	})
}

func TestAFailedProbeStopsOnlyItsOwnInitialize(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("server/discover", page(501))
		c := r.client().with("Authorization", "Bearer a")
		live := c.connect()
		require.Error(t, c.discover().err)

		c.with("Authorization", "Bearer b").initialize().succeeded()
		c.named("other").initialize().succeeded()
		c.at(endpoint + "?tenant=b").initialize().succeeded()
		r.server.Forget()
		live.list().succeeded()

		require.Error(t, c.initialize().err)
		c.initialize().succeeded()

		require.Error(t, c.discover().err)
		elapse(time.Minute)
		c.initialize().succeeded()
	})
}

func TestACancelledProbeLeavesNoMark(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("server/discover", page(503))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		require.ErrorIs(t, r.client().in(ctx).discover().err, context.Canceled)
		r.client().initialize().succeeded()
	})
}

func TestWithProtocolFallback(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("server/discover", page(503))
		require.Error(t, r.client().discover().err)
		r.Mend()
		r.client().initialize().succeeded()
	}, resilientmcp.WithProtocolFallback())
}

func TestThePinAppliesToMatchingURLs(t *testing.T) {
	isBridge := func(u *url.URL) bool { return strings.HasPrefix(u.Path, "/bridge") }
	test(t, func(t *testing.T, r *rig) {
		offered := func() string { return gjson.Get(r.last("initialize").Body, "params.protocolVersion").Str }
		bridge := r.client().at(origin + "/bridge")
		assert.EqualValues(t, -32601, bridge.discover().response().Get("error.code").Int())
		assert.Zero(t, r.count("server/discover"))
		bridge.connect().listen()
		assert.Equal(t, "2025-03-26", offered())
		assert.Zero(t, r.count("GET"))

		r.client().discover().succeeded()
		r.connect().listen()
		assert.Equal(t, version, offered())
		assert.Equal(t, 1, r.count("GET"))
	}, resilientmcp.WithProtocolVersion("2025-03-26", isBridge), resilientmcp.WithPOSTOnly(isBridge))
}

func TestALegacyAnswerToALaterProbeClearsTheMark(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.client()
		r.Next("server/discover", page(503), hang, asJSON(`{"jsonrpc":"2.0","id":$id,"result":{"supportedVersions":["2025-11-25"]}}`))
		require.Error(t, c.within(time.Second).discover().err)
		c.discover().succeeded()
		c.initialize().succeeded()
	})
}

func TestAnEndpointEventFailsAHandshakeAtOnce(t *testing.T) {
	for _, events := range []string{"event: endpoint\ndata: /messages\n\n", ": hi\r\n\r\nevent:endpoint\r\ndata:/messages\r\n\r\n"} {
		test(t, func(t *testing.T, r *rig) {
			r.Always("initialize", stream(events).Then(hang))
			got := r.client().within(time.Minute).initialize()
			assert.Contains(t, fmt.Sprint(got.err, got.body), "HTTP+SSE")
			assert.Zero(t, got.took)
		})
	}
}
