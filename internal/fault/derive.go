package fault

import (
	"errors"
	"net/http"
	"strings"
)

// This file derives one failure from another.

// WithDecision returns a copy of f that has another retry decision, and raises no suspicion.
func (f *Failure) WithDecision(retry RetryDecision) *Failure {
	changed := *f
	changed.Retry, changed.Suspicion = retry, NoSuspicion
	return &changed
}

// AsLoss is [Failure.WithDecision] for an answer that has proved to mean a lost session.
func (f *Failure) AsLoss(retry RetryDecision) *Failure {
	lost := f.WithDecision(retry)
	lost.Cause, lost.outranksRPC = CauseLost, true
	lost.Reason = "the server does not know the session (" + StatusText(f.Status) + ")"
	return lost
}

// OfLostState returns a copy of f, whose request met a lost session, that tells of the
// lost state.
func OfLostState(f *Failure) *Failure {
	lost := f.Because(ErrStateLost.Error())
	lost.Err = ErrStateLost
	return lost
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
	if !errors.Is(f.Err, ErrStateLost) {
		advised.Reason += " (the call was refused, and ran only if a gateway had tried elsewhere first)"
	}
	return advised
}

// OfRefusedRedirect returns the failure of f, a redirect that a policy has refused with err.
func OfRefusedRedirect(f *Failure, err error) *Failure {
	refused := f.WithDecision(Final)
	refused.Cause, refused.Err, refused.RPC = CauseLocal, err, nil
	refused.Reason += ", and the transport " + strings.TrimPrefix(err.Error(), "resilientmcp: ")
	return refused
}

// Because returns a copy of f that gives another reason.
func (f *Failure) Because(reason string) *Failure {
	changed := *f
	changed.Reason = reason
	return &changed
}

// OfRecovery returns what the failure of a step of recovery means for a request
// that waited for it.
func OfRecovery(step *Failure) *Failure {
	f := asUnsent(step.WithDecision(AskPolicy))
	f.RPC, f.IsUnrecovered = nil, true
	f.Reason = "the session was lost and could not be recovered: " + f.Reason
	switch {
	case f.Cause == CauseAborted, step.Cause == CauseActionable && f.IsChallenge():
		f.Retry = Final
	case f.Cause == CauseLost, f.Status == http.StatusNotFound:
		// A proxy's 404 looks like a lost session, and passes.
		f.Cause, f.Retry = CauseStatus, Transient
	case f.Cause == CauseActionable, f.Cause == CauseResponse:
		f.Cause, f.Retry = CauseStatus, Final
	case step.Retry != Immediate:
		f.Retry = step.Retry
	}
	return f
}

// OfLook returns what the last failure of a look means for a write that waited for it.
func OfLook(last *Failure) *Failure {
	f := asUnsent(last.WithDecision(Final))
	f.RPC = nil
	if f.Cause != CauseActionable {
		f.Cause = CauseStatus
	}
	if !f.IsUnrecovered {
		f.Reason = "it was held back, because harmless requests keep failing: " + f.Reason
	}
	return f
}

// OfAnswer returns the failure of a call whose question's answer has failed with last.
func OfAnswer(last *Failure) *Failure {
	f := Refusal("the client's answer to its question did not reach the server: " + last.Reason)
	f.Status, f.Header, f.Err = last.Status, last.Header, last.Err
	return f
}

// OfResume returns the broken reply that is left when resuming it has ended in last.
func OfResume(last *Failure) *Failure {
	f := last.WithDecision(AskPolicy)
	if last.Cause == CauseReply {
		f.Retry = last.Retry
	}
	f.Cause, f.RPC, f.notRun = CauseReply, nil, false
	f.Reason = "its reply was cut and could not be resumed: " + f.Reason
	return f
}
