package otelresilientmcp

import (
	"context"
	"errors"

	"github.com/resilientmcp/resilientmcp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
)

// The SDK's default buckets are meant for milliseconds. These are seconds, and
// reach far because tools may run for minutes.
var durationBuckets = []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600}

// A requestRecorder records how long each request took, and how it ended. Its
// name sets are its own, so that healthy tools do not crowd failing ones out of
// the counter of events.
type requestRecorder struct {
	histogram      metric.Float64Histogram
	servers, tools nameSet
}

func newRequestRecorder(meter metric.Meter) *requestRecorder {
	histogram, err := meter.Float64Histogram("resilientmcp.request.duration",
		metric.WithUnit("s"),
		metric.WithDescription("Duration of a client's request, with its resends and waits."),
		metric.WithExplicitBucketBoundaries(durationBuckets...),
	)
	if err != nil {
		otel.Handle(err)
	}
	if histogram == nil {
		histogram = noop.Float64Histogram{}
	}
	return &requestRecorder{histogram: histogram}
}

func (r *requestRecorder) record(ctx context.Context, report resilientmcp.Report) {
	if !r.histogram.Enabled(ctx) {
		return
	}
	attrs := requestAttributes(r.servers.admit(report.Server), admitMethod(report.Method), r.tools.admit(report.Tool), report.StatusCode)
	attrs.addText(endingKey, string(report.Ending))
	attrs.addText(semconv.ErrorTypeKey, reportErrorType(report))
	if report.Ending == resilientmcp.EndedFailed || report.Ending == resilientmcp.EndedAbandoned {
		attrs = append(attrs, mayHaveRunKey.Bool(report.MayHaveRun))
	}
	r.histogram.Record(ctx, report.Duration.Seconds(), metric.WithAttributes(attrs...))
}

// reportErrorType is empty for a request that was answered or redirected.
func reportErrorType(report resilientmcp.Report) string {
	switch report.Ending {
	case resilientmcp.EndedAnswered, resilientmcp.EndedRedirected:
		return ""
	case resilientmcp.EndedError:
		return "jsonrpc_error"
	case resilientmcp.EndedAbandoned:
		if errors.Is(report.Err, context.DeadlineExceeded) {
			return "timeout"
		}
		return "cancelled"
	default:
		return errorType(report.StatusCode, report.Err)
	}
}
