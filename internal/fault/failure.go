// Package fault says what an answer proves, and what follows from it. It owns
// [Failure], the tables of servers' and gateways' own words, and the sentences of
// errors. All of it is pure: it does no I/O, keeps no state, and knows of a call
// only what it is told.
package fault

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// A Cause is the class of a failure. It decides what the client sees in the end.
type Cause uint8

// The causes.
const (
	CauseAborted    Cause = iota // The context ended, or the base refused. Err goes back as it is.
	CauseNetwork                 // No response came.
	CauseStatus                  // An error status that the client should not see.
	CauseActionable              // An error status that the client acts on.
	CauseLost                    // The server does not know the session.
	CauseReply                   // A 2xx without the response.
	CauseResponse                // A 2xx whose JSON-RPC error may mean a lost session.
	CauseLocal                   // The transport holds the request back, or cannot recover its session.
)

// A Suspicion is what an answer suggests about the session.
type Suspicion uint8

// The suspicions.
const (
	NoSuspicion  Suspicion = iota
	Doubt                  // The session may be lost, or a tool that ran may have answered so.
	KnownRefusal           // An SDK or a router turned the request away.
)

// A Failure is an attempt that went wrong.
type Failure struct {
	Cause  Cause
	Reason string // Reason says what happened, as a clause that holds no secret.
	Err    error  // Err comes from the context, the base transport or a clock.
	Flaw   error  // Flaw names what a 2xx brought in place of the response.

	Status     int
	Header     http.Header
	Body       []byte
	RPC        *jsonrpc.Error // RPC is the server's own error, if the body is one.
	RPCID      string
	RetryAfter time.Duration

	NotRun    bool // There is proof that the attempt did not run.
	Suspicion Suspicion
	Retry     RetryDecision

	Cut         bool // An event stream ended.
	Superfluous bool // The message is no longer needed, so nothing is lost.

	// Call is set once the failure is known to the call that it belongs to.
	Call Call
}

// A RetryDecision is how a resend would fare.
type RetryDecision uint8

// The decisions.
const (
	AskPolicy RetryDecision = iota // The retry policy decides.
	Final                          // A resend would fare no better.
	Transient                      // It may pass, whatever the retry policy says of the status.
	Immediate                      // Its cause is gone, so there is nothing to wait for.
)

// A Call is what an error says of the call that failed.
type Call struct {
	Method     string
	Subject    string // Subject names the call in a sentence.
	IsRead     bool
	Attempts   int
	MayHaveRun bool
}

// These errors are causes that the transport itself finds.
var (
	ErrAttemptTimeout error = timeoutError("the server did not answer within the attempt timeout")
	ErrResumeTimeout  error = timeoutError("the server sent nothing for it within the resume timeout")
	ErrResendsOver    error = timeoutError("the server did not answer a resend in the time allowed")

	// ErrSilent ends a resumed stream that has brought nothing for a while.
	ErrSilent = errors.New("nothing on a resumed stream")

	ErrStateLost = errors.New("the server has lost the session and the state that its tools kept there")
)

type timeoutError string

func (e timeoutError) Error() string { return string(e) }
func (timeoutError) Timeout() bool   { return true }

// Aborted is the failure of an attempt that its context or the base ended.
func Aborted(err error) *Failure {
	return &Failure{Cause: CauseAborted, Reason: "the base transport or the context ended it", Err: err, Retry: Final}
}

// Interrupted is the failure of a call that err ended while no attempt was under way.
func Interrupted(err error) *Failure {
	f := Aborted(err)
	f.NotRun = true
	return f
}

// NotSent is the failure of a request that the transport keeps back.
func NotSent(reason string) *Failure {
	return &Failure{Cause: CauseLocal, Reason: reason, NotRun: true, Retry: Final}
}

// Expired is the failure of an exchange whose clock ran out with cause.
func Expired(cause error) *Failure {
	if errors.Is(cause, ErrSilent) {
		return &Failure{Cause: CauseReply, Reason: "the server sent " + cause.Error(), Flaw: cause, Cut: true}
	}
	return &Failure{Cause: CauseNetwork, Reason: cause.Error(), Err: cause}
}

// With returns a copy of f that has another retry decision, and raises no suspicion.
func (f *Failure) With(retry RetryDecision) *Failure {
	changed := *f
	changed.Retry, changed.Suspicion = retry, NoSuspicion
	return &changed
}

// WithoutSuspicion returns a copy of f that does not suggest a lost session.
func (f *Failure) WithoutSuspicion() *Failure { return f.With(f.Retry) }

// AsLoss is [Failure.With] for an answer that has proved to mean a lost session.
func (f *Failure) AsLoss(retry RetryDecision) *Failure {
	lost := f.With(retry)
	lost.Cause = CauseLost
	lost.Reason = "the server does not know the session (" + StatusText(f.Status) + ")"
	return lost
}

// IsDeadline reports whether the context's deadline has ended the attempt.
func (f *Failure) IsDeadline() bool {
	return f.Cause == CauseAborted && errors.Is(f.Err, context.DeadlineExceeded)
}

// IsChallenge reports whether the answer asks the client to log in.
func (f *Failure) IsChallenge() bool {
	return f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden && f.hasChallengeHeader()
}

func (f *Failure) hasChallengeHeader() bool { return f.Header.Get("WWW-Authenticate") != "" }

// IsBotChallenge reports whether the answer is a 403 such as a CDN gives, and not the server.
func (f *Failure) IsBotChallenge() bool {
	return f.Status == http.StatusForbidden && f.RPC == nil && !f.hasChallengeHeader()
}

// IsUnusableReply reports whether a 2xx came whole, and without the response.
func (f *Failure) IsUnusableReply() bool { return f.Cause == CauseReply && f.Err == nil }

// IsPlainNotFound reports whether the answer is a 404 such as a proxy gives during a redeploy.
func (f *Failure) IsPlainNotFound() bool { return f.Status == http.StatusNotFound && f.RPC == nil }

// IsOrderlyEnd reports whether the server itself ended an event stream.
func (f *Failure) IsOrderlyEnd() bool { return f.Cut && f.Err == nil }

// IsIdleCut reports whether a connection that lasted so long was ended by a
// gateway's idle timer, and not by a fault.
func (f *Failure) IsIdleCut(lasted time.Duration) bool {
	cut := f.Cut || f.Cause == CauseNetwork && !f.NotRun ||
		f.Status == http.StatusBadGateway || f.Status == http.StatusGatewayTimeout
	return cut && lasted >= 2*time.Second
}

// isBusy reports whether the status asks a stream to come back later. A 409 means
// that the server has yet to notice the end of the last one.
func (f *Failure) isBusy() bool {
	return IsPassing4xx(f.Status) || f.Status == http.StatusConflict
}

// RefusesStream reports whether the status refuses a stream, and is not about a passing state.
func (f *Failure) RefusesStream() bool {
	return f.Status/100 == 4 && !f.isBusy() || f.Status == http.StatusNotImplemented
}

// RefusesResume reports whether a failure leaves no hope for the rest of a reply.
func (f *Failure) RefusesResume() bool {
	switch {
	case f.Retry == Final, errors.Is(f.Err, ErrAttemptTimeout), errors.Is(f.Err, ErrResumeTimeout):
		return true
	case f.Cause == CauseStatus:
		// A 500 is Python's word for an unknown event id.
		return f.Status <= http.StatusNotImplemented && !f.isBusy()
	}
	return !f.Cut && f.Cause != CauseNetwork
}

// IsAnswer reports whether the server has dealt with the request, if only to reject it.
func (f *Failure) IsAnswer() bool {
	return f.Status/100 == 4 && !IsPassing4xx(f.Status) && !f.IsPlainNotFound()
}

// IsOutage reports whether a failure says that the whole endpoint is out of reach,
// and not that one method or one caller is in trouble.
func (f *Failure) IsOutage() bool {
	return f.Cause == CauseNetwork || IsTroubleStatus(f.Status) || f.IsPlainNotFound()
}
