package fault

import (
	"net/http"
)

// A Step is what a call does after a failure.
type Step uint8

// The steps.
const (
	GiveUp       Step = iota
	CheckSession      // Find out whether the session is lost, and then decide anew.
	Resume            // Ask for the rest of the reply.
	ResendNow
	BackOff // Resend after a wait, if the retry policy and the endpoint's queue agree.
)

// A CallState is what [Next] needs to know of the call that has failed.
type CallState struct {
	// Single is true of a call whose caller decides on any further attempt.
	Single bool

	// MayCheckSession is true of a call that may have its session checked and recovered.
	MayCheckSession bool

	// SeeksReplica is true while a known refusal only means the wrong replica.
	SeeksReplica bool

	Resumable    bool // The reply has event ids, and a GET can ask for the rest.
	Resendable   bool // The body can be had again, and no part of it has been answered.
	MayResendNow bool // The call has resends left that need not wait.
	MayHaveRun   bool // An earlier attempt may have run.

	// Repeatable reports whether running the request twice does no harm.
	Repeatable func() bool
}

// Next says what follows from a failure. No write is sent again unless it says
// so, which is what keeps a side effect from happening twice.
func Next(f *Failure, s CallState) Step {
	lostUnchecked := f.Cause == CauseLost && f.Retry == AskPolicy
	mayHaveRun := s.MayHaveRun || !f.NotRun
	switch {
	case f.Cause == CauseAborted:
		return GiveUp
	case f.Suspicion == KnownRefusal && s.SeeksReplica && s.Resendable:
		return ResendNow
	case s.Single:
		return GiveUp
	case s.Resumable:
		return Resume
	case f.Suspicion != NoSuspicion && s.MayCheckSession:
		return CheckSession
	case f.Retry == Final, !s.Resendable, lostUnchecked, f.Cause == CauseResponse:
		return GiveUp
	case mayHaveRun && !s.Repeatable():
		return GiveUp
	case f.Retry == Immediate && s.MayResendNow:
		return ResendNow
	}
	return BackOff
}

// OfRecovery returns what the failure of a step of recovery means for a request
// that waited for it.
func OfRecovery(step *Failure) *Failure {
	f := step.With(AskPolicy)
	f.RPC, f.NotRun = nil, true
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
