package test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheExportedValuesAreComparable(t *testing.T) {
	for _, value := range []any{resilientmcp.Event{}, resilientmcp.Outcome{}} {
		assert.True(t, reflect.TypeOf(value).Comparable(), "%T", value)
	}
}

func TestEveryEndingIsReportedOnce(t *testing.T) {
	const answered, inError, failed, abandoned = resilientmcp.EndedAnswered, resilientmcp.EndedError, resilientmcp.EndedFailed, resilientmcp.EndedAbandoned
	for name, tc := range map[string]struct {
		fault            mcptest.Fault
		ending           resilientmcp.Ending
		status, attempts int
	}{
		"a result":              {pass, answered, 200, 1},
		"a result in a stream":  {stream(event(progress)).Then(after(time.Second, stream(event("$answer")))), answered, 200, 1},
		"a repaired result":     {text(200, "$answer"), answered, 200, 1},
		"a result, resent":      {inTurn(page(429), page(429), pass), answered, 200, 3},
		"a result, resumed":     {cutAfterID, answered, 200, 1},
		"an error":              {rpcError(200, "$id", -32602, "no"), inError, 200, 1},
		"an error in a stream":  {stream(event(progress) + event(`{"jsonrpc":"2.0","id":$id,"error":{"code":1,"message":"no"}}`)), inError, 200, 1},
		"an error, checked":     {rpcError(200, "$id", -32000, "browser session expired"), inError, 200, 1},
		"an error in a 4xx":     {rpcError(422, "$id", -32602, "no"), failed, 422, 1},
		"a 502":                 {page(502), failed, 502, 1},
		"a 401":                 {page(401), failed, 401, 1},
		"a dropped connection":  {drop, failed, 0, 1},
		"a cut stream":          {stream(event(progress)).Then(drop), failed, 200, 1},
		"a hang":                {hang, abandoned, 0, 1},
		"a hang in a stream":    {stream(event(progress)).Then(hang), abandoned, 200, 1},
		"a hang after a resend": {inTurn(page(429), hang), abandoned, 0, 2},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			reports := r.watch()
			c := r.connect()
			reports.take()
			r.Always("tools/call", after(time.Second, tc.fault))
			r.Next("GET", theRest)
			got := c.within(time.Minute).write()

			report := reports.takeOne(t)
			if tc.ending != abandoned {
				assert.Equal(t, tc.ending == failed, report.Err != nil)
			}
			report.Err = nil
			assert.Equal(t, resilientmcp.Report{
				Server: "mcp.test", Method: "tools/call", Tool: "write",
				Duration: got.took, Attempts: tc.attempts, StatusCode: tc.status, Ending: tc.ending, MayHaveRun: true,
			}, report)
		})
	}
}

func TestACallerThatLeavesIsReported(t *testing.T) {
	subtest(t, "from a hanging server, with no event", func(t *testing.T, r *rig) {
		reports := r.watch()
		r.Always("tools/call", hang)
		together(5, r.client().within(time.Minute).write)
		all := reports.take()
		assert.Len(t, all, 5)
		for _, report := range all {
			assert.Equal(t, resilientmcp.EndedAbandoned, report.Ending)
		}
		assert.Empty(t, r.logged())
	})
	subtest(t, "between attempts", func(t *testing.T, r *rig) {
		reports := r.watch()
		r.Next("tools/call", page(429).With("Retry-After", "20"))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		r.client().in(ctx).write()
		assert.Equal(t, resilientmcp.EndedAbandoned, reports.takeOne(t).Ending)
	})
	for name, tc := range map[string]struct {
		events string
		ending resilientmcp.Ending
	}{
		"by closing the body":      {event(progress), resilientmcp.EndedAbandoned},
		"but not after its answer": {event(progress) + event(response7), resilientmcp.EndedAnswered},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			reports := r.watch()
			r.Next("tools/call", stream(tc.events).Then(hang))
			c := r.client()
			s := c.open(c.request(http.MethodPost, request("7", "tools/call", "{}")))
			require.NoError(t, s.Close())
			require.NoError(t, s.Close())
			assert.Equal(t, tc.ending, reports.takeOne(t).Ending)
		})
	}
}

func TestWhichRequestsAreReported(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		reports := r.watch()
		r.Always("/token", asJSON("{}"))
		r.Next(http.MethodPost, answerBatch(2))

		r.client().discover()
		c := r.connect()
		c.listen()
		r.restart()
		c.read().succeeded() // the check and the recovery are the transport's own
		c.post("[" + request("7", "ping", "{}") + "," + request("8", "ping", "{}") + "]")
		r.form("grant_type=refresh_token")
		c.delete()
		r.oauth("/upload", "image/png").post("\x89PNG")

		var methods []string
		for _, report := range reports.take() {
			methods = append(methods, report.Method)
			assert.Equal(t, resilientmcp.EndedAnswered, report.Ending, report.Method)
		}
		assert.Equal(t, []string{"server/discover", "initialize", "notifications/initialized", "resources/read", "", ""}, methods)
	})
}

func TestAReportsError(t *testing.T) {
	subtest(t, "of a lost notification", func(t *testing.T, r *rig) {
		reports := r.watch()
		r.Next("notifications/progress", page(502))
		require.Equal(t, 202, r.client().post(progress).status)
		report := reports.takeOne(t)
		assert.Equal(t, resilientmcp.EndedFailed, report.Ending)
		assert.Equal(t, 502, report.StatusCode)
	})
	subtest(t, "can be unwrapped", func(t *testing.T, r *rig) {
		reports := r.watch()
		r.network.Down()
		r.client().initialize()
		assert.ErrorIs(t, reports.takeOne(t).Err, syscall.ECONNREFUSED)
	})
	subtest(t, "tells of lost state", func(t *testing.T, r *rig) {
		reports := r.watch()
		c := r.connect()
		r.restart()
		reports.take()
		c.write().failed()
		assert.ErrorIs(t, reports.takeOne(t).Err, resilientmcp.ErrStateLost)
	}, resilientmcp.WithStatefulTools())
	subtest(t, "does not print the base's", func(t *testing.T, r *rig) {
		reports, noToken := r.watch(), errors.New("no token for "+mcptest.Secret)
		r.wrap(roundTripperFunc(func(*http.Request) (*http.Response, error) { return nil, noToken }))
		r.client().write()
		report := reports.takeOne(t)
		assert.Equal(t, resilientmcp.EndedFailed, report.Ending)
		require.ErrorIs(t, report.Err, noToken)
		assert.NotContains(t, report.Err.Error(), mcptest.Secret)
	})
}

func TestRequestObserversAddUpAndGetTheContext(t *testing.T) {
	type key struct{}
	var values []any
	note := resilientmcp.WithRequestObserver(func(ctx context.Context, _ resilientmcp.Report) { values = append(values, ctx.Value(key{})) })
	test(t, func(t *testing.T, r *rig) {
		r.client().in(context.WithValue(t.Context(), key{}, "mine")).write().succeeded()
		assert.Equal(t, []any{"mine", "mine"}, values)
	}, note, resilientmcp.WithRequestObserver(nil), note)
}

func TestTheGatewaysRequestIDIsKept(t *testing.T) {
	for _, header := range []string{"X-Request-Id", "Cf-Ray", "X-Amzn-Requestid"} {
		subtest(t, header, func(t *testing.T, r *rig) {
			reports := r.watch()
			c, outcome := r.client().tracked()
			r.Next("tools/call", pass.With(header, "one"), page(429).With(header, "two"), page(502).With(header, "three"))
			c.write().succeeded()
			assert.Equal(t, "one", outcome().RequestID)
			assert.Equal(t, "one", reports.takeOne(t).RequestID)

			c.write().failed()
			var cause *resilientmcp.HTTPError
			require.ErrorAs(t, outcome().Err, &cause)
			assert.Equal(t, []string{"three", "three", "three"}, []string{outcome().RequestID, cause.RequestID, reports.takeOne(t).RequestID})

			r.Next("initialize", page(501).With(header, "four"))
			assert.Equal(t, "four", r.client().initialize().httpError().RequestID)
		})
	}
	subtest(t, "of a stream that the caller left", func(t *testing.T, r *rig) {
		reports := r.watch()
		r.Next("tools/call", stream(event(progress)).With("X-Request-Id", "one").Then(hang))
		r.client().within(time.Second).write()
		assert.Equal(t, "one", reports.takeOne(t).RequestID)
	})
	subtest(t, "of a stream whose headers the caller changes", func(t *testing.T, r *rig) {
		reports := r.watch()
		r.Next("tools/call", stream(event(progress)+event("$answer")).With("X-Request-Id", "one"))
		resp, err := r.http.Do(r.client().request(http.MethodPost, request("7", "tools/call", "{}")))
		require.NoError(t, err)
		clear(resp.Header)
		_, err = io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, "one", reports.takeOne(t).RequestID)
	})
	subtest(t, "within a bound", func(t *testing.T, r *rig) {
		r.Next("initialize", page(501).With("X-Request-Id", strings.Repeat("x", 1<<16)))
		assert.LessOrEqual(t, len(r.client().initialize().httpError().RequestID), 1<<10)
	})
}

func TestWithNameTellsServersOnOneHostApart(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		reports := r.watch()
		r.Always("tools/call", page(502))
		for i, want := range []struct{ path, name, server string }{{"/other", "", "mcp.test"}, {"/a", "orders", "orders"}, {"/b", "a \"b\"\n", "a \"b\"\n"}} {
			r.client().at(origin + want.path).write().failed()
			e := r.observed(resilientmcp.EventFailure)[i]
			assert.Equal(t, []string{want.name, want.server, "mcp.test"}, []string{e.Name, e.Server(), e.Host})
			assert.Equal(t, want.server, reports.takeOne(t).Server)
		}
		lines := strings.Split(strings.TrimSpace(r.logged()), "\n")
		require.Len(t, lines, 3)
		assert.NotContains(t, lines[0], "server=")
		assert.Contains(t, lines[1], "server=orders")
	}, resilientmcp.ForEndpoint(under("/a"), resilientmcp.WithName("orders")), resilientmcp.ForEndpoint(under("/b"), resilientmcp.WithName("a \"b\"\n")))
}
