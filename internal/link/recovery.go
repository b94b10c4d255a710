package link

import (
	"context"
	"errors"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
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

var errRefusedAlike = errors.New("a new session gives the same answer")

// A plan says what a recovery does beyond the usual.
type plan struct {
	refusal    *fault.Failure // refusal is how the lost session refused a check that the new one is to be put to.
	deletesOld bool           // The server has lost only a part of the old session.
}

// A recovery opens a session in place of one that the server has lost.
type recovery struct {
	*sender
	plan
	lost    *session.Generation
	trigger trigger
	job     *job // Its one failure is nil after a success.
	cancel  context.CancelFunc

	initialize *ownCall
	next       *session.Generation // next is nil until the server has opened a session.
}

// startRecovery returns the recovery of generation g, which it starts unless one is under way. It
// returns none if g needs no more, and also a failure if none may start.
func startRecovery(s *sender, g *session.Generation, trigger trigger, plan plan) (*recovery, *fault.Failure) {
	l := s.link
	l.worker.mu.Lock()
	defer l.worker.mu.Unlock()
	switch underWay := l.recovery.Load(); {
	case l.generation() != g || l.Session.IsClosed():
		return nil, nil
	case underWay != nil:
		return underWay, nil
	case l.brake.isOn(trigger):
		return nil, fault.OfRecovery(fault.NotSent(brakeReason, nil))
	}
	ctx, cancel := context.WithTimeout(s.template.Context(), recoveryTimeout)
	r := &recovery{sender: s, plan: plan, lost: g, trigger: trigger, cancel: cancel}
	r.job = newJob(recoverSession, g, func() []*fault.Failure {
		defer cancel()
		return []*fault.Failure{r.finish(r.open(ctx))}
	})
	l.recovery.Store(r)
	l.worker.add(r.job)
	return r, nil
}

// open repeats the client's handshake, and all that it has asked of the session since.
func (r *recovery) open(ctx context.Context) *fault.Failure {
	unopened := session.NewGeneration(0, "", r.lost.Cookies())
	how := manner{resends: !r.link.brake.initializeFailed.Load()}
	r.initialize = r.post(ctx, unopened, mcp.Initialize, r.link.Session.Handshake.Params.Value(), how)
	f := r.initialize.failure
	// A 4xx opens nothing, and a router's 404 in a redeploy must not stop later recoveries.
	if f == nil || r.initialize.Record.MayHaveRun() && f.Status/100 != 4 {
		r.link.brake.noteOpened(r.trigger, f != nil)
	}
	if f != nil {
		return f
	}
	id := r.initialize.sessionID
	r.next = session.NewGeneration(0, id, unopened.Cookies())
	if r.initialize.rpc != nil {
		return fault.NotSent("the server refused initialize", nil)
	}
	if gjson.GetBytes(r.initialize.value, "protocolVersion").Str != r.link.Session.Handshake.Version {
		// The client cannot follow a change of version, so it must see the loss.
		r.store.close(r.link)
		return fault.NotSent("the server now speaks another protocol version", nil)
	}

	r.next = r.link.Session.Stage(id, unopened.Cookies())
	moving, cancel := context.WithTimeout(ctx, listenerWait)
	defer cancel()
	r.link.Session.Listening.AwaitTry(moving, r.next)

	f = r.step(ctx, mcp.Initialized, "")
	if f != nil {
		return f
	}
	f = r.verify(ctx)
	if f != nil {
		return f
	}
	r.relistBriefly(ctx, r.next, r.link.Session.Hints())
	return r.restore(ctx)
}

// verify puts the new session to the check that the old one refused. If it refuses
// alike, the answer was never about the session, and the old one is kept with its state.
func (r *recovery) verify(ctx context.Context) *fault.Failure {
	if r.refusal == nil || r.refusal.Suspicion != fault.Doubt {
		return nil
	}
	if fault.Compare(r.refusal, r.check(ctx, r.next, fault.Doubt)[0]) == fault.RefusedAlike {
		return fault.NotSent(errRefusedAlike.Error(), errRefusedAlike)
	}
	return nil
}

// finish ends the recovery, which has failed unless f is nil. It returns what that means for
// the calls that have waited.
func (r *recovery) finish(f *fault.Failure) *fault.Failure {
	l := r.link
	adopted := l.Session.Finish(f == nil)
	isAnother := r.next != nil && r.next.ID != r.lost.ID
	if adopted {
		l.relieve(l.marks(), time.Now())
	}
	l.recovery.Store(nil)
	if adopted {
		for _, method := range mcp.DeclaredChanges(r.initialize.value) {
			l.Session.Listening.Notify(method, "")
		}
		r.initialize.Record.Emit(report.EventSessionRecovered, nil, 0)
	}
	switch {
	case !adopted && isAnother:
		r.delete(r.next)
	case adopted && isAnother && r.deletesOld:
		go func() {
			r.lost.AwaitToolCalls()
			r.delete(r.lost)
		}()
	}
	switch {
	case f == nil:
		return nil
	case f.IsDeadline():
		f = &fault.Failure{Cause: fault.CauseNetwork, Reason: "the server did not answer in time", Err: f.Err}
	}
	return fault.OfRecovery(f)
}
