package send

import (
	"context"
	"errors"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// An inquiry finds out, for one call, what an answer that suggests a lost session means.
type inquiry struct {
	agent   *agent
	trigger session.Trigger

	// These are the call's.
	req          *request.Request
	binding      *session.Binding
	loss         *loss
	record       *report.Record
	isRepeatable func() bool
	retries      func() *retry.Retrier
}

// resolve checks the session, and has it recovered if it is lost. It returns what f
// has proved to be, which raises no suspicion. That is f's own cause if the failure
// is the request's own.
func (q *inquiry) resolve(ctx context.Context, f *fault.Failure) *fault.Failure {
	var resolved *fault.Failure
	var err error
	if f.Suspicion() == fault.KnownRefusal {
		resolved, err = q.resolveRefusal(ctx, f)
	} else {
		resolved, err = q.resolveDoubt(ctx, f)
	}
	if err != nil {
		q.record.Add(f)
		resolved = fault.Interrupted(err)
	}
	return resolved
}

// resolveRefusal is for a request that is known not to have run.
func (q *inquiry) resolveRefusal(ctx context.Context, f *fault.Failure) (*fault.Failure, error) {
	s, g := q.binding.Session, q.binding.Generation()
	if !q.isRecoverable() {
		return f.AsLoss(fault.Final), nil
	}
	switch {
	case q.loss.unrecovered == nil || s.IsReplaced(g):
	case q.req.IsSigned():
		// Only the client can sign an initialize, so it must see the loss.
		q.agent.Sessions.Close(s)
		return f.AsLoss(fault.Final), nil
	default:
		return q.loss.unrecovered, nil
	}
	finding := fault.Refused
	if !s.IsReplaced(g) {
		results, err := check(ctx, q.agent, g, fault.KnownRefusal)
		if err != nil {
			return nil, err
		}
		finding = fault.Tally(f, results)
	}

	switch {
	case finding == fault.NoAffinity, finding == fault.Answered && s.LacksAffinity():
		markNoAffinity(s, q.record, f)
		q.loss.replicaTries = 1
		return f.AsLoss(spend(&q.loss.searches)), nil
	case finding == fault.Answered, finding == fault.Unclear && q.loss.liveResends == 0:
		return f.AsLoss(spend(&q.loss.liveResends)), nil
	case !q.req.OutlivesSession() || q.loss.recoveries == maxRounds:
		return f.AsLoss(fault.Final), nil
	}

	result, failed, err := q.awaitRecovery(ctx, nil)
	switch {
	case err != nil:
		return nil, err
	case result == recoveryRefused:
		return f.AsLoss(fault.Final), nil
	case result == recoveredSession:
		return f.AsLoss(fault.Immediate), nil
	case failed.Cause() == fault.CauseAborted, failed.IsChallenge() && !q.req.IsSigned():
	case !q.agent.Policy.Retry.IsTransient(ctx, q.req.HTTP, failed):
		// A server with one session refuses a second, so the old one is worth a last try.
		q.loss.unrecovered = failed.With(fault.Final)
		return f.AsLoss(fault.Immediate), nil
	}
	return failed, nil
}

// resolveDoubt is for a request that may have run. The proof that it did not is that
// the old session refuses a check in the same words, and a new session answers it.
func (q *inquiry) resolveDoubt(ctx context.Context, f *fault.Failure) (*fault.Failure, error) {
	requestFailure := f.WithoutSuspicion()
	if f.IsPlainNotFound() {
		requestFailure = f.With(fault.Transient)
	}
	if !q.req.OutlivesSession() || !q.isRecoverable() && f.Cause() == fault.CauseResponse {
		return requestFailure, nil
	}
	g := q.binding.Generation()
	if g == nil {
		g = session.NewGeneration(0, q.binding.ClientID(), q.binding.Cookies())
	}

	refusedAlike, routerWasDown, outOfRetries := false, false, false
	for {
		results, err := check(ctx, q.agent, g, fault.Doubt)
		if err != nil {
			return nil, err
		}
		finding := fault.Compare(f, results[0])
		switch {
		case finding == fault.Answered && routerWasDown:
			return fault.RefusedLikeACheck(f.AsLoss(spend(&q.loss.liveResends))), nil
		case finding == fault.Answered, finding == fault.Unclear && !refusedAlike:
			return requestFailure, nil
		case !q.isRecoverable():
			return f.AsLoss(fault.Final), nil
		case outOfRetries || q.loss.recoveries == maxRounds:
			return requestFailure, nil
		}
		refusedAlike = refusedAlike || finding == fault.RefusedAlike

		result, failed, err := q.awaitRecovery(ctx, results[0])
		switch {
		case err != nil:
			return nil, err
		case result == recoveryRefused:
			return f.AsLoss(fault.Final), nil
		case result == recoveredSession:
			return q.afterRecovery(ctx, f, refusedAlike)
		case errors.Is(failed.Err(), errRefusedAlike):
			return requestFailure, nil
		case failed.IsChallenge() && !refusedAlike && !q.isRepeatable():
			return requestFailure, nil // A client answers a challenge by sending the request again.
		case failed.Cause() == fault.CauseAborted, failed.IsChallenge():
			q.record.Add(f)
			return failed, nil
		}

		// The old session may be there after all, so it is checked again. If initialize
		// got the same 404 too, a router was turning everything away.
		routerWasDown = routerWasDown || refusedAlike && f.IsPlainNotFound() && f.IsAlike(failed)
		requestFailure = requestFailure.Because(f.Reason() + ", and the session could not be recovered")
		q.record.Add(f)
		err = q.retries().Wait(ctx, failed)
		outOfRetries = errors.Is(err, retry.ErrNoResend)
		if err != nil && !outOfRetries {
			return nil, err
		}
	}
}

// afterRecovery returns what a doubtful failure means, now that there is a new session.
func (q *inquiry) afterRecovery(ctx context.Context, f *fault.Failure, refusedAlike bool) (*fault.Failure, error) {
	g := q.binding.Session.Current()
	if refusedAlike && !g.CheckAnswered.Load() {
		_, err := check(ctx, q.agent, g, fault.Doubt)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case refusedAlike && g.CheckAnswered.Load():
		return fault.RefusedLikeACheck(f.AsLoss(fault.Immediate)), nil
	case q.isRepeatable():
		return f.AsLoss(fault.Immediate), nil
	}
	return f.WithoutSuspicion(), nil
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
func (q *inquiry) awaitRecovery(ctx context.Context, refusal *fault.Failure) (recovered, *fault.Failure, error) {
	began, credentials := time.Now(), endpoint.Credentials(q.req.HTTP.Header)
	mine := &recovery{agent: q.agent, lost: q.binding.Generation(), refusal: refusal}
	shared, turn := mine.join(q.trigger, credentials)
	if turn == session.Braked {
		return recoveryFailed, fault.OfRecovery(fault.NotSent(session.BrakeReason, nil)), nil
	}
	if turn != session.AlreadyReplaced {
		select {
		case <-shared.Done:
		case <-ctx.Done():
			return recoveryFailed, nil, ctx.Err()
		}
	}
	switch {
	case !q.isRecoverable():
		return recoveryRefused, nil, nil
	case turn == session.AlreadyReplaced || shared.Failure == nil:
		q.loss.recoveries++
		return recoveredSession, nil, nil
	case shared.Failure.IsChallenge() && shared.Credentials != credentials:
		return q.awaitRecovery(ctx, refusal) // This call has another token, which may do.
	}
	q.retries().Charge(time.Since(began))
	return recoveryFailed, shared.Failure.WithoutSuspicion(), nil
}

func (q *inquiry) isRecoverable() bool { return q.agent.Policy.recovers(q.binding.Session) }

// markNoAffinity notes that the replicas disagree about s, and reports that the first time.
func markNoAffinity(s *session.Session, record *report.Record, f *fault.Failure) {
	if s.MarkNoAffinity() {
		reported := record.Add(f.AsLoss(fault.Final))
		reported = reported.Because(reported.Reason() + ", but another replica does: the load balancer has no session affinity")
		record.Emit(report.EventNoAffinity, reported, 0)
	}
}
