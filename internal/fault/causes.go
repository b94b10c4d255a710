package fault

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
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
	return &Failure{cause: CauseAborted, reason: "the base transport or the context ended it", err: err, retry: Final}
}

// Expired is the failure of an exchange whose clock ran out with cause.
func Expired(cause error) *Failure {
	if errors.Is(cause, ErrSilent) {
		return &Failure{cause: CauseReply, reason: "the server sent " + cause.Error(), flaw: cause, cut: true}
	}
	return &Failure{cause: CauseNetwork, reason: cause.Error(), err: cause}
}

// TimedOut is the failure of work of the transport's own whose deadline has ended it with err.
func TimedOut(err error) *Failure {
	return &Failure{cause: CauseNetwork, reason: "the server did not answer in time", err: err}
}

// StateLost is the failure of a tool call that is kept out of a session which has lost its state.
func StateLost() *Failure { return NotSent(ErrStateLost.Error(), ErrStateLost) }

// Repeated is the failure of a call that is the same as one that may have run.
func Repeated() *Failure {
	return NotSent(ErrRepeated.Error()+", so find out whether the first took effect before you repeat it", ErrRepeated)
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
func Doubted(status int, header http.Header, rpc *jsonrpc.Error, id string) *Failure {
	return &Failure{
		cause: CauseResponse, reason: "the server answered with an error that may mean a lost session", suspicion: Doubt,
		status: status, header: header, rpc: rpc, rpcID: id,
	}
}

// Refusal is the failure of a request that the server has answered with an error.
func Refusal(reason string) *Failure {
	return &Failure{cause: CauseLocal, reason: reason, retry: Final}
}
