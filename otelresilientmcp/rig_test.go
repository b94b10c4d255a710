package otelresilientmcp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/otelresilientmcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
)

const endpoint = "http://mcp.test:8080/mcp"

type attrs = map[string]any

// A rig is an observed Transport before a server, on a network in memory.
type rig struct {
	mcptest.Gateway
	t       *testing.T
	server  mcptest.Server
	network *mcptest.Network
	client  *http.Client
	header  http.Header

	reader  *sdkmetric.ManualReader
	meters  *sdkmetric.MeterProvider
	spans   *tracetest.SpanRecorder
	tracers *sdktrace.TracerProvider
}

// withRig runs test on a fake clock.
func withRig(t *testing.T, test func(*testing.T, *rig)) {
	bubble.Test(t, func(t *testing.T) {
		r := &rig{t: t, reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
		r.header = http.Header{"Content-Type": {mcptest.JSON}, "Accept": {mcptest.JSON + ", " + mcptest.SSE}}
		r.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
		r.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
		r.SetBackend(&r.server)
		r.network = mcptest.NewNetwork(r)
		defer r.network.Down()
		r.observe(otelresilientmcp.WithMeterProvider(r.meters))
		test(t, r)
	})
}

func (r *rig) observe(opts ...otelresilientmcp.Option) {
	r.useOptions(otelresilientmcp.Observe(opts...), resilientmcp.WithAttemptTimeout(time.Minute))
}

// observeWith is the default observe, with other options of the Transport.
func (r *rig) observeWith(opts ...resilientmcp.Option) {
	r.useOptions(append(opts, otelresilientmcp.Observe(otelresilientmcp.WithMeterProvider(r.meters)))...)
}

func (r *rig) useOptions(opts ...resilientmcp.Option) {
	r.client = resilientmcp.NewClient(r.network.Transport(), opts...)
}

// openSession makes the rig's later requests part of a session.
func (r *rig) openSession() {
	hello := r.post(endpoint, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`)
	r.header.Set("Mcp-Session-Id", hello.Get("Mcp-Session-Id"))
}

func request(method, tool string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"%s","params":{"name":"%s"}}`, method, tool)
}

// post sends body under a span of its own, and returns the response's header.
func (r *rig) post(url, body string) http.Header {
	header, err := r.tryPost(r.t.Context(), url, body)
	require.NoError(r.t, err)
	return header
}

func (r *rig) tryPost(ctx context.Context, url, body string) (http.Header, error) {
	ctx, span := r.tracers.Tracer("test").Start(ctx, "caller")
	defer span.End()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	require.NoError(r.t, err)
	req.Header = r.header.Clone()
	resp, err := r.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.Header, err
}

// collect returns the metric of that name, if it has recorded anything.
func (r *rig) collect(name string) (metricdata.Metrics, bool) {
	var collected metricdata.ResourceMetrics
	require.NoError(r.t, r.reader.Collect(r.t.Context(), &collected))
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name == name {
				return m, true
			}
		}
	}
	return metricdata.Metrics{}, false
}

// series returns the attributes of each of the counter's series, and its value as "count".
func (r *rig) series() (series []attrs) {
	m, ok := r.collect("resilientmcp.events")
	if !ok {
		return nil
	}
	sum := m.Data.(metricdata.Sum[int64])
	assert.Equal(r.t, "{event}", m.Unit)
	assert.True(r.t, sum.IsMonotonic)
	for _, point := range sum.DataPoints {
		series = append(series, asMap(append(point.Attributes.ToSlice(), attribute.Int64("count", point.Value))))
	}
	return series
}

// durations returns the attributes of each of the histogram's series, with its
// "count" and its sum in "seconds".
func (r *rig) durations() (series []attrs) {
	m, ok := r.collect("resilientmcp.request.duration")
	if !ok {
		return nil
	}
	assert.Equal(r.t, "s", m.Unit)
	for _, point := range m.Data.(metricdata.Histogram[float64]).DataPoints {
		values := asMap(point.Attributes.ToSlice())
		values["count"] = int(point.Count) //nolint:gosec // A test makes few requests.
		values["seconds"] = point.Sum
		series = append(series, values)
	}
	return series
}

// countBy sums the counter by one attribute.
func (r *rig) countBy(key string) map[any]int { return countBy(r.series(), key) }

func countBy(series []attrs, key string) map[any]int {
	counts := map[any]int{}
	for _, s := range series {
		counts[s[key]] += s["count"].(int)
	}
	return counts
}

// events returns the attributes of each span event, and its name as "name".
func (r *rig) events() (events []attrs) {
	for _, span := range r.spans.Ended() {
		for _, e := range span.Events() {
			events = append(events, asMap(append(e.Attributes, attribute.String("name", e.Name))))
		}
	}
	return events
}

func asMap(list []attribute.KeyValue) attrs {
	m := attrs{}
	for _, attr := range list {
		m[string(attr.Key)] = attr.Value.AsInterface()
		if attr.Value.Type() == attribute.INT64 {
			m[string(attr.Key)] = int(attr.Value.AsInt64())
		}
	}
	return m
}
