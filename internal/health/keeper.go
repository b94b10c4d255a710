// Package health looks after a session, and after a write that is about to go into trouble.
// It owns the harmless requests by which the transport asks the server, and the recovery of a
// session that proves to be lost. It sends through a [Sender], and never sends a client's request.
package health

import (
	"context"
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A Role says whom a call serves. All but the first are the transport's own calls,
// for whose replies no client waits.
type Role uint8

// The roles.
const (
	ForClient     Role = iota
	ForLook            // It asks whether the server is there, in one attempt.
	ForCheck           // It asks whether a session lives.
	ForTally           // It is one of several checks after a known refusal, and seeks no other replica.
	ForRestore         // It is a step of recovery.
	ForBestEffort      // It tells the server something, in one attempt.
)

// A Sender makes the transport's own calls, with the URL and headers of a client's.
type Sender interface {
	// Post takes one message for generation g, which may be nil, to its end.
	Post(ctx context.Context, role Role, g *session.Generation, method, params string) Result

	// Delete ends g on the server.
	Delete(g *session.Generation)
}

// A Result is what has become of an own call.
type Result struct {
	Failure *fault.Failure // Failure is nil if the server has answered.
	Answer

	Request       *request.Request
	Record        *report.Record
	Lane          endpoint.Lane
	SoughtReplica bool // It was resent, to find the replica that has its session.
}

// An Answer is what is kept of a call's response.
type Answer struct {
	IsError bool

	// Only a handshake keeps these.
	Value     []byte // Value is the result, or the error member.
	SessionID string
}

// A Keeper asks the server on behalf of one client's request. It does not refer to that
// request, so it can outlive it and be used by several goroutines.
type Keeper struct {
	Sender   Sender
	Flights  *Flights
	Retry    *retry.Policy
	Recovers bool // Recovers is false if the user wants no recovery.

	Endpoint *endpoint.Endpoint
	Sessions *session.Store
	Session  *session.Session // Session may be nil.

	// Template has the request's URL and headers. Its context has the request's values, and
	// never ends.
	Template *http.Request
	Params   string // Params go with each harmless request.
}

// canRecover reports whether the transport, and not the client, deals with the loss of the session.
func (k *Keeper) canRecover() bool { return k.Recovers && k.Session != nil && !k.Session.IsClosed() }

// ask sends a harmless request to generation g.
func (k *Keeper) ask(ctx context.Context, role Role, g *session.Generation, method string) Result {
	return k.Sender.Post(ctx, role, g, method, k.Params)
}

// settle returns the current generation once any recovery is over, or nil without a session.
func (k *Keeper) settle(ctx context.Context) (*session.Generation, error) {
	if k.Session == nil {
		return nil, nil
	}
	return k.Session.Settle(ctx)
}
