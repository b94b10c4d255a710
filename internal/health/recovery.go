package health

import (
	"context"
	"errors"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/session"
	"github.com/tidwall/gjson"
)

const (
	recoveryTimeout = 15 * time.Second
	restoreWorkers  = 8

	// restoreWait is how long calls wait for the subscriptions to be restored.
	restoreWait = 2 * time.Second

	// listenerWait bounds the wait for the listening stream to move. A buffering proxy
	// withholds its headers.
	listenerWait = 500 * time.Millisecond
)

// insistently is how the steps of a recovery are sent. A new session may be on any replica.
var insistently = manner{resends: true, seeks: true}

var errRefusedAlike = errors.New("a new session gives the same answer")

// A recovery opens a session in place of one that the server has lost. It has a
// goroutine of its own, for it serves every caller and must outlive the first.
type recovery struct {
	*Keeper
	lost       *session.Generation
	refusal    *fault.Failure // refusal is how the lost one refused a check that the new one is to be put to.
	deletesOld bool           // The server has lost only a part of the old session.

	initialize *ownCall
	next       *session.Generation // next is nil until the server has opened a session.
}

// join returns the recovery of the lost generation, which is r unless one is under way.
func (r *recovery) join(trigger session.Trigger, credentials endpoint.Digest) (*session.Recovery, session.Turn) {
	ctx, cancel := context.WithTimeout(r.Template.Context(), recoveryTimeout)
	mine := session.NewRecovery(trigger, credentials, cancel)
	shared, turn := r.Session.Lose(r.lost, mine)
	if turn != session.Leads {
		cancel()
		return shared, turn
	}
	go func() {
		defer cancel()
		adopted := r.finish(r.open(ctx))
		close(mine.Done)
		if adopted && r.deletesOld && r.next.ID != r.lost.ID {
			r.lost.AwaitToolCalls()
			r.delete(r.lost)
		}
	}()
	return mine, turn
}

// open repeats the client's handshake, and all that it has asked of the session since.
func (r *recovery) open(ctx context.Context) *fault.Failure {
	unopened := session.NewGeneration(0, "", r.lost.Cookies())
	r.initialize = r.post(ctx, unopened, mcp.Initialize, r.Session.Handshake.Params.Value(), insistently)
	f := r.initialize.failure
	// A 4xx opens nothing, and a router's 404 in a redeploy must not stop later recoveries.
	if f == nil || r.initialize.Record.MayHaveRun() && f.Status()/100 != 4 {
		r.Session.NoteOpened()
	}
	if f != nil {
		return f
	}
	id := r.initialize.sessionID
	r.next = session.NewGeneration(0, id, unopened.Cookies())
	if r.initialize.rpc != nil {
		return fault.NotSent("the server refused initialize", nil)
	}
	if gjson.GetBytes(r.initialize.value, "protocolVersion").Str != r.Session.Handshake.Version {
		// The client cannot follow a change of version, so it must see the loss.
		r.Sessions.Close(r.Session)
		return fault.NotSent("the server now speaks another protocol version", nil)
	}

	r.next = r.Session.Stage(id, unopened.Cookies())
	moving, cancel := context.WithTimeout(ctx, listenerWait)
	defer cancel()
	r.Session.Listening.AwaitTry(moving, r.next)

	f = r.step(ctx, mcp.Initialized, "")
	if f != nil {
		return f
	}
	f = r.verify(ctx)
	if f != nil {
		return f
	}
	return r.restore(ctx)
}

// verify puts the new session to the check that the old one refused. If it refuses
// alike, the answer was never about the session, and the old one is kept with its state.
func (r *recovery) verify(ctx context.Context) *fault.Failure {
	if r.refusal == nil {
		return nil
	}
	results, err := r.check(ctx, r.next, fault.Doubt)
	if err != nil {
		return fault.Interrupted(err)
	}
	if r.refusal.Suspicion() == fault.Doubt && fault.Compare(r.refusal, results[0]) == fault.RefusedAlike {
		return fault.NotSent(errRefusedAlike.Error(), errRefusedAlike)
	}
	return nil
}

// finish ends the recovery, which has failed unless f is nil. It reports whether the new
// session has taken the place of the lost one.
func (r *recovery) finish(f *fault.Failure) (adopted bool) {
	if f != nil && f.IsDeadline() {
		f = fault.TimedOut(f.Err())
	}
	if f != nil {
		f = fault.OfRecovery(f)
	}
	adopted = r.Session.Finish(f)
	if !adopted {
		if r.next != nil && r.next.ID != r.lost.ID {
			r.delete(r.next)
		}
		return false
	}
	for _, method := range mcp.DeclaredChanges(r.initialize.value) {
		r.Session.Listening.Post(jsonrpc.NewRequest("", method, ""))
	}
	r.initialize.Record.Emit(report.EventSessionRecovered, nil, 0)
	return true
}
