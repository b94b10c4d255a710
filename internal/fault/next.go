package fault

import "net/http"

// A Step is what a call does after a failure.
type Step uint8

// The steps.
const (
	GiveUp       Step = iota
	CheckSession      // Find out whether the session is lost, and then decide anew.
	Resume            // Ask for the rest of the reply.
	ResumeNow         // Ask another replica for it.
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
	MayHandBack  bool // The client has not just had a resume of its own refused.
	Resendable   bool // The body can be had again, and no part of it has been answered.
	MayResendNow bool // The call has resends left that need not wait.
	MayHaveRun   bool // An earlier attempt may have run.

	// Repeatable reports whether running the request twice does no harm.
	Repeatable func() bool
}

// Next says what follows from a failure. No write is sent again unless it says
// so, which is what keeps a side effect from happening twice.
func Next(f *Failure, s CallState) Step {
	mayResend := func() bool { return s.Resendable && (f.notRun && !s.MayHaveRun || s.Repeatable()) }
	wrongReplica := f.Suspicion == KnownRefusal && s.SeeksReplica
	lostUnchecked := f.Cause == CauseLost && f.Retry == AskPolicy
	switch {
	case f.Cause == CauseAborted:
		return GiveUp
	case wrongReplica && s.Resumable:
		return ResumeNow
	case wrongReplica && mayResend():
		return ResendNow
	case s.Single:
		return GiveUp
	case s.Resumable && s.MayHandBack && f.Cause == CauseActionable && f.Status == http.StatusUnauthorized:
		return GiveUp // Only the client has a newer token to resume with.
	case s.Resumable:
		return Resume
	case f.Suspicion != NoSuspicion && s.MayCheckSession:
		return CheckSession
	case f.Retry == Final, lostUnchecked, f.Cause == CauseResponse, !mayResend():
		return GiveUp
	case f.Retry == Immediate && s.MayResendNow:
		return ResendNow
	}
	return BackOff
}
