package resilientmcp

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"
)

// An EventKind says what a [Transport] did. Later releases may add kinds.
type EventKind string

// The kinds of [Event].
const (
	EventResend           EventKind = "resend"            // a request will be sent again after Wait
	EventHold             EventKind = "hold"              // a write waits unsent, while a harmless request goes first
	EventFailure          EventKind = "failure"           // a request has failed for good
	EventNotificationLost EventKind = "notification_lost" // a notification or a response did not reach the server
	EventRepair           EventKind = "repair"            // a reply came in the wrong shape, and was repaired
	EventNeutralize       EventKind = "neutralize"        // the server refused the listening stream, which now idles
	EventReconnect        EventKind = "reconnect"         // a stream will be opened again after Wait
	EventSessionRecovered EventKind = "session_recovered" // a new session stands in for a lost one, without its state
	EventBudgetSpent      EventKind = "budget_spent"      // a resend was withheld, to spare an endpoint in trouble
	EventFallback         EventKind = "protocol_fallback" // a client goes on to initialize, though a fault ended its server/discover
	EventNoAffinity       EventKind = "no_affinity"       // a load balancer sends one session's requests to several replicas
	EventDown             EventKind = "down"              // an endpoint has met only trouble for 2 s, from at least three requests
	EventUp               EventKind = "up"                // an endpoint that was down has answered, which takes traffic
)

// An Event is one thing that a [Transport] did about a fault. It holds no secret.
type Event struct {
	Kind       EventKind
	Name       string        // from [WithName], or empty
	Host       string        // of the request's URL, with any port
	Method     string        // the MCP method; empty for a batch, a GET, a DELETE and OAuth
	Tool       string        // the tool's name, for tools/call
	StatusCode int           // of the response that caused the event, or zero
	Attempt    int           // how many times the request has been sent
	Wait       time.Duration // until the next attempt, if there is one

	// MayHaveRun is false only on proof that the server has not acted on the request.
	MayHaveRun bool

	// Err is the cause. It is nil for a hold, a recovered session, an endpoint that is up,
	// and a stream that the server ended in good order.
	Err error
}

// Server returns the server's name: Name if there is one, and else Host.
func (e Event) Server() string { return cmp.Or(e.Name, e.Host) }

// WithObserver calls observe for each [Event], with a context that has the values
// of the request's. Several uses add up, and nil adds nothing.
//
// It runs on the goroutine that is doing the work, and holds that work up: the one
// in RoundTrip or in a Read of the response's body, or one of the Transport's own
// for a listening stream, a look, a check of a session or a recovery.
func WithObserver(observe func(context.Context, Event)) Option {
	if observe == nil {
		return Option{}
	}
	return Option{set: func(p *policy) { p.observers = append(p.observers, observe) }}
}

// WithLogger logs each [Event] with the message "resilientmcp: " and its kind,
// under the keys server, host, method, tool, status, attempt, wait, request_id and
// error. Keys whose value is zero are left out, as server is without [WithName].
// A nil logger, the default, logs nothing.
//
// Resends, repairs, reconnects and an endpoint's coming up are information. What healthy servers
// cause, a hold, a neutralized stream or one that they end, is for debugging. All else is a warning.
func WithLogger(logger *slog.Logger) Option {
	if logger == nil {
		return Option{}
	}
	return WithObserver(func(ctx context.Context, e Event) {
		if level := e.level(); logger.Enabled(ctx, level) {
			logger.LogAttrs(ctx, level, "resilientmcp: "+string(e.Kind), e.attrs()...)
		}
	})
}

func (e Event) level() slog.Level {
	switch {
	case e.Kind == EventNeutralize, e.Kind == EventHold, e.Kind == EventReconnect && e.Err == nil:
		return slog.LevelDebug
	case e.Kind == EventResend, e.Kind == EventRepair, e.Kind == EventReconnect, e.Kind == EventUp:
		return slog.LevelInfo
	}
	return slog.LevelWarn
}

func (e Event) attrs() (attrs []slog.Attr) {
	add := func(set bool, attr slog.Attr) {
		if set {
			attrs = append(attrs, attr)
		}
	}
	add(e.Name != "", slog.String("server", e.Name))
	add(e.Host != "", slog.String("host", e.Host))
	add(e.Method != "", slog.String("method", e.Method))
	add(e.Tool != "", slog.String("tool", e.Tool))
	add(e.StatusCode != 0, slog.Int("status", e.StatusCode))
	add(e.Attempt != 0, slog.Int("attempt", e.Attempt))
	add(e.Wait != 0, slog.Duration("wait", e.Wait))
	var httpErr *HTTPError
	if errors.As(e.Err, &httpErr) {
		add(httpErr.RequestID != "", slog.String("request_id", httpErr.RequestID))
	}
	if e.Err != nil {
		attrs = append(attrs, slog.String("error", e.Err.Error()))
	}
	return attrs
}
