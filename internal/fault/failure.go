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

// A Failure is an attempt that went wrong. Calls and goroutines share it, so only its maker
// may set a field. Others change a copy.
type Failure struct {
	Cause  Cause
	Reason string // Reason says what happened, as a clause that holds no secret.
	Err    error  // Err is that of the context, the base transport or a clock, if one is the cause.
	Flaw   error  // Flaw names what a 2xx brought in place of the response.

	// These are of the response, if one came.
	Status     int
	Header     http.Header
	Body       []byte         // Body is only its start.
	RPC        *jsonrpc.Error // RPC is the server's own error, which came under RPCID.
	RPCID      string
	RetryAfter time.Duration

	Suspicion     Suspicion
	Retry         RetryDecision
	IsCut         bool // An event stream has ended.
	IsSuperfluous bool // The message is no longer needed, so nothing is lost.
	IsUnrecovered bool // It is the failure of a recovery for which the request has waited.
	FollowsDoubt  bool // It tells of lost state, and a write of the lost session has ended in doubt.
	Call          Call

	advice      string
	outranksRPC bool // The client must hear the reason, and not just the server's own error.

	// Only proof.go makes these true.
	notRun, lacksOnlyTrust bool
}

// A Call is what an error says of the call that failed.
type Call struct {
	Method     string
	Subject    string // Subject names the call in a sentence.
	IsRead     bool
	Attempts   int
	MayHaveRun bool
}
