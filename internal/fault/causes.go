package fault

import (
	"errors"
)

// This file makes the failures that are not judged from a status or a network error.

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

// Aborted is the failure of an attempt that its context or the base ended.
func Aborted(err error) *Failure {
	return &Failure{Cause: CauseAborted, Reason: "the base transport or the context ended it", Err: err, Retry: Final}
}

// Expired is the failure of an exchange whose clock ran out with cause.
func Expired(cause error) *Failure {
	if errors.Is(cause, ErrSilent) {
		return &Failure{Cause: CauseReply, Reason: "the server sent " + cause.Error(), Flaw: cause, IsCut: true}
	}
	return &Failure{Cause: CauseNetwork, Reason: cause.Error(), Err: cause}
}

// StateLost is the failure of a tool call that is kept out of a session which has lost its state.
func StateLost() *Failure { return NotSent(ErrStateLost.Error(), ErrStateLost) }

// Repeated is the failure of a call that is the same as one that may have run.
func Repeated() *Failure {
	return NotSent(ErrRepeated.Error()+", so find out whether the first took effect before you repeat it", ErrRepeated)
}

// Refusal is the failure of a request that the server has answered with an error.
func Refusal(reason string) *Failure {
	return &Failure{Cause: CauseLocal, Reason: reason, Retry: Final}
}
