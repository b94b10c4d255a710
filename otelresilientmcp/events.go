package otelresilientmcp

import (
	"context"
	"errors"
	"net/url"
	"strconv"

	"github.com/resilientmcp/resilientmcp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
)

// An eventRecorder counts events, and adds them to the caller's span.
type eventRecorder struct {
	counter             metric.Int64Counter
	names, hosts, tools nameSet
}

func newEventRecorder(meter metric.Meter) *eventRecorder {
	counter, err := meter.Int64Counter("resilientmcp.events",
		metric.WithUnit("{event}"),
		metric.WithDescription("Number of times that the transport acted on a fault."),
	)
	if err != nil {
		otel.Handle(err)
	}
	if counter == nil {
		counter = noop.Int64Counter{}
	}
	return &eventRecorder{counter: counter}
}

func (r *eventRecorder) record(ctx context.Context, e resilientmcp.Event) {
	r.counter.Add(ctx, 1, metric.WithAttributes(eventAttributes(r.bound(e))...))

	span := trace.SpanFromContext(ctx)
	if span.IsRecording() {
		span.AddEvent("resilientmcp."+string(e.Kind), trace.WithAttributes(spanAttributes(e)...))
	}
}

// bound returns e with each name either admitted or replaced.
func (r *eventRecorder) bound(e resilientmcp.Event) resilientmcp.Event {
	e.Name = r.names.admit(e.Name)
	e.Host = r.hosts.admit(e.Host)
	e.Tool = r.tools.admit(e.Tool)
	e.Method = admitMethod(e.Method)
	return e
}

// eventAttributes returns what the counter and span events have in common.
func eventAttributes(e resilientmcp.Event) attributes {
	attrs := requestAttributes(e.Server(), e.Method, e.Tool, e.StatusCode)
	attrs = append(attrs, kindKey.String(string(e.Kind)))

	server := url.URL{Host: e.Host}
	attrs.addText(semconv.ServerAddressKey, server.Hostname())
	if port, err := strconv.Atoi(server.Port()); err == nil {
		attrs = append(attrs, semconv.ServerPort(port))
	}
	if e.Err != nil {
		attrs.addText(semconv.ErrorTypeKey, errorType(e.StatusCode, e.Err))
	}
	if e.Kind == resilientmcp.EventFailure {
		attrs = append(attrs, mayHaveRunKey.Bool(e.MayHaveRun))
	}
	return attrs
}

// spanAttributes adds the values that would give a metric too many series.
func spanAttributes(e resilientmcp.Event) attributes {
	attrs := eventAttributes(e)
	if e.Attempt > 1 {
		attrs = append(attrs, semconv.HTTPRequestResendCount(e.Attempt-1))
	}
	if e.Wait > 0 {
		attrs = append(attrs, waitKey.Float64(e.Wait.Seconds()))
	}
	if e.Err != nil {
		attrs.addText(causeKey, e.Err.Error())
	}
	var httpErr *resilientmcp.HTTPError
	if errors.As(e.Err, &httpErr) {
		attrs.addText(requestIDKey, httpErr.RequestID)
	}
	return attrs
}
