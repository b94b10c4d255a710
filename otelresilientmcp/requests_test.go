package otelresilientmcp_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

const ending = "resilientmcp.request.ending"

func TestDurationOfHealthyCalls(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		streamed := mcptest.Stream(": working\n\n").Then(mcptest.After(3*time.Second, mcptest.Stream("data: $answer\n\n")))
		r.Next("tools/call", mcptest.After(250*time.Millisecond, mcptest.Pass), streamed)
		r.post(endpoint, request("tools/call", "write"))
		r.post(endpoint, request("tools/call", "write"))

		assert.Equal(t, []attrs{{
			"count": 2, "seconds": 3.25, ending: "answered", serverName: "mcp.test:8080",
			"mcp.method.name": "tools/call", "gen_ai.tool.name": "write", "http.response.status_code": 200,
		}}, r.durations())

		m, _ := r.collect("resilientmcp.request.duration")
		point := m.Data.(metricdata.Histogram[float64]).DataPoints[0]
		var filled []float64
		for i, bound := range point.Bounds {
			if point.BucketCounts[i] > 0 {
				filled = append(filled, bound)
			}
		}
		assert.Equal(t, []float64{0.5, 5}, filled)
	})
}

func TestResentRequestCountsOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", mcptest.ErrorPage(http.StatusTooManyRequests).With("Retry-After", "2"))
		r.post(endpoint, request("tools/call", "write"))

		series := r.durations()
		require.Len(t, series, 1)
		assert.Subset(t, series[0], attrs{"count": 1, ending: "answered", "http.response.status_code": 200})
		assert.GreaterOrEqual(t, series[0]["seconds"], 2.0)
	})
}

func TestEndings(t *testing.T) {
	for name, tt := range map[string]struct {
		fault             mcptest.Fault
		ending, errorType string
	}{
		"server's error": {mcptest.RPCError(http.StatusOK, "$id", -32602, "no such tool"), "error", "jsonrpc_error"},
		"error status":   {unavailable, "failed", "503"},
		"HTML as a 200":  {mcptest.ErrorPage(http.StatusOK), "failed", "bad_reply"},
		"dropped":        {mcptest.Drop, "failed", "network"},
		"no answer":      {mcptest.Hang, "failed", "timeout"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.Next("tools/call", tt.fault)
				r.post(endpoint, request("tools/call", "write"))

				series := r.durations()
				require.Len(t, series, 1)
				assert.Subset(t, series[0], attrs{"count": 1, ending: tt.ending, "error.type": tt.errorType})
			})
		})
	}
}

func TestRedirectIsNoError(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", mcptest.Respond(http.StatusTemporaryRedirect, "", "").With("Location", "/mcp/"))
		r.post(endpoint, request("tools/call", "write"))

		series := r.durations()
		assert.Equal(t, map[any]int{"redirected": 1, "answered": 1}, countBy(series, ending))
		for _, attributes := range series {
			assert.NotContains(t, attributes, "error.type")
		}
	})
}

func TestCallerLeavesAHangingServer(t *testing.T) {
	const patience = 5 * time.Second
	contexts := map[string]func(context.Context) (context.Context, context.CancelFunc){
		"timeout": func(ctx context.Context) (context.Context, context.CancelFunc) {
			return context.WithTimeout(ctx, patience)
		},
		"cancelled": func(ctx context.Context) (context.Context, context.CancelFunc) {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(patience, cancel)
			return ctx, cancel
		},
	}
	hangs := map[string]mcptest.Fault{
		"before the headers": mcptest.Hang,
		"in the stream":      mcptest.Stream(": working\n\n").Then(mcptest.Hang),
	}
	for errorType, newContext := range contexts {
		for where, hang := range hangs {
			t.Run(errorType+" "+where, func(t *testing.T) {
				withRig(t, func(t *testing.T, r *rig) {
					r.Next("tools/call", hang)
					ctx, cancel := newContext(t.Context())
					defer cancel()
					_, err := r.tryPost(ctx, endpoint, request("tools/call", "write"))
					require.Error(t, err)
					synctest.Wait()

					series := r.durations()
					require.Len(t, series, 1)
					assert.Subset(t, series[0], attrs{"count": 1, "seconds": patience.Seconds(), ending: "abandoned", "error.type": errorType})
				})
			})
		}
	}
}

func TestHistogramIsCappedApartFromTheCounter(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for i := range 130 {
			r.post(fmt.Sprintf("http://s%d.test", i), request("tools/call", fmt.Sprint("t", i)))
			r.post(endpoint, request(fmt.Sprint("acme/m", i), ""))
		}
		series := r.durations()
		assert.Len(t, countBy(series, serverName), 101)
		assert.Subset(t, countBy(series, "gen_ai.tool.name"), map[any]int{"t99": 1, "_OTHER": 30})
		assert.Equal(t, map[any]int{"tools/call": 130, "_OTHER": 130}, countBy(series, "mcp.method.name"))

		r.Next("tools/call", unavailable)
		r.post("http://late.test", request("tools/call", "late"))
		assert.Equal(t, map[any]int{"late": 1}, r.countBy("gen_ai.tool.name"))
		assert.Equal(t, map[any]int{"late.test": 1}, r.countBy(serverName))
	})
}
