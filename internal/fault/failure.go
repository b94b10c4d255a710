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

// A Failure is an attempt that went wrong. It never changes once it has left this package.
type Failure struct {
	cause  Cause
	reason string
	err    error
	flaw   error

	status     int
	header     http.Header
	body       []byte
	rpc        *jsonrpc.Error
	rpcID      string
	retryAfter time.Duration

	// Only proof.go sets these.
	notRun, lacksOnlyTrust bool

	suspicion Suspicion
	retry     RetryDecision

	cut         bool
	superfluous bool
	unrecovered bool
	outranksRPC bool // The client must hear the reason, and not just the server's own error.
	call        Call
}

// Cause returns the class of the failure.
func (f *Failure) Cause() Cause { return f.cause }

// Reason says what happened, as a clause that holds no secret.
func (f *Failure) Reason() string { return f.reason }

// Err returns the error of the context, the base transport or a clock, if one is the cause.
func (f *Failure) Err() error { return f.err }

// Flaw names what a 2xx brought in place of the response.
func (f *Failure) Flaw() error { return f.flaw }

// Status returns that of the response, or zero if none came.
func (f *Failure) Status() int { return f.status }

// Header returns the response's, which must not be modified.
func (f *Failure) Header() http.Header { return f.header }

// Body returns the start of the response's, which must not be modified.
func (f *Failure) Body() []byte { return f.body }

// RPC returns the server's own error, if the body is one.
func (f *Failure) RPC() *jsonrpc.Error { return f.rpc }

// RPCID returns the id under which that error came.
func (f *Failure) RPCID() string { return f.rpcID }

// RetryAfter returns the wait that the server has asked for, or zero.
func (f *Failure) RetryAfter() time.Duration { return f.retryAfter }

// Suspicion returns what the answer suggests about the session.
func (f *Failure) Suspicion() Suspicion { return f.suspicion }

// Retry returns how a resend would fare.
func (f *Failure) Retry() RetryDecision { return f.retry }

// IsCut reports whether an event stream has ended.
func (f *Failure) IsCut() bool { return f.cut }

// IsSuperfluous reports whether the message is no longer needed, so that nothing is lost.
func (f *Failure) IsSuperfluous() bool { return f.superfluous }

// IsUnrecovered reports whether f is that of a recovery for which the request has waited.
func (f *Failure) IsUnrecovered() bool { return f.unrecovered }

// Call returns what [Failure.In] has added.
func (f *Failure) Call() Call { return f.call }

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
	ErrLookUnanswered error = timeoutError("the server is slow to answer a harmless request")

	// ErrSilent ends a resumed stream that has brought nothing for a while.
	ErrSilent = errors.New("nothing on a resumed stream")

	ErrStateLost = errors.New("the server has lost the session, and whatever earlier calls set up in it")
	ErrRepeated  = errors.New("it was not sent, because the same call has just ended without an answer")
)

type timeoutError string

func (e timeoutError) Error() string { return string(e) }
func (timeoutError) Timeout() bool   { return true }

// IsDeadline reports whether the context's deadline has ended the attempt.
func (f *Failure) IsDeadline() bool {
	return f.cause == CauseAborted && errors.Is(f.err, context.DeadlineExceeded)
}

// IsChallenge reports whether the answer asks the client to log in.
func (f *Failure) IsChallenge() bool {
	return f.status == http.StatusUnauthorized || f.status == http.StatusForbidden && f.hasChallengeHeader()
}

// hasChallengeHeader also knows the name that Amazon's API Gateway gives the header.
func (f *Failure) hasChallengeHeader() bool {
	return f.header.Get("WWW-Authenticate") != "" || f.header.Get("X-Amzn-Remapped-WWW-Authenticate") != ""
}

// IsBotChallenge reports whether the answer is a 403 such as a CDN gives, and not the server.
func (f *Failure) IsBotChallenge() bool {
	return f.status == http.StatusForbidden && f.rpc == nil && !f.hasChallengeHeader()
}

// IsUnusableReply reports whether a 2xx came whole, and without the response.
func (f *Failure) IsUnusableReply() bool { return f.cause == CauseReply && f.err == nil }

// IsPlainNotFound reports whether the answer is a 404 such as a proxy gives during a redeploy.
func (f *Failure) IsPlainNotFound() bool { return f.status == http.StatusNotFound && f.rpc == nil }

// IsOrderlyEnd reports whether the server itself ended an event stream.
func (f *Failure) IsOrderlyEnd() bool { return f.cut && f.err == nil }

// IsIdleCut reports whether a connection that lasted so long was ended by a
// gateway's idle timer, and not by a fault.
func (f *Failure) IsIdleCut(lasted time.Duration) bool {
	cut := f.cut || f.cause == CauseNetwork && !f.notRun ||
		f.status == http.StatusBadGateway || f.status == http.StatusGatewayTimeout
	return cut && lasted >= 2*time.Second
}

// isBusy reports whether the status asks a stream to come back later. A 409 means
// that the server has yet to notice the end of the last one.
func (f *Failure) isBusy() bool {
	return IsPassing4xx(f.status) || f.status == http.StatusConflict
}

// RefusesStream reports whether the status refuses a stream, and is not about a passing state.
func (f *Failure) RefusesStream() bool {
	return f.status/100 == 4 && !f.isBusy() || f.status == http.StatusNotImplemented
}

// RefusesResume reports whether a failure leaves no hope for the rest of a reply.
func (f *Failure) RefusesResume() bool {
	switch {
	case f.retry == Final, errors.Is(f.err, ErrAttemptTimeout), errors.Is(f.err, ErrResumeTimeout):
		return true
	case f.cause == CauseStatus:
		// A 500 is Python's word for an unknown event id.
		return f.status <= http.StatusNotImplemented && !f.isBusy()
	}
	return !f.cut && f.cause != CauseNetwork
}

// IsAnswer reports whether the server has dealt with the request, if only to reject it.
func (f *Failure) IsAnswer() bool {
	return f.status/100 == 4 && !IsPassing4xx(f.status) && !f.IsPlainNotFound()
}

// IsOutage reports whether a failure says that the whole endpoint is out of reach,
// and not that one method or one caller is in trouble.
func (f *Failure) IsOutage() bool {
	return f.cause == CauseNetwork || IsTroubleStatus(f.status) || f.IsPlainNotFound()
}

// IsTrouble reports whether a write that was sent now would be likely to meet an outage.
func (f *Failure) IsTrouble() bool {
	switch {
	case errors.Is(f.err, ErrLookUnanswered), errors.Is(f.flaw, ErrSilent), f.cause == CauseActionable:
		return false
	case f.cause == CauseNetwork:
		return f.retry != Immediate // A graceful GOAWAY is routine.
	}
	return f.cause == CauseReply && (f.cut || f.err != nil) || f.IsOutage()
}

// IsRefusedRedirect reports whether the answer is a redirect that must not be followed.
func (f *Failure) IsRefusedRedirect() bool { return f.cause == CauseLocal && f.status/100 == 3 }
