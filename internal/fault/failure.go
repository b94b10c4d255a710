// Package fault says what an answer proves, and what follows from it. It owns
// [Failure], the tables of servers' and gateways' own words, and the sentences of
// errors. All of it is pure: it does no I/O, keeps no state, and knows of a call
// only what it is told.
package fault

import (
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

// A RetryDecision is how a resend would fare.
type RetryDecision uint8

// The decisions.
const (
	AskPolicy RetryDecision = iota // The retry policy decides.
	Final                          // A resend would fare no better.
	Transient                      // It may pass, whatever the retry policy says of the status.
	Immediate                      // Its cause is gone, so there is nothing to wait for.
)

// A Failure is an attempt that went wrong. It never changes once it has left this package.
type Failure struct {
	cause  Cause
	reason string
	advice string
	err    error
	flaw   error

	status     int
	header     http.Header
	body       []byte
	rpc        *jsonrpc.Error
	rpcID      string
	retryAfter time.Duration

	// Only proof.go makes these true.
	notRun, lacksOnlyTrust bool

	suspicion Suspicion
	retry     RetryDecision

	cut          bool
	superfluous  bool
	unrecovered  bool
	followsDoubt bool
	outranksRPC  bool // The client must hear the reason, and not just the server's own error.
	call         Call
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

// Call returns what [Failure.InCall] has added.
func (f *Failure) Call() Call { return f.call }

// A Call is what an error says of the call that failed.
type Call struct {
	Method     string
	Subject    string // Subject names the call in a sentence.
	IsRead     bool
	Attempts   int
	MayHaveRun bool
}
