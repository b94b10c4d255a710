package otelresilientmcp

import (
	"github.com/resilientmcp/resilientmcp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
)

const scopeName = "github.com/resilientmcp/resilientmcp/otelresilientmcp"

// An Option changes the defaults of [Observe]. The zero Option changes nothing.
type Option struct{ apply func(*config) }

type config struct{ meters metric.MeterProvider }

// WithMeterProvider sets the provider of the counter and the histogram. The
// default, also for nil, is [otel.GetMeterProvider].
func WithMeterProvider(provider metric.MeterProvider) Option {
	return Option{func(c *config) { c.meters = provider }}
}

// Observe returns the option that makes a [resilientmcp.Transport] record its
// requests and events, as the package comment describes. It adds to any other
// observer.
//
// The limits on tools and servers belong to the returned option, so a program that
// makes many Transports should give them all the same one.
//
// If an instrument cannot be made, the error goes to [otel.Handle], and the rest
// is recorded all the same.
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
	meter := c.meters.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	return resilientmcp.ForEndpoint(nil,
		resilientmcp.WithObserver(newEventRecorder(meter).record),
		resilientmcp.WithRequestObserver(newRequestRecorder(meter).record),
	)
}
