package link

import (
	"context"
	"errors"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/report"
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

// A resolver finds out, for one call or look, what the answers that suggest a lost session mean.
// Servers say "unknown session" in many ways, and a tool that has run can answer in the same
// words. So it asks the server. It counts what it has tried, so that its tries have an end. No
// finding of its own ever proves that a request did not run.
type resolver struct {
	*sender
	trigger  trigger
	onWorker bool // It runs on the link's goroutine, and so does the jobs that it waits for.

	recoveries  int
	liveResends int            // liveResends counts those that followed a refusal by a session that lives.
	searches    int            // searches counts those for the right replica.
	unrecovered *fault.Failure // unrecovered is that of a recovery which will not succeed.
}

// A suspect is a request whose latest answer suggests a lost session.
type suspect struct {
	*attempt.Series
	failure    *fault.Failure
	resendable bool // It is safe to send the request again.
}

// AsItStands returns what a failure that suggests a lost session is, if no new session comes of it.
// A known refusal is then a loss for good, and any other answer is the request's own.
func AsItStands(f *fault.Failure) *fault.Failure {
	switch {
	case f.Suspicion == fault.KnownRefusal:
		return f.AsLoss(fault.Final)
	case f.IsPlainNotFound():
		return f.WithDecision(fault.Transient)
	}
	return f.WithDecision(f.Retry)
}

// resolve checks the session, and has it recovered if it is lost. It returns what the failure
// has proved to be, which raises no suspicion, and keeps its cause if it is the request's own.
func (r *resolver) resolve(ctx context.Context, s suspect) *fault.Failure {
	how, unconfirmed := r.confirmLoss(ctx, s)
	if unconfirmed != nil {
		return unconfirmed
	}
	r.Endpoint.Health.Spells.Forget()
	switch {
	case !s.Request.OutlivesSession(), r.recoveries == maxRounds:
		return AsItStands(s.failure)
	case !canRecover(r.Policy, r.link.Session):
		return s.failure.AsLoss(fault.Final)
	}
	failed, err := r.awaitRecovery(ctx, s.Binding.Generation, how)
	switch {
	case err != nil:
		return fault.Interrupted(err)
	case !canRecover(r.Policy, r.link.Session):
		return s.failure.AsLoss(fault.Final)
	case failed == nil:
		return s.failure.AsLoss(fault.Immediate)
	}
	return r.afterFailedRecovery(ctx, s, failed)
}

// confirmLoss returns how to recover the session if that is lost, and else what the failure is.
func (r *resolver) confirmLoss(ctx context.Context, s suspect) (plan, *fault.Failure) {
	f, g := s.failure, s.Binding.Generation
	known := f.Suspicion == fault.KnownRefusal
	switch {
	case !canRecover(r.Policy, r.link.Session) && (known || f.Cause == fault.CauseResponse), !known && !s.Request.OutlivesSession():
		return plan{}, AsItStands(s.failure)
	case !known:
	case r.link.isReplaced(g):
		return plan{}, nil
	case r.unrecovered != nil:
		return plan{}, r.unrecovered
	case r.link.Session.LacksAffinity() && !s.resendable && !g.Refusals.NoteStray(ReplicaTries):
		// A check would take the turn of the replica that has the session.
		return plan{}, wrongReplica(f, fault.Immediate)
	}

	checks, err := r.awaitCheck(ctx, g, f.Suspicion)
	if err != nil {
		return plan{}, fault.Interrupted(err)
	}
	switch finding := fault.Tally(f, checks); {
	case finding == fault.Refused && !known:
		return plan{refusal: checks[0]}, nil
	case !known:
		return plan{}, AsItStands(s.failure)
	case finding == fault.NoAffinity, finding == fault.Answered && r.link.Session.LacksAffinity():
		markNoAffinity(r.link.Session, &s.Record, f)
		return plan{}, wrongReplica(f, countResend(&r.searches))
	case finding == fault.Refused, finding == fault.Unclear && s.Request.IsSigned(): // No check is signed.
	case f.MentionsSession() && g.Refusals.NoteFor(s.Request) >= partialLossAfter:
		return plan{deletesOld: true}, nil
	case finding == fault.Answered, r.liveResends == 0:
		return plan{}, f.AsLoss(countResend(&r.liveResends))
	}
	return plan{}, nil
}

// afterFailedRecovery returns what the suspect's failure is, once its session's recovery has failed.
func (r *resolver) afterFailedRecovery(ctx context.Context, s suspect, failed *fault.Failure) *fault.Failure {
	f := s.failure
	known := f.Suspicion == fault.KnownRefusal
	mayPass := failed.Cause == fault.CauseAborted || r.Policy.Retry.IsTransient(ctx, r.template, failed)
	switch {
	case errors.Is(failed.Err, errRefusedAlike):
		return AsItStands(s.failure)
	case known && !mayPass && s.Request.IsSigned():
		// Only the client can sign an initialize, so it must see the loss.
		r.store.close(r.link)
		return AsItStands(s.failure)
	case s.resendable && (mayPass || failed.IsChallenge()):
		// Any other gets no challenge, which a client would answer by sending the request again.
		return failed
	case !known:
		return AsItStands(s.failure).Because(f.Reason + ", and the session could not be recovered")
	case !s.resendable:
		return AsItStands(s.failure).Because(failed.Reason)
	}
	// A server with one session refuses a second, so the old one is worth a last try.
	r.unrecovered = failed.WithDecision(fault.Final)
	return f.AsLoss(fault.Immediate)
}

// awaitJob returns the failures of j. An error is the context's.
func (r *resolver) awaitJob(ctx context.Context, j *job) ([]*fault.Failure, error) {
	if r.onWorker {
		r.link.worker.runJobs()
	}
	return j.wait(ctx)
}

// awaitCheck has generation g checked. Calls that have the same suspicion share a check.
func (r *resolver) awaitCheck(ctx context.Context, g *session.Generation, suspicion fault.Suspicion) ([]*fault.Failure, error) {
	kind := checkDoubt
	if suspicion == fault.KnownRefusal {
		kind = checkRefusal
	}
	check := func() []*fault.Failure { return r.check(r.template.Context(), g, suspicion) }
	return r.awaitJob(ctx, r.link.worker.submit(newJob(kind, g, check)))
}

// awaitRecovery waits for a session in place of generation g, and starts the plan unless a
// recovery is under way. It returns why that has failed, or nil. An error is the context's.
func (r *resolver) awaitRecovery(ctx context.Context, g *session.Generation, plan plan) (*fault.Failure, error) {
	shared, failed := startRecovery(r.sender, g, r.trigger, plan)
	if shared != nil {
		failures, err := r.awaitJob(ctx, shared.job)
		if err != nil {
			return nil, err
		}
		failed = failures[0]
	}
	switch {
	case failed == nil:
		r.recoveries++
	case failed.IsChallenge() && endpoint.Credentials(shared.template.Header) != endpoint.Credentials(r.template.Header):
		return r.awaitRecovery(ctx, g, plan) // This call has another token, which may do.
	}
	return failed, nil
}

// ask sends a harmless request as a client would, so that a loss is recovered from. It tells
// onSuspicion of each answer that suggests one.
func (r *resolver) ask(ctx context.Context, method string, onSuspicion func(*fault.Failure)) (sent *ownCall) {
	for range maxAsks {
		g := r.link.generation()
		sent = r.post(ctx, g, method, r.params, manner{isLook: true, seeks: r.link.Session.LacksAffinity()})
		if sent.failure == nil || sent.failure.Suspicion == fault.NoSuspicion {
			break
		}
		onSuspicion(sent.failure)
		sent.failure = r.resolve(ctx, suspect{Series: &sent.Series, failure: sent.failure, resendable: true})
		if sent.failure.Retry != fault.Immediate || r.link.generation() != g {
			break
		}
	}
	return sent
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
	return lost.Because(lost.Reason + noAffinityClause)
}

// markNoAffinity notes that the replicas disagree about s, and reports that the first time.
func markNoAffinity(s *session.Session, record *report.Record, f *fault.Failure) {
	if s.MarkNoAffinity() {
		record.Emit(report.EventNoAffinity, wrongReplica(f, fault.Final), 0)
	}
}
