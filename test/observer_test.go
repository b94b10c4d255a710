package test

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEventsDescribeTheCall(t *testing.T) {
	type key struct{}
	var values []any
	test(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", page(429).With("Retry-After", "2"), page(502))
		got := r.connect().in(context.WithValue(t.Context(), key{}, "mine")).write()
		assert.Equal(t, []any{"mine", "mine"}, values)

		for i, want := range []resilientmcp.Event{
			{Kind: resilientmcp.EventResend, StatusCode: 429, Attempt: 1, Wait: got.took},
			{Kind: resilientmcp.EventFailure, StatusCode: 502, Attempt: 2, MayHaveRun: true},
		} {
			var cause *resilientmcp.HTTPError
			require.ErrorAs(t, r.events[i].Err, &cause)
			assert.Equal(t, want.StatusCode, cause.StatusCode)
			want.Host, want.Method, want.Tool, want.Err = "mcp.test", "tools/call", "write", cause
			assert.Equal(t, want, r.events[i])
		}
		assert.Contains(t, r.logged(), `level=INFO msg="resilientmcp: resend" host=mcp.test method=tools/call tool=write status=429 attempt=1 wait=2`)
		assert.Contains(t, r.logged(), `level=WARN msg="resilientmcp: failure" host=mcp.test method=tools/call tool=write status=502 attempt=2 error=`)
	}, resilientmcp.WithObserver(func(ctx context.Context, _ resilientmcp.Event) { values = append(values, ctx.Value(key{})) }))
}

func TestHealthyTrafficLogsNothingAboveDebug(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("server/discover", rpcError(400, "null", -32000, "no"))
		r.Next("initialize", page(401))
		r.Next("/.well-known/openid-configuration", page(404))
		r.Next("GET", stream(news("a")), page(405))
		r.Next("DELETE", page(405))
		r.Next("tools/call", stream("id: 1\ndata:\n\n: ping\n\n"+event(progress)+event("$answer")), rpcError(200, "$id", -32602, "no"))

		r.client().discover()
		r.client().initialize()
		r.metadata("/.well-known/openid-configuration")
		c := r.connect()
		c.listen()
		c.write().succeeded()
		c.write()
		elapse(time.Minute)
		c.delete()
		assert.Equal(t, 3, strings.Count(r.logged(), "level=DEBUG"))
		assert.Equal(t, 3, strings.Count(r.logged(), "level="))
	})
}

func TestOutcomes(t *testing.T) {
	for name, tc := range map[string]struct {
		faults []mcptest.Fault
		want   resilientmcp.Outcome
		failed bool
	}{
		"success":           {[]mcptest.Fault{page(429), pass}, resilientmcp.Outcome{StatusCode: 200, Attempts: 2, MayHaveRun: true}, false},
		"server's error":    {[]mcptest.Fault{rpcError(200, "$id", -32602, "no")}, resilientmcp.Outcome{StatusCode: 200, Attempts: 1, MayHaveRun: true}, false},
		"504":               {[]mcptest.Fault{page(504)}, resilientmcp.Outcome{StatusCode: 504, Attempts: 1, MayHaveRun: true}, true},
		"429":               {[]mcptest.Fault{page(429).With("Retry-After", "90")}, resilientmcp.Outcome{StatusCode: 429, Attempts: 1, RetryAfter: 90 * time.Second}, true},
		"401":               {[]mcptest.Fault{page(401).With("WWW-Authenticate", "Bearer")}, resilientmcp.Outcome{StatusCode: 401, Attempts: 1}, true},
		"401, no challenge": {[]mcptest.Fault{page(401)}, resilientmcp.Outcome{StatusCode: 401, Attempts: 1, MayHaveRun: true}, true},
		"cut stream":        {[]mcptest.Fault{cutStream}, resilientmcp.Outcome{StatusCode: 200, Attempts: 1, MayHaveRun: true}, true},
		"drop":              {[]mcptest.Fault{drop}, resilientmcp.Outcome{Attempts: 1, MayHaveRun: true}, true},
		"caller gives up":   {[]mcptest.Fault{hang}, resilientmcp.Outcome{Attempts: 1, MayHaveRun: true}, true},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			ctx, outcome := resilientmcp.TrackOutcome(t.Context())
			assert.Zero(t, outcome())
			r.Next("tools/call", tc.faults...)
			c := r.connect().in(ctx)
			c.within(time.Hour).write()
			c.notify("notifications/cancelled", `{"requestId":2}`)

			got := outcome()
			assert.Equal(t, tc.failed, got.Err != nil)
			got.Err = nil
			assert.Equal(t, tc.want, got)
		})
	}
	subtest(t, "the cause can be unwrapped", func(t *testing.T, r *rig) {
		ctx, outcome := resilientmcp.TrackOutcome(t.Context())
		r.network.Down()
		r.client().in(ctx).write().failed()
		require.ErrorIs(t, outcome().Err, syscall.ECONNREFUSED)
		assert.False(t, outcome().MayHaveRun)
	})
}
