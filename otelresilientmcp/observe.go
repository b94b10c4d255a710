package otelresilientmcp

import (
	"context"

	"github.com/resilientmcp/resilientmcp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
)

const scopeName = "github.com/resilientmcp/resilientmcp/otelresilientmcp"

// An Option changes the defaults of [Observe]. The zero Option changes nothing.
type Option struct{ apply func(*config) }

type config struct{ meters metric.MeterProvider }

// WithMeterProvider sets the provider of the counter. The default, also for nil,
// is [otel.GetMeterProvider].
func WithMeterProvider(provider metric.MeterProvider) Option {
	return Option{func(c *config) { c.meters = provider }}
}

// Observe returns the option that makes a [resilientmcp.Transport] record its
// events, as the package comment describes. It adds to any other observer.
//
// The limits on tools and servers belong to the returned option, so a program that
// makes many Transports should give them all the same one.
//
// If the counter cannot be made, the error goes to [otel.Handle], and span events
// are recorded all the same.
func Observe(opts ...Option) resilientmcp.Option {
	var c config
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&c)
		}
	}
	if c.meters == nil {
		c.meters = otel.GetMeterProvider()
	}
	counter, err := c.meters.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL)).Int64Counter(
		"resilientmcp.events",
		metric.WithUnit("{event}"),
		metric.WithDescription("Number of times that the transport acted on a fault."),
	)
	if err != nil {
		otel.Handle(err)
	}
	if counter == nil {
		counter = noop.Int64Counter{}
	}
	var limits limits
	return resilientmcp.WithObserver(func(ctx context.Context, e resilientmcp.Event) {
		counter.Add(ctx, 1, metric.WithAttributes(attributes(limits.bound(e))...))
		if span := trace.SpanFromContext(ctx); span.IsRecording() {
			span.AddEvent("resilientmcp."+string(e.Kind), trace.WithAttributes(spanAttributes(e)...))
		}
	})
}
