package health

import (
	"context"
	"errors"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

const (
	// maxRounds is how often a call is resent for each kind of finding. A server that
	// gives it the same answer again and again will not stop.
	maxRounds = 2

	// partialLossAfter is how often in a row a live session may refuse a method or tool,
	// before that counts as having lost its part of the session.
	partialLossAfter = 2

	// maxAsks bounds the attempts at one harmless request that follow each other without a wait.
	maxAsks = 8

	noAffinityClause = ", though another replica may: the load balancer has no session affinity"
)

// A Checker finds out, for one call, what the answers that suggest a lost session mean. It
// counts what the call has tried, so that its tries have an end. No finding of its own ever
// proves that a request did not run.
type Checker struct {
	keeper  *Keeper
	trigger session.Trigger

	recoveries  int
	liveResends int            // liveResends counts those that followed a refusal by a session that lives.
	searches    int            // searches counts those for the right replica.
	unrecovered *fault.Failure // unrecovered is that of a recovery which will not succeed.
}

// NewChecker returns the Checker for a client's request.
func (k *Keeper) NewChecker() *Checker { return &Checker{keeper: k, trigger: session.ForRequest} }

// A Suspect is an attempt whose answer suggests a lost session.
type Suspect struct {
	Failure    *fault.Failure
	Generation *session.Generation // Generation is the one that it went to, or nil if the session is unknown.
	Request    *request.Request
	Record     *report.Record
	Resendable bool // It is safe to send the request again.
}

// asItStands returns what the suspect's failure is if no new session comes of it. A known refusal
// is then a loss for good, and any other answer is the request's own.
func (s Suspect) asItStands() *fault.Failure {
	switch f := s.Failure; {
	case f.Suspicion() == fault.KnownRefusal:
		return f.AsLoss(fault.Final)
	case f.IsPlainNotFound():
		return f.WithDecision(fault.Transient)
	default:
		return f.WithoutSuspicion()
	}
}

// Resolve checks the session, and has it recovered if it is lost. It returns what the failure
// has proved to be, which raises no suspicion, and keeps its cause if it is the request's own.
func (c *Checker) Resolve(ctx context.Context, s Suspect) *fault.Failure {
	plan, unconfirmed := c.confirmLoss(ctx, s)
	switch {
	case unconfirmed != nil:
		return unconfirmed
	case !s.Request.OutlivesSession(), c.recoveries == maxRounds:
		return s.asItStands()
	case !c.keeper.canRecover():
		return s.Failure.AsLoss(fault.Final)
	}
	failed, err := c.awaitRecovery(ctx, s.Generation, plan)
	switch {
	case err != nil:
		return fault.Interrupted(err)
	case !c.keeper.canRecover():
		return s.Failure.AsLoss(fault.Final)
	case failed == nil:
		return s.Failure.AsLoss(fault.Immediate)
	}
	return c.afterFailedRecovery(ctx, s, failed)
}

// confirmLoss returns how to recover the session if that is lost, and else what the failure is.
func (c *Checker) confirmLoss(ctx context.Context, s Suspect) (recovery, *fault.Failure) {
	k, f, g := c.keeper, s.Failure, s.Generation
	known := f.Suspicion() == fault.KnownRefusal
	switch {
	case !k.canRecover() && (known || f.Cause() == fault.CauseResponse), !known && !s.Request.OutlivesSession():
		return recovery{}, s.asItStands()
	case !known:
	case k.Session.IsReplaced(g):
		return recovery{}, nil
	case c.unrecovered != nil:
		return recovery{}, c.unrecovered
	case k.Session.LacksAffinity() && !s.Resendable && !g.Refusals.NoteStray(ReplicaTries):
		// A check would take the turn of the replica that has the session.
		return recovery{}, wrongReplica(f, fault.Immediate)
	}

	checks, err := k.check(ctx, g, f.Suspicion())
	if err != nil {
		return recovery{}, fault.Interrupted(err)
	}
	switch finding := fault.Tally(f, checks); {
	case finding == fault.Refused && !known:
		return recovery{refusal: checks[0]}, nil
	case !known:
		return recovery{}, s.asItStands()
	case finding == fault.NoAffinity, finding == fault.Answered && k.Session.LacksAffinity():
		markNoAffinity(k.Session, s.Record, f)
		return recovery{}, wrongReplica(f, countResend(&c.searches))
	case finding == fault.Refused, finding == fault.Unclear && s.Request.IsSigned(): // No check is signed.
	case f.MentionsSession() && g.Refusals.NoteFor(s.Request) >= partialLossAfter:
		return recovery{deletesOld: true}, nil
	case finding == fault.Answered, c.liveResends == 0:
		return recovery{}, f.AsLoss(countResend(&c.liveResends))
	}
	return recovery{}, nil
}

// afterFailedRecovery returns what the suspect's failure is, once its session's recovery has failed.
func (c *Checker) afterFailedRecovery(ctx context.Context, s Suspect, failed *fault.Failure) *fault.Failure {
	k, f := c.keeper, s.Failure
	known := f.Suspicion() == fault.KnownRefusal
	mayPass := failed.Cause() == fault.CauseAborted || k.Policy.Retry.IsTransient(ctx, k.Template, failed)
	switch {
	case errors.Is(failed.Err(), errRefusedAlike):
		return s.asItStands()
	case known && !mayPass && s.Request.IsSigned():
		// Only the client can sign an initialize, so it must see the loss.
		k.Sessions.Close(k.Session)
		return s.asItStands()
	case s.Resendable && (mayPass || failed.IsChallenge()):
		// Any other gets no challenge, which a client would answer by sending the request again.
		return failed
	case !known:
		return s.asItStands().Because(f.Reason() + ", and the session could not be recovered")
	case !s.Resendable:
		return s.asItStands().Because(failed.Reason())
	}
	// A server with one session refuses a second, so the old one is worth a last try.
	c.unrecovered = failed.WithDecision(fault.Final)
	return f.AsLoss(fault.Immediate)
}

// awaitRecovery waits for a session in place of generation g, and starts the plan unless a
// recovery is under way. It returns why that has failed, or nil. An error is the context's.
func (c *Checker) awaitRecovery(ctx context.Context, g *session.Generation, plan recovery) (*fault.Failure, error) {
	credentials := endpoint.Credentials(c.keeper.Template.Header)
	mine := plan // The plan may be needed again.
	mine.Keeper, mine.lost = c.keeper, g
	shared, turn := mine.join(c.trigger, credentials)
	switch turn {
	case session.Braked:
		return fault.OfRecovery(fault.NotSent(session.BrakeReason, nil)), nil
	case session.AlreadyReplaced:
		c.recoveries++
		return nil, nil
	}
	select {
	case <-shared.Done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	switch {
	case shared.Failure == nil:
		c.recoveries++
	case shared.Failure.IsChallenge() && shared.Credentials != credentials:
		return c.awaitRecovery(ctx, g, plan) // This call has another token, which may do.
	}
	return shared.Failure, nil
}

// askSession sends a harmless request as a client would, so that a loss is recovered from. It
// reports whether the session has been replaced. Unless nil, onTrouble is told of each
// answer that suggests a loss.
func (c *Checker) askSession(ctx context.Context, method string, onTrouble func(*fault.Failure)) (sent *ownCall, replaced bool) {
	k := c.keeper
	for range maxAsks {
		g, err := k.settle(ctx)
		if err != nil {
			return &ownCall{failure: fault.Interrupted(err)}, false
		}
		sent = k.post(ctx, g, method, k.Params, manner{isLook: true, seeks: k.Session.LacksAffinity()})
		f := sent.failure
		if f == nil {
			break
		}
		if f.Suspicion() != fault.NoSuspicion {
			if onTrouble != nil {
				onTrouble(f)
			}
			sent.failure = c.Resolve(ctx, Suspect{Failure: f, Generation: g, Request: sent.Request, Record: &sent.Record, Resendable: true})
			if g != nil && k.Session.Current() != g {
				return sent, true
			}
		}
		if sent.failure.Retry() != fault.Immediate {
			break
		}
	}
	return sent, false
}

// countResend counts one more resend, and returns Final if that is one too many.
func countResend(count *int) fault.RetryDecision {
	*count++
	if *count > maxRounds {
		return fault.Final
	}
	return fault.Immediate
}

// wrongReplica returns a known refusal as that of a replica which never had the session.
func wrongReplica(f *fault.Failure, retry fault.RetryDecision) *fault.Failure {
	lost := f.AsLoss(retry)
	return lost.Because(lost.Reason() + noAffinityClause)
}

// markNoAffinity notes that the replicas disagree about s, and reports that the first time.
func markNoAffinity(s *session.Session, record *report.Record, f *fault.Failure) {
	if s.MarkNoAffinity() {
		record.Emit(report.EventNoAffinity, wrongReplica(f, fault.Final), 0)
	}
}
