package otelresilientmcp_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/otelresilientmcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
)

const (
	kind       = "resilientmcp.event.kind"
	mayHaveRun = "resilientmcp.request.may_have_run"
	serverName = "resilientmcp.server"
)

var (
	unavailable = mcptest.ErrorPage(http.StatusServiceUnavailable)
	forbidden   = mcptest.ErrorPage(http.StatusForbidden) // which holds no later call
)

func TestHealthyCallHasNoEvents(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.post(endpoint, request("tools/call", "write"))
		assert.Empty(t, r.series())
		assert.Empty(t, r.events())
	})
}

func TestResendsAndFailure(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		busy := mcptest.ErrorPage(http.StatusTooManyRequests).With("Retry-After", "2")
		r.Next("tools/call", busy, busy, unavailable)
		r.post(endpoint, request("tools/call", "write"))

		series := func(name string, status, count int) attrs {
			return attrs{
				kind: name, "count": count, "mcp.method.name": "tools/call", "gen_ai.tool.name": "write",
				serverName: "mcp.test:8080", "server.address": "mcp.test", "server.port": 8080,
				"http.response.status_code": status, "error.type": fmt.Sprint(status),
			}
		}
		failure := series("failure", 503, 1)
		failure[mayHaveRun] = true
		assert.ElementsMatch(t, []attrs{series("resend", 429, 2), failure}, r.series())

		events := r.events()
		require.Len(t, events, 3)
		assert.Subset(t, events[0], attrs{"name": "resilientmcp.resend", "gen_ai.tool.name": "write", "error.type": "429"})
		assert.NotContains(t, events[0], "http.request.resend_count")
		assert.InDelta(t, 2, events[0]["resilientmcp.wait"], 0.25)
		assert.Subset(t, events[1], attrs{"name": "resilientmcp.resend", "http.request.resend_count": 1})
		assert.Subset(t, events[2], attrs{"name": "resilientmcp.failure", "http.request.resend_count": 2})
		assert.NotContains(t, events[2], "resilientmcp.wait")
		assert.Contains(t, events[2]["resilientmcp.cause"], "503")
	})
}

func TestErrorType(t *testing.T) {
	for name, tt := range map[string]struct {
		fault           mcptest.Fault
		kind, errorType string
	}{
		"error status":  {mcptest.ErrorPage(http.StatusBadGateway), "failure", "502"},
		"HTML as a 200": {mcptest.ErrorPage(http.StatusOK), "failure", "bad_reply"},
		"cut stream":    {mcptest.CutStream, "failure", "bad_reply"},
		"wrong label":   {mcptest.Respond(http.StatusOK, "text/plain", "$answer"), "repair", "bad_reply"},
		"no answer":     {mcptest.Hang, "failure", "timeout"},
		"silent stream": {mcptest.Stream("").Then(mcptest.Hang), "failure", "timeout"},
		"dropped":       {mcptest.Drop, "failure", "network"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.Next("tools/call", tt.fault)
				r.post(endpoint, request("tools/call", "write"))
				assert.Equal(t, map[any]int{tt.kind: 1}, r.countBy(kind))
				assert.Equal(t, map[any]int{tt.errorType: 1}, r.countBy("error.type"))
			})
		})
	}
}

func TestRecoveredSessionIsNoError(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.openSession()
		r.server.Forget()
		r.post(endpoint, request("tools/list", ""))

		assert.Equal(t, map[any]int{"session_recovered": 1, "resend": 1}, r.countBy(kind))
		assert.Equal(t, map[any]int{nil: 1, "404": 1}, r.countBy("error.type"))
		assert.Len(t, r.events(), 2, "recovery runs apart, but under the caller's span")
	})
}

func TestServerAttributes(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always(mcptest.Any, unavailable)
		r.post("http://mcp.test/mcp", request("tools/call", "write"))
		r.post("http://[::1]:81/mcp", request("tools/call", "write"))
		assert.Equal(t, map[any]int{"mcp.test": 1, "::1": 1}, r.countBy("server.address"))
		assert.Equal(t, map[any]int{nil: 1, 81: 1}, r.countBy("server.port"))
	})
}

func TestNamesTellServersOfOneHostApart(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		isBilling := func(u *url.URL) bool { return u.Path == "/billing" }
		r.observeWith(resilientmcp.ForEndpoint(isBilling, resilientmcp.WithName("billing")))
		r.Always(mcptest.Any, unavailable)
		r.post("http://mcp.test/billing", request("tools/call", "write"))
		r.post("http://mcp.test/search", request("tools/call", "write"))

		want := map[any]int{"billing": 1, "mcp.test": 1}
		assert.Equal(t, want, r.countBy(serverName))
		assert.Equal(t, want, countBy(r.durations(), serverName))
		assert.Equal(t, map[any]int{"mcp.test": 2}, r.countBy("server.address"))
		require.Len(t, r.events(), 2)
		assert.Equal(t, "billing", r.events()[0][serverName])
	})
}

func TestNamesAreCapped(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		observe := otelresilientmcp.Observe(otelresilientmcp.WithMeterProvider(r.meters))
		r.Always(mcptest.Any, unavailable)
		for i := range 130 {
			r.useOptions(observe, resilientmcp.WithName(fmt.Sprint("tenant-", i)))
			r.post(endpoint, request("tools/call", "write"))
		}
		for _, series := range [][]attrs{r.series(), r.durations()} {
			assert.Len(t, series, 101)
			assert.Subset(t, countBy(series, serverName), map[any]int{"tenant-99": 1, "_OTHER": 30})
		}
		assert.Equal(t, "tenant-129", r.events()[129][serverName])
	})
}

func TestObserveOneEndpoint(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		isWatched := func(u *url.URL) bool { return u.Host == "watched.test" }
		r.useOptions(resilientmcp.ForEndpoint(isWatched, otelresilientmcp.Observe(otelresilientmcp.WithMeterProvider(r.meters))))
		r.Always(mcptest.Any, unavailable)
		r.post("http://watched.test", request("tools/call", "write"))
		r.post("http://other.test", request("tools/call", "write"))

		assert.Equal(t, map[any]int{"watched.test": 1}, r.countBy(serverName))
		assert.Equal(t, map[any]int{"watched.test": 1}, countBy(r.durations(), serverName))
	})
}

func TestRequestIDIsOnSpansOnly(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", unavailable.With("X-Request-Id", "req-17"))
		r.post(endpoint, request("tools/call", "write"))

		require.Len(t, r.events(), 1)
		assert.Equal(t, "req-17", r.events()[0]["resilientmcp.request.id"])
		assert.NotContains(t, fmt.Sprint(r.series(), r.durations()), "req-17")
	})
}

func TestFallbackIsCounted(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.observeWith(resilientmcp.WithProtocolFallback())
		r.Always("server/discover", unavailable)
		_, err := r.tryPost(t.Context(), endpoint, request("server/discover", ""))
		require.Error(t, err)
		r.openSession()

		assert.Equal(t, 1, r.countBy(kind)["protocol_fallback"])
	})
}

func TestMissingAffinityIsCounted(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var replicas [2]mcptest.Server
		var turn atomic.Int64
		r.SetBackend(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			replicas[turn.Add(1)%2].ServeHTTP(w, req)
		}))
		r.openSession()
		for range 5 {
			r.post(endpoint, request("tools/call", "write"))
		}
		assert.Equal(t, 1, r.countBy(kind)["no_affinity"])
	})
}

func TestLostStateHasItsOwnErrorType(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.observeWith(resilientmcp.WithStatefulTools())
		r.openSession()
		r.server.Forget()
		r.post(endpoint, request("tools/call", "write"))

		assert.Equal(t, 1, r.countBy("error.type")["state_lost"])
		assert.Equal(t, 1, countBy(r.durations(), "error.type")["state_lost"])
	})
}

func TestHeldCallIsCountedAndItsLookIsNoRequest(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", unavailable)
		r.post(endpoint, request("tools/call", "write"))
		r.post(endpoint, request("tools/call", "write"))

		require.Len(t, r.Seen("ping"), 1)
		assert.Equal(t, map[any]int{"failure": 1, "hold": 1}, r.countBy(kind))
		assert.Equal(t, map[any]int{"tools/call": 2}, countBy(r.durations(), "mcp.method.name"))
		require.Len(t, r.events(), 2)
		assert.Subset(t, r.events()[1], attrs{"name": "resilientmcp.hold", "gen_ai.tool.name": "write"})
		assert.NotContains(t, r.events()[1], "error.type")
	})
}

func TestFailuresSayWhetherTheyMayHaveRun(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", mcptest.ErrorPage(http.StatusTooManyRequests).With("Retry-After", "3600"), unavailable)
		for range 3 {
			r.post(endpoint, request("tools/call", "write"))
		}
		assert.Subset(t, r.countBy(mayHaveRun), map[any]int{false: 1, true: 1})
		assert.Equal(t, map[any]int{false: 1, true: 1, nil: 1}, countBy(r.durations(), mayHaveRun))
	})
}

func TestStoppedRepeatHasItsOwnErrorType(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.observeWith(resilientmcp.WithRepeatGuard(time.Minute))
		r.Next("tools/call", unavailable)
		r.post(endpoint, request("tools/call", "write"))
		r.post(endpoint, request("tools/call", "write"))

		want := map[any]int{"503": 1, "repeated": 1}
		assert.Equal(t, want, r.countBy("error.type"))
		assert.Equal(t, want, countBy(r.durations(), "error.type"))
	})
}

func TestUnknownMethodIsNamedOnSpansOnly(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always(mcptest.Any, unavailable)
		r.post(endpoint, request("acme/launch", ""))
		assert.Equal(t, map[any]int{"_OTHER": 1}, r.countBy("mcp.method.name"))
		require.Len(t, r.events(), 1)
		assert.Equal(t, "acme/launch", r.events()[0]["mcp.method.name"])
	})
}

func TestToolsAndServersAreCapped(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always(mcptest.Any, forbidden)
		call := func(i int) {
			r.post(fmt.Sprintf("http://s%d.test:%d", i, 1000+i), request("tools/call", fmt.Sprint("t", i)))
		}
		call(0)
		var calls sync.WaitGroup
		for i := 1; i < 130; i++ {
			calls.Go(func() { call(i) })
		}
		calls.Wait()
		call(0)

		for key, want := range map[string]map[any]int{
			"gen_ai.tool.name": {"t0": 2, "_OTHER": 30},
			"server.address":   {"s0.test": 2, "_OTHER": 30},
			"server.port":      {1000: 2, nil: 30},
		} {
			assert.Len(t, r.countBy(key), 101, key)
			assert.Subset(t, r.countBy(key), want, key)
		}
		assert.NotContains(t, fmt.Sprint(r.events()), "_OTHER")
	})
}

func TestOddNamesCanBeExported(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always(mcptest.Any, forbidden)
		r.post(endpoint, request("tools/call", "bad\xff"))
		r.post(endpoint, request("tools/call", strings.Repeat("€", 10_000)))

		assert.Equal(t, map[any]int{"_OTHER": 2}, r.countBy("gen_ai.tool.name"))
		require.Len(t, r.events(), 2)
		text := fmt.Sprint(r.events())
		assert.True(t, utf8.ValidString(text))
		assert.Less(t, len(text), 4<<10)
	})
}

func TestNoSecrets(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		const secret = mcptest.Secret
		r.header.Set("Authorization", "Bearer "+secret)
		r.header.Set("Mcp-Session-Id", secret)
		r.Next("resources/read", unavailable, mcptest.Drop, mcptest.RPCError(http.StatusInternalServerError, "$id", -32603, secret))
		r.post("http://user:"+secret+"@mcp.test/"+secret+"?key="+secret, request("resources/read", secret))

		require.GreaterOrEqual(t, len(r.events()), 3)
		assert.NotContains(t, fmt.Sprint(r.series(), r.durations(), r.events()), secret)
	})
}

func TestGlobalProviderIsTheDefault(t *testing.T) {
	for name, opts := range map[string][]otelresilientmcp.Option{
		"no option":    nil,
		"zero option":  {{}},
		"nil provider": {otelresilientmcp.WithMeterProvider(nil)},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				otel.SetMeterProvider(r.meters)
				defer otel.SetMeterProvider(noop.NewMeterProvider())
				r.observe(opts...)
				r.Next("tools/list", unavailable)
				r.post(endpoint, request("tools/list", ""))
				assert.Equal(t, map[any]int{"resend": 1}, r.countBy(kind))
			})
		})
	}
}

var (
	errNoCounter   = errors.New("no counter")
	errNoHistogram = errors.New("no histogram")
)

type brokenProvider struct{ noop.MeterProvider }

func (brokenProvider) Meter(string, ...metric.MeterOption) metric.Meter { return brokenMeter{} }

type brokenMeter struct{ noop.Meter }

func (brokenMeter) Int64Counter(string, ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	return nil, errNoCounter
}

func (brokenMeter) Float64Histogram(string, ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	return nil, errNoHistogram
}

func TestSpanEventsOutliveABrokenProvider(t *testing.T) {
	var handled error
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { handled = errors.Join(handled, err) }))
	withRig(t, func(t *testing.T, r *rig) {
		r.observe(otelresilientmcp.WithMeterProvider(brokenProvider{}))
		r.Next("tools/list", unavailable)
		r.post(endpoint, request("tools/list", ""))
		assert.Len(t, r.events(), 1)
		require.ErrorIs(t, handled, errNoCounter)
		require.ErrorIs(t, handled, errNoHistogram)
	})
}
