package otelresilientmcp

import (
	"errors"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/resilientmcp/resilientmcp"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
)

const (
	serverKey     = attribute.Key("resilientmcp.server")
	kindKey       = attribute.Key("resilientmcp.event.kind")
	endingKey     = attribute.Key("resilientmcp.request.ending")
	requestIDKey  = attribute.Key("resilientmcp.request.id")
	mayHaveRunKey = attribute.Key("resilientmcp.request.may_have_run")
	waitKey       = attribute.Key("resilientmcp.wait")
	causeKey      = attribute.Key("resilientmcp.cause")

	maxTextSize = 1 << 10
)

type attributes []attribute.KeyValue

// addText adds the start of text as UTF-8, unless it is empty. OTLP refuses a whole
// batch for one string that is not UTF-8.
func (a *attributes) addText(key attribute.Key, text string) {
	if text == "" {
		return
	}
	start := text[:min(len(text), maxTextSize)]
	*a = append(*a, key.String(strings.ToValidUTF8(start, "\uFFFD")))
}

// requestAttributes returns what every record says of its request.
func requestAttributes(server, method, tool string, status int) attributes {
	attrs := make(attributes, 0, 8)
	attrs.addText(serverKey, server)
	attrs.addText(semconv.McpMethodNameKey, method)
	attrs.addText(semconv.GenAIToolNameKey, tool)
	if status != 0 {
		attrs = append(attrs, semconv.HTTPResponseStatusCode(status))
	}
	return attrs
}

// errorType is the status where that is the error, as the HTTP conventions ask.
func errorType(status int, err error) string {
	var (
		timeout interface{ Timeout() bool }
		netErr  net.Error
	)
	switch {
	case errors.Is(err, resilientmcp.ErrStateLost):
		return "state_lost"
	case errors.Is(err, resilientmcp.ErrRepeated):
		return "repeated"
	case status >= 300:
		return strconv.Itoa(status)
	case errors.As(err, &timeout) && timeout.Timeout():
		return "timeout"
	case status != 0:
		return "bad_reply"
	case errors.As(err, &netErr), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "network"
	}
	return other
}
