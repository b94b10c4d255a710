package fault

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// This file makes the failures that are not judged from a response or a network error, and
// derives one failure from another.

// Aborted is the failure of an attempt that its context or the base ended.
func Aborted(err error) *Failure {
	return &Failure{cause: CauseAborted, reason: "the base transport or the context ended it", err: err, retry: Final}
}

// Expired is the failure of an exchange whose clock ran out with cause.
func Expired(cause error) *Failure {
	if errors.Is(cause, ErrSilent) {
		return &Failure{cause: CauseReply, reason: "the server sent " + cause.Error(), flaw: cause, cut: true}
	}
	return &Failure{cause: CauseNetwork, reason: cause.Error(), err: cause}
}

// With returns a copy of f that has another retry decision, and raises no suspicion.
func (f *Failure) With(retry RetryDecision) *Failure {
	changed := *f
	changed.retry, changed.suspicion = retry, NoSuspicion
	return &changed
}

// WithoutSuspicion returns a copy of f that does not suggest a lost session.
func (f *Failure) WithoutSuspicion() *Failure { return f.With(f.retry) }

// AsLoss is [Failure.With] for an answer that has proved to mean a lost session.
func (f *Failure) AsLoss(retry RetryDecision) *Failure {
	lost := f.With(retry)
	lost.cause, lost.outranksRPC = CauseLost, true
	lost.reason = "the server does not know the session (" + StatusText(f.status) + ")"
	return lost
}

// OfRecovery returns what the failure of a step of recovery means for a request
// that waited for it.
func OfRecovery(step *Failure) *Failure {
	f := Unsent(step.With(AskPolicy))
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

const stateLostAdvice = ", so redo that, and then call again"

// StateLost is the failure of a tool call that is kept out of a session which has lost its state.
func StateLost() *Failure { return NotSent(ErrStateLost.Error()+stateLostAdvice, ErrStateLost) }

// Repeated is the failure of a call that is the same as one that may have run.
func Repeated() *Failure {
	return NotSent(ErrRepeated.Error()+", so find out whether the first took effect before you call again", ErrRepeated)
}

// WithStateLost returns a copy of f, whose request met a lost session, that tells of the lost state.
func (f *Failure) WithStateLost() *Failure {
	lost := f.Because(ErrStateLost.Error() + " (" + StatusText(f.status) + ")" + stateLostAdvice)
	lost.err = ErrStateLost
	return lost
}

// AdvisingTrust returns a copy of f that names the option for want of which its request is not resent.
func (f *Failure) AdvisingTrust(option string) *Failure {
	advised := f.Because(f.reason + " (the call was refused, and ran only if a gateway had tried elsewhere first;" +
		" if none does that, " + option + " has such a call resent)")
	advised.outranksRPC = true
	return advised
}

// OfLook returns what the last failure of a look means for a write that waited for it.
func OfLook(last *Failure) *Failure {
	f := Unsent(last.With(Final))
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

// AsRefusedRedirect returns a copy of f, which is a redirect, that a redirect policy has refused with err.
func (f *Failure) AsRefusedRedirect(err error) *Failure {
	refused := f.With(Final)
	refused.cause, refused.err, refused.rpc = CauseLocal, err, nil
	refused.reason += ", and the transport " + strings.TrimPrefix(err.Error(), "resilientmcp: ")
	return refused
}

// OfResume returns the broken reply that is left when resuming it has ended in last.
func OfResume(last *Failure) *Failure {
	f := last.With(AskPolicy)
	if last.cause == CauseReply {
		f.retry = last.retry
	}
	f.cause, f.rpc, f.notRun = CauseReply, nil, false
	f.reason = "its reply was cut and could not be resumed: " + f.reason
	return f
}

// A Reply is a 2xx that did not bring the response.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte

	Flaw   error  // Flaw names what it brought instead.
	Err    error  // Err has ended the body early.
	Reason string // Reason replaces the sentence that names the flaw.
	Final  bool   // A resend would bring the same.
	Cut    bool   // It was an event stream, and has ended.
}

// BrokenReply returns the failure that r is.
func BrokenReply(r Reply) *Failure {
	f := &Failure{cause: CauseReply, status: r.Status, header: r.Header, body: r.Body, flaw: r.Flaw, err: r.Err, cut: r.Cut}
	f.reason = cmp.Or(r.Reason, fmt.Sprintf("the server sent %v with status %d", r.Flaw, r.Status))
	if r.Final {
		f.retry = Final
	}
	return f
}

// Doubted is the failure of a 2xx whose JSON-RPC error may mean a lost session.
func Doubted(resp *http.Response, rpc *jsonrpc.Error, id string) *Failure {
	return &Failure{
		cause: CauseResponse, reason: "the server answered with an error about a session", suspicion: Doubt,
		status: resp.StatusCode, header: resp.Header, rpc: rpc, rpcID: id,
	}
}

// Refusal is the failure of a request that the server has answered with an error.
func Refusal(reason string) *Failure {
	return &Failure{cause: CauseLocal, reason: reason, retry: Final}
}

// TimedOut is the failure of work of the transport's own whose deadline has ended it with err.
func TimedOut(err error) *Failure {
	return &Failure{cause: CauseNetwork, reason: "the server did not answer in time", err: err}
}

// Because returns a copy of f that gives another reason.
func (f *Failure) Because(reason string) *Failure {
	changed := *f
	changed.reason = reason
	return &changed
}

// In returns a copy of f as the failure of a call. One that has a call keeps it.
func (f *Failure) In(call Call) *Failure {
	changed := *f
	changed.call = cmp.Or(f.call, call)
	return &changed
}

// WithError returns a copy of f in which the server's error stands for the response.
func (f *Failure) WithError(rpc *jsonrpc.Error) *Failure {
	changed := f.With(Final)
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
	trimmed.header = http.Header{requestIDHeaders[0]: {RequestID(f.header)}}
	trimmed.rpc, trimmed.body = nil, BodyPrefix(f.body)
	return &trimmed
}
