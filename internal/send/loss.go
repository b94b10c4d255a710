package send

import (
	"context"
	"errors"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// maxRounds is how often a call is resent for each kind of finding. A server that
// gives it the same answer again and again will not stop.
const maxRounds = 2

// maxReplicaTries is how often a message is resent in search of its session's replica.
const maxReplicaTries = 16

// A loss finds out, for one call, what an answer that suggests a lost session
// means. The zero value is ready.
type loss struct {
	recoveries   int
	liveResends  int            // liveResends counts those that followed a refusal by a session that lives.
	searches     int            // searches counts those for the right replica.
	replicaTries int            // replicaTries counts the resends of the current search.
	unrecovered  *fault.Failure // unrecovered is that of a recovery which will not succeed.
}

func (l *loss) maySeekReplica() bool { return l.replicaTries < maxReplicaTries }

// noteConnected gives a stream's next connection a search of its own.
func (l *loss) noteConnected() { l.replicaTries = 0 }

// noteResend notes that the call is resent at once after f.
func (l *loss) noteResend(f *fault.Failure) {
	if f.Suspicion == fault.KnownRefusal {
		l.replicaTries++
	}
}

// resolve checks the session, and has it recovered if it is lost. It returns what f
// has proved to be, which raises no suspicion. That is f's own cause if the failure
// is the request's own.
func (l *loss) resolve(ctx context.Context, c *Call, f *fault.Failure) *fault.Failure {
	c.Tie.Record()
	var resolved *fault.Failure
	var err error
	if f.Suspicion == fault.KnownRefusal {
		resolved, err = l.resolveRefusal(ctx, c, f)
	} else {
		resolved, err = l.resolveDoubt(ctx, c, f)
	}
	if err != nil {
		resolved = fault.Aborted(err)
		resolved.NotRun = f.NotRun
	}
	return resolved
}

// resolveRefusal is for a request that is known not to have run.
func (l *loss) resolveRefusal(ctx context.Context, c *Call, f *fault.Failure) (*fault.Failure, error) {
	s, g := c.Tie.Session, c.Tie.Generation()
	if !c.IsRecoverable() {
		return f.AsLoss(fault.Final), nil
	}
	if l.unrecovered != nil && !s.IsReplaced(g) {
		return l.unrecovered, nil
	}
	finding := fault.Refused
	if !s.IsReplaced(g) {
		results, err := c.newAgent().check(ctx, g, fault.KnownRefusal)
		if err != nil {
			return nil, err
		}
		finding = fault.Tally(f, results)
	}

	switch {
	case finding == fault.Scattered, finding == fault.Answered && s.IsScattered():
		markScattered(c, f)
		l.replicaTries = 1
		return f.AsLoss(spend(&l.searches)), nil
	case finding == fault.Answered, finding == fault.Unclear && l.liveResends == 0:
		return f.AsLoss(spend(&l.liveResends)), nil
	case !c.Request.OutlivesSession() || l.recoveries == maxRounds:
		return f.AsLoss(fault.Final), nil
	}

	result, failed, err := l.awaitRecovery(ctx, c, nil)
	switch {
	case err != nil:
		return nil, err
	case result == recoveryRefused:
		return f.AsLoss(fault.Final), nil
	case result == recoveredSession:
		return f.AsLoss(fault.Immediate), nil
	case failed.Cause != fault.CauseAborted && !failed.IsChallenge() && !c.IsTransient(ctx, failed):
		// A server with one session refuses a second, so the old one is worth a last try.
		l.unrecovered = failed.With(fault.Final)
		return f.AsLoss(fault.Immediate), nil
	}
	return failed, nil
}

// spend counts one more resend, and returns Final if that is one too many.
func spend(count *int) fault.Outlook {
	*count++
	if *count > maxRounds {
		return fault.Final
	}
	return fault.Immediate
}

func markScattered(c *Call, f *fault.Failure) {
	if c.Tie.Session.MarkScattered() {
		reported := c.RecordFailure(f.AsLoss(fault.Final))
		reported.Reason += ", but another replica does: the load balancer has no session affinity"
		c.Emit(EventNoAffinity, reported, 0)
	}
}

// resolveDoubt is for a request that may have run. It is proved not to have only if
// a harmless request gets the same answer, and is answered in a new session.
func (l *loss) resolveDoubt(ctx context.Context, c *Call, f *fault.Failure) (*fault.Failure, error) {
	own := f.With(f.Outlook)
	if f.IsPlainNotFound() {
		own.Outlook = fault.Transient
	}
	if !c.Request.OutlivesSession() || !c.IsRecoverable() && f.Cause == fault.CauseResponse {
		return own, nil
	}
	a, g := c.newAgent(), c.Tie.Generation()
	if g == nil {
		g = session.NewGeneration(0, c.Tie.ClientID(), c.Tie.Cookies())
	}

	refusedAlike, unrouted, hopeless := false, false, false
	for {
		results, err := a.check(ctx, g, fault.Doubt)
		if err != nil {
			return nil, err
		}
		finding := fault.Compare(f, results[0])
		switch {
		case finding == fault.Answered && unrouted:
			return notRun(f, spend(&l.liveResends)), nil
		case finding == fault.Answered, finding == fault.Unclear && !refusedAlike:
			return own, nil
		case !c.IsRecoverable():
			return f.AsLoss(fault.Final), nil
		case hopeless || l.recoveries == maxRounds:
			return own, nil
		}
		refusedAlike = refusedAlike || finding == fault.RefusedAlike

		result, failed, err := l.awaitRecovery(ctx, c, results[0])
		switch {
		case err != nil:
			return nil, err
		case result == recoveryRefused:
			return f.AsLoss(fault.Final), nil
		case result == recoveredSession:
			return afterRecovery(ctx, c, a, f, refusedAlike)
		case errors.Is(failed.Flaw, errRefusedAlike):
			return f.With(f.Outlook), nil
		case failed.IsChallenge() && !refusedAlike && !c.isRepeatable():
			return own, nil // A client answers a challenge by sending the request again.
		case failed.Cause == fault.CauseAborted, failed.IsChallenge():
			failed.NotRun = false
			return failed, nil
		}

		// The old session may be there after all, so it is checked again. If initialize
		// got the same 404 too, a router was turning everything away.
		unrouted = unrouted || refusedAlike && f.IsPlainNotFound() && f.IsAlike(failed)
		own.Reason = f.Reason + ", and the session could not be recovered"
		failed.NotRun, failed.Call = false, c.facts(true)
		err = c.retries().wait(ctx, c, failed)
		hopeless = errors.Is(err, errNoResend)
		if err != nil && !hopeless {
			return nil, err
		}
	}
}

// afterRecovery returns what a doubtful failure means, now that there is a new session.
func afterRecovery(ctx context.Context, c *Call, a *agent, f *fault.Failure, refusedAlike bool) (*fault.Failure, error) {
	g := c.Tie.Session.Current()
	if refusedAlike && !g.CheckAnswered.Load() {
		if _, err := a.check(ctx, g, fault.Doubt); err != nil {
			return nil, err
		}
	}
	switch {
	case refusedAlike && g.CheckAnswered.Load():
		return notRun(f, fault.Immediate), nil
	case c.isRepeatable():
		return f.AsLoss(fault.Immediate), nil
	}
	return f.With(f.Outlook), nil
}

func notRun(f *fault.Failure, outlook fault.Outlook) *fault.Failure {
	lost := f.AsLoss(outlook)
	lost.NotRun = true
	return lost
}

// A recovered is how the wait for a recovery has ended.
type recovered uint8

const (
	recoveredSession recovered = iota
	recoveryFailed
	recoveryRefused // The session is closed, so the client must see its loss.
)

// awaitRecovery waits for a session in place of the call's. If that fails, it returns
// why. If it has to start a recovery, refusal is how the old session refused a check
// that the new one is to be put to, or nil. An error is the context's.
func (l *loss) awaitRecovery(ctx context.Context, c *Call, refusal *fault.Failure) (recovered, *fault.Failure, error) {
	began, credentials := time.Now(), endpoint.Credentials(c.Request.HTTP.Header)
	shared, turn := joinRecovery(c, credentials, refusal)
	if turn == session.Braked {
		return recoveryFailed, fault.OfRecovery(fault.NotSent(session.BrakeReason)), nil
	}
	if turn != session.AlreadyReplaced {
		select {
		case <-shared.Done:
		case <-ctx.Done():
			return recoveryFailed, nil, ctx.Err()
		}
	}
	switch {
	case !c.IsRecoverable():
		return recoveryRefused, nil, nil
	case turn == session.AlreadyReplaced || shared.Failure == nil:
		l.recoveries++
		return recoveredSession, nil, nil
	case shared.Failure.IsChallenge() && shared.Credentials != credentials:
		return l.awaitRecovery(ctx, c, refusal) // This call has another token, which may do.
	}
	c.retries().charge(time.Since(began))
	return recoveryFailed, shared.Failure.With(shared.Failure.Outlook), nil
}
