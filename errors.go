package resilientmcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
)

// CodeTransportFailure is the code of the JSON-RPC error that a request gets
// when it fails for good. It lies outside the range that JSON-RPC reserves.
//
// The error's message is one sentence that says what happened. Its data has:
//
//	method             the request's, unless it was part of a batch
//	httpStatus         the last attempt's status, if it got one
//	attempts           how many times the request was sent
//	retryAfterSeconds  the server's Retry-After, or 0
//	mayHaveRun         false only on proof that the request did not run
//	stateLost          true with [ErrStateLost], and else left out
//	advice             an option that would help, for the operator; else left out
//	serverError        the server's own JSON-RPC error, if it sent one
const CodeTransportFailure = -31000

// ErrStateLost is why a tool call fails when the server has lost the session, and with it
// whatever earlier tools set up there. So does each tool call that began before that failure
// was delivered. Later ones run in the new session, so the caller should first redo its set-up.
// See [WithStatelessTools] and [WithStatefulTools].
//
// [errors.Is] finds it in the Err of the call's [Outcome], [Event] and [Report].
var ErrStateLost = fault.ErrStateLost

// ErrRepeated is why a call fails unsent under [WithRepeatGuard]. The call that it repeats may
// have run. [errors.Is] finds it in the Err of the call's [Outcome], [Event] and [Report].
var ErrRepeated = fault.ErrRepeated

// An HTTPError reports an error status, or a 2xx whose reply was unusable.
// [Transport.RoundTrip] returns one for a handshake or an OAuth request that
// fails so for good, unless the client acts on the status or the URL may hold a
// secret. [Outcome], [Event] and [Report] hold one for any request.
//
// However it is printed or logged, it shows nothing of the URL or the response's body.
type HTTPError struct {
	StatusCode int
	Method     string        // the MCP method; empty for OAuth
	Attempts   int           // how many times the request was sent
	RetryAfter time.Duration // the server's Retry-After, or zero
	RequestID  string        // the gateway's, from X-Request-Id or the like

	text   string
	hidden func() ([]byte, error) // fmt and encoders cannot see into a func
}

// Error says what failed, after how many attempts, and with which status.
func (e *HTTPError) Error() string {
	return cmp.Or(e.text, "resilientmcp: the server answered "+fault.StatusText(e.StatusCode))
}

// BodyPrefix returns up to 1 KiB from the start of the body that the transport
// dropped. It is for debugging, and may hold secrets.
func (e *HTTPError) BodyPrefix() []byte {
	if e.hidden == nil {
		return nil
	}
	body, _ := e.hidden()
	return bytes.Clone(body)
}

// Unwrap returns the error that cut the reply short, if one did.
func (e *HTTPError) Unwrap() error {
	if e.hidden == nil {
		return nil
	}
	_, err := e.hidden()
	return err
}

// A transportError reports a failure that has no status. It wraps the cause, but
// does not print it.
type transportError struct {
	text  string
	cause func() error
}

func (e *transportError) Error() string { return e.text }
func (e *transportError) Unwrap() error { return e.cause() }

// Timeout is what url.Error asks its cause.
func (e *transportError) Timeout() bool {
	var cause interface{ Timeout() bool }
	return errors.As(e.cause(), &cause) && cause.Timeout()
}

// asError returns f as a Go error, for the caller. It returns nil for nil.
func asError(f *fault.Failure) error {
	if f != nil && f.Cause == fault.CauseAborted {
		return f.Err
	}
	return asPrintableError(f)
}

// asPrintableError is asError, but never prints an error of the base transport's.
func asPrintableError(f *fault.Failure) error {
	switch {
	case f == nil:
		return nil
	case f.Cause == fault.CauseAborted && (errors.Is(f.Err, context.Canceled) || errors.Is(f.Err, context.DeadlineExceeded)):
		return f.Err
	}
	text, cause := "resilientmcp: "+f.Summary(), f.Err
	if f.Status == 0 {
		return &transportError{text, func() error { return cause }}
	}
	body := fault.BodyPrefix(f.Body)
	hidden := func() ([]byte, error) { return body, cause }
	return &HTTPError{
		StatusCode: f.Status, Method: f.Call.Method, Attempts: f.Call.Attempts, RetryAfter: f.RetryAfter,
		RequestID: fault.RequestID(f.Header), text: text, hidden: hidden,
	}
}
