package resilientmcp

import (
	"context"
	"time"
)

// An Ending says how a request ended. Later releases may add endings.
type Ending string

// The endings of a [Report].
const (
	EndedAnswered   Ending = "answered"   // the server sent a result, or accepted the message
	EndedError      Ending = "error"      // the server sent a JSON-RPC error with a 2xx
	EndedFailed     Ending = "failed"     // the request failed for good
	EndedRedirected Ending = "redirected" // the client got a redirect; if it follows, that is another request
	EndedAbandoned  Ending = "abandoned"  // the caller left before any of these
)

// A Report describes one request that has ended, resends and all. It holds no secret.
type Report struct {
	Server     string        // from [WithName], or else the URL's host with any port
	Method     string        // the MCP method; empty for a batch, a response and OAuth
	Tool       string        // the tool's name, for tools/call
	Duration   time.Duration // from just before the first attempt to the response's last byte
	Attempts   int           // how many times the request was sent
	StatusCode int           // of the last attempt, or zero if it got none
	Ending     Ending
	RequestID  string // the gateway's, from X-Request-Id or the like

	// MayHaveRun is false only on proof that the server did not act on the request.
	MayHaveRun bool

	// Err says why the request failed. For one that was abandoned it is the context's
	// error, or nil if the caller closed the response's body.
	Err error
}

// WithRequestObserver calls observe once for each MCP message that the client POSTs,
// and for each OAuth request, healthy ones included. It is not called for listening
// streams, for DELETE, for a server/discover that [WithProtocolVersion] refuses, or for
// the Transport's own requests. Several uses add up, and nil adds nothing.
//
// If the client leaves a reply and then resumes it, as go-sdk does after an
// [net/http.Client.Timeout], each part is reported, and only the first names the tool.
//
// It gets the request's context, which may have ended. It runs as [WithObserver]'s does.
func WithRequestObserver(observe func(context.Context, Report)) Option {
	if observe == nil {
		return Option{}
	}
	return Option{set: func(p *policy) { p.requestObservers = append(p.requestObservers, observe) }}
}
