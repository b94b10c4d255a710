package fault

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// This file derives one failure from another.

// WithDecision returns a copy of f that has another retry decision, and raises no suspicion.
func (f *Failure) WithDecision(retry RetryDecision) *Failure {
	changed := *f
	changed.retry, changed.suspicion = retry, NoSuspicion
	return &changed
}

// WithoutSuspicion returns a copy of f that does not suggest a lost session.
func (f *Failure) WithoutSuspicion() *Failure { return f.WithDecision(f.retry) }

// AsLoss is [Failure.WithDecision] for an answer that has proved to mean a lost session.
func (f *Failure) AsLoss(retry RetryDecision) *Failure {
	lost := f.WithDecision(retry)
	lost.cause, lost.outranksRPC = CauseLost, true
	lost.reason = "the server does not know the session (" + StatusText(f.status) + ")"
	return lost
}

// WithStateLost returns a copy of f, whose request met a lost session, that tells of the
// lost state.
func (f *Failure) WithStateLost() *Failure {
	lost := f.Because(ErrStateLost.Error())
	lost.err = ErrStateLost
	return lost
}

// AfterDoubt returns a copy of f, which tells of lost state, for a session in which a write
// has ended in doubt.
func (f *Failure) AfterDoubt() *Failure {
	changed := *f
	changed.followsDoubt = true
	return &changed
}

// Advising returns a copy of f with advice that names an option, and so is for the operator.
func (f *Failure) Advising(advice string) *Failure {
	advised := *f
	advised.advice = advice
	return &advised
}

// AdvisingTrust returns a copy of f that names the option for want of which its request is
// not resent.
func (f *Failure) AdvisingTrust(option string) *Failure {
	advised := f.Advising("if no gateway retries a request that it has delivered, " + option + " has such a call resent")
	advised.outranksRPC = true
	if !errors.Is(f.err, ErrStateLost) {
		advised.reason += " (the call was refused, and ran only if a gateway had tried elsewhere first)"
	}
	return advised
}

// AsRefusedRedirect returns a copy of f, which is a redirect, that a redirect policy has
// refused with err.
func (f *Failure) AsRefusedRedirect(err error) *Failure {
	refused := f.WithDecision(Final)
	refused.cause, refused.err, refused.rpc = CauseLocal, err, nil
	refused.reason += ", and the transport " + strings.TrimPrefix(err.Error(), "resilientmcp: ")
	return refused
}

// Because returns a copy of f that gives another reason.
func (f *Failure) Because(reason string) *Failure {
	changed := *f
	changed.reason = reason
	return &changed
}

// InCall returns a copy of f as the failure of a call. One that has a call keeps it.
func (f *Failure) InCall(call Call) *Failure {
	changed := *f
	changed.call = cmp.Or(f.call, call)
	return &changed
}

// WithError returns a copy of f in which the server's error stands for the response.
func (f *Failure) WithError(rpc *jsonrpc.Error) *Failure {
	changed := f.WithDecision(Final)
	changed.rpc = rpc
	return changed
}

// WithRetryAfter returns a copy of f in which the server has asked for a wait of d.
func (f *Failure) WithRetryAfter(d time.Duration) *Failure {
	changed := *f
	changed.retryAfter = d
	return &changed
}

// AsCut returns a copy of f as the end of an event stream.
func (f *Failure) AsCut() *Failure {
	changed := *f
	changed.cut = true
	return &changed
}

// Trimmed returns a copy of f that keeps of the response only what an error shows.
func (f *Failure) Trimmed() *Failure {
	trimmed := *f
	trimmed.header = RequestIDHeader(f.header)
	trimmed.rpc, trimmed.body = nil, BodyPrefix(f.body)
	return &trimmed
}

// OfRecovery returns what the failure of a step of recovery means for a request
// that waited for it.
func OfRecovery(step *Failure) *Failure {
	f := asUnsent(step.WithDecision(AskPolicy))
	f.rpc, f.unrecovered = nil, true
	f.reason = "the session was lost and could not be recovered: " + f.reason
	switch {
	case f.cause == CauseAborted, step.cause == CauseActionable && f.IsChallenge():
		f.retry = Final
	case f.cause == CauseLost, f.status == http.StatusNotFound:
		// A proxy's 404 looks like a lost session, and passes.
		f.cause, f.retry = CauseStatus, Transient
	case f.cause == CauseActionable, f.cause == CauseResponse:
		f.cause, f.retry = CauseStatus, Final
	case step.retry != Immediate:
		f.retry = step.retry
	}
	return f
}

// OfLook returns what the last failure of a look means for a write that waited for it.
func OfLook(last *Failure) *Failure {
	f := asUnsent(last.WithDecision(Final))
	f.rpc = nil
	if f.cause != CauseActionable {
		f.cause = CauseStatus
	}
	if !f.unrecovered {
		f.reason = "it was held back, because harmless requests keep failing: " + f.reason
	}
	return f
}

// OfAnswer returns the failure of a call whose question's answer has failed with last.
func OfAnswer(last *Failure) *Failure {
	f := Refusal("the client's answer to its question did not reach the server: " + last.reason)
	f.status, f.header, f.err = last.status, last.header, last.err
	return f
}

// OfResume returns the broken reply that is left when resuming it has ended in last.
func OfResume(last *Failure) *Failure {
	f := last.WithDecision(AskPolicy)
	if last.cause == CauseReply {
		f.retry = last.retry
	}
	f.cause, f.rpc, f.notRun = CauseReply, nil, false
	f.reason = "its reply was cut and could not be resumed: " + f.reason
	return f
}
