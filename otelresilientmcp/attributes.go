package otelresilientmcp

import (
	"errors"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/resilientmcp/resilientmcp"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
)

const (
	kindKey  = attribute.Key("resilientmcp.event.kind")
	waitKey  = attribute.Key("resilientmcp.wait")
	causeKey = attribute.Key("resilientmcp.cause")

	maxTextSize = 1 << 10
)

// attributes returns what the counter and span events have in common.
func attributes(e resilientmcp.Event) []attribute.KeyValue {
	attrs := []attribute.KeyValue{kindKey.String(string(e.Kind))}
	add := func(set bool, attr attribute.KeyValue) {
		if set {
			attrs = append(attrs, attr)
		}
	}
	server := url.URL{Host: e.Host}
	port, err := strconv.Atoi(server.Port())
	add(err == nil, semconv.ServerPort(port))
	add(e.Host != "", semconv.ServerAddress(exportable(server.Hostname())))
	add(e.Method != "", semconv.McpMethodNameKey.String(exportable(e.Method)))
	add(e.Tool != "", semconv.GenAIToolName(exportable(e.Tool)))
	add(e.StatusCode != 0, semconv.HTTPResponseStatusCode(e.StatusCode))
	add(e.Err != nil, semconv.ErrorTypeKey.String(errorType(e)))
	return attrs
}

// spanAttributes adds the values that would give a metric too many series.
func spanAttributes(e resilientmcp.Event) []attribute.KeyValue {
	attrs := attributes(e)
	if e.Attempt > 1 {
		attrs = append(attrs, semconv.HTTPRequestResendCount(e.Attempt-1))
	}
	if e.Wait > 0 {
		attrs = append(attrs, waitKey.Float64(e.Wait.Seconds()))
	}
	if e.Err != nil {
		attrs = append(attrs, causeKey.String(exportable(e.Err.Error())))
	}
	return attrs
}

// errorType is the status where that is the error, as the HTTP conventions ask.
func errorType(e resilientmcp.Event) string {
	var (
		timeout interface{ Timeout() bool }
		netErr  net.Error
	)
	switch {
	case e.StatusCode >= 300:
		return strconv.Itoa(e.StatusCode)
	case errors.As(e.Err, &timeout) && timeout.Timeout():
		return "timeout"
	case e.StatusCode != 0:
		return "bad_reply"
	case errors.As(e.Err, &netErr), errors.Is(e.Err, io.EOF), errors.Is(e.Err, io.ErrUnexpectedEOF):
		return "network"
	}
	return other
}

// exportable returns the start of s as UTF-8. OTLP refuses a whole batch for one
// string that is not.
func exportable(s string) string {
	return strings.ToValidUTF8(s[:min(len(s), maxTextSize)], "\uFFFD")
}
