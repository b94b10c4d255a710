package test

import (
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestAProbeThatGetsA403(t *testing.T) {
	subtest(t, "is resent, for a CDN may have sent it", func(t *testing.T, r *rig) {
		r.Next("server/discover", page(403))
		r.client().discover().succeeded()
		assert.Empty(t, r.observed(resilientmcp.EventFallback))
	})
	for name, tc := range map[string]struct {
		fault mcptest.Fault
		sent  int
	}{
		"is resent only once":     {page(403), 2},
		"with an error is not":    {rpcError(403, "$id", -32000, "not allowed"), 1},
		"with a challenge is not": {page(403).With("WWW-Authenticate", "Bearer"), 1},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("server/discover", tc.fault)
			assert.Equal(t, 403, r.client().discover().status)
			assert.Equal(t, tc.sent, r.count("server/discover"))
			r.client().initialize().succeeded()
		})
	}
}

func TestA500IsALegacyVerdictOnlyIfItSaysThatTheMethodIsUnknown(t *testing.T) {
	for name, tc := range map[string]struct {
		fault     mcptest.Fault
		fallsBack bool
	}{
		"Java's words":            {respond(500, mcptest.JSON, `{"message":"Missing handler for request type: server/discover"}`), true},
		"method not found":        {rpcError(500, "$id", -32603, "Method not found: server/discover"), true},
		"unknown method":          {respond(500, mcptest.JSON, `{"error":"Unknown method server\/discover"}`), true},
		"unknown JSON-RPC method": {rpcError(500, "$id", -32603, "Unknown JSON-RPC method: server/discover"), true},
		"does not exist":          {rpcError(500, "$id", -32603, "Method 'server/discover' does not exist"), true},
		"an exception's name":     {text(500, "MethodNotFoundException"), true},
		"a code's name":           {respond(500, mcptest.JSON, `{"error":"invalid_method"}`), true},
		"an invalid request":      {rpcError(500, "$id", -32603, "Invalid request to the database in server/discover"), false},
		"a failure":               {text(500, "database is down while handling server/discover"), false},
		"a failure, as JSON":      {rpcError(500, "$id", -32603, "server/discover: connection pool exhausted"), false},
		"an echo":                 {respond(500, mcptest.JSON, `{"error":"internal","request":{"method":"server/discover"}}`), false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("server/discover", tc.fault)
			r.client().discover()
			assert.Equal(t, tc.fallsBack, r.client().initialize().ok())
		})
	}
}

func TestEveryFallbackAfterAFaultIsReported(t *testing.T) {
	for name, tc := range map[string]struct {
		fault    mcptest.Fault
		option   resilientmcp.Option
		reported int
	}{
		"403":                     {fault: page(403), reported: 1},
		"a page with a 200":       {fault: page(200), reported: 1},
		"202":                     {fault: respond(202, "", ""), reported: 1},
		"no answer in time":       {fault: hang, reported: 1},
		"an attempt timeout":      {hang, resilientmcp.WithAttemptTimeout(100 * time.Millisecond), 1},
		"503, if that is allowed": {page(503), resilientmcp.WithProtocolFallback(), 1},
		"a legacy server's 400":   {fault: rpcError(400, "null", -32000, "No valid session ID provided")},
		"a legacy server's error": {fault: rpcError(200, "$id", -32601, "Method not found")},
		"a pin":                   {pass, resilientmcp.WithProtocolVersion(version, nil), 0},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("server/discover", tc.fault)
			r.client().within(time.Minute).discover()
			r.client().initialize().succeeded()
			assert.Len(t, r.observed(resilientmcp.EventFallback), tc.reported)
			if tc.reported > 0 {
				assert.Contains(t, r.logged(), `level=WARN msg="resilientmcp: protocol_fallback"`)
			}
		}, tc.option)
	}
	subtest(t, "but none that is stopped", func(t *testing.T, r *rig) {
		r.Always("server/discover", page(503))
		r.client().discover()
		assert.False(t, r.client().initialize().ok())
		assert.Empty(t, r.observed(resilientmcp.EventFallback))
	})
}

func TestAProbeWhoseResendIsCutShortByResendUntilHasFailed(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("server/discover", inTurn(page(503), hang))
		got := r.client().in(resilientmcp.ResendUntil(t.Context(), time.Now().Add(4*time.Second))).discover()
		assert.Equal(t, 503, got.httpError().StatusCode)
		assert.Equal(t, 4*time.Second, got.took)
		assert.False(t, r.client().initialize().ok())
	})
}

func TestAPinRefusesAnHTTPSSEClientsProbeByItsStatus(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		assert.Equal(t, 404, r.client().with("Accept", "").discover().status)
		assert.Zero(t, r.count(mcptest.Any))
	}, resilientmcp.WithProtocolVersion(version, nil))
}
