package retry

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// maxRetryAfter is the longest Retry-After that is obeyed, unless the retry window is longer.
const maxRetryAfter = 30 * time.Second

// ErrNoResend ends the wait of a call that is to fail.
var ErrNoResend = errors.New("there is to be no further attempt")

// A Retrier takes one call's resends through its schedule and its endpoint's queue.
type Retrier struct {
	Schedule
	req       *request.Request
	record    *report.Record
	admission *endpoint.Admission
	lane      endpoint.Lane
	until     time.Time // The client wants no resend after until, unless that is zero.

	ticket             *endpoint.Ticket
	limitedFor         time.Duration // limitedFor sums the waits under a rate limit since the queue last moved.
	legacyProbeAnswers int           // legacyProbeAnswers says how many answers to a probe may have come from a legacy server.
}

// New returns the Retrier of a call, which wants no resend after until, unless that is zero.
func New(policy *Policy, req *request.Request, record *report.Record, admission *endpoint.Admission, lane endpoint.Lane, until time.Time) *Retrier {
	schedule := Schedule{policy: policy, forHandshake: req.Kind == request.Handshake}
	return &Retrier{Schedule: schedule, req: req, record: record, admission: admission, lane: lane, until: until}
}

// Wait returns nil when it is time for the resend after f. It returns ErrNoResend if
// there is to be none, or the context's error.
func (r *Retrier) Wait(ctx context.Context, f *fault.Failure) error {
	// Some legacy servers answer every probe with an unusable 2xx or a 403, so such a
	// probe is resent only once.
	if r.req.Method() == mcp.Discover && (f.IsUnusableReply() || f.IsBotChallenge()) {
		r.legacyProbeAnswers++
	}
	asksTooLong := f.RetryAfter() > max(maxRetryAfter, r.policy.Window)
	if r.legacyProbeAnswers > 1 || asksTooLong || !r.policy.IsTransient(ctx, r.req.HTTP, f) {
		return ErrNoResend
	}
	failedAt := time.Now()
	pause := r.Next(f, f.RetryAfter())
	refusal := endpoint.Refusal{
		Wait: pause.Wait, Backoff: pause.Backoff, RetryAfter: f.RetryAfter(), Window: r.policy.Window,
		Limited: f.Status() == http.StatusTooManyRequests, Outage: f.IsOutage(), OwnSchedule: r.isUsers,
	}
	stalled := false
	if r.ticket != nil {
		stalled = r.ticket.Refused(refusal)
	}
	if pause.TooMany {
		r.exhaust(refusal)
		return ErrNoResend
	}
	latest := r.latestResend(ctx)
	if !latest.IsZero() && !failedAt.Add(pause.Wait).Before(latest) {
		return ErrNoResend
	}
	if r.ticket == nil {
		r.ticket = r.admission.Join(r.lane, refusal)
	}
	if r.ticket == nil || stalled {
		r.record.Emit(report.EventBudgetSpent, f, 0)
		return ErrNoResend
	}

	r.record.Emit(report.EventResend, f, pause.Wait)
	err := Sleep(ctx, pause.Wait)
	if err != nil {
		return err
	}
	moved, err := r.awaitTurn(ctx, f, refusal, latest)
	r.refund(time.Since(failedAt)-pause.Wait, refusal, moved && !pause.first)
	return err
}

// refund extends the retry window by the time spent in the queue. If the queue has moved,
// it also refunds the Retry-After, and nine tenths of the backoff under a rate limit.
// The last tenth gives an end to a call that is always refused.
func (r *Retrier) refund(queued time.Duration, refusal endpoint.Refusal, moved bool) {
	if refusal.Limited {
		r.limitedFor += refusal.Backoff
	}
	free := queued
	if moved {
		free += refusal.Wait - refusal.Backoff + r.limitedFor*9/10
		r.limitedFor = 0
	}
	r.windowEnd = r.windowEnd.Add(free)
}

// awaitTurn waits in the queue, and reports whether that has moved meanwhile.
func (r *Retrier) awaitTurn(ctx context.Context, f *fault.Failure, refusal endpoint.Refusal, latest time.Time) (bool, error) {
	for {
		verdict, moved := r.ticket.Wait(ctx, latest)
		switch verdict {
		case endpoint.Admitted:
			return moved, nil
		case endpoint.TooLate:
			return false, cmp.Or(reply.ContextError(ctx), ErrNoResend)
		case endpoint.Stalled:
			r.exhaust(refusal)
			r.record.Emit(report.EventBudgetSpent, f, 0)
			return false, ErrNoResend
		}

		// Another call's refusal stands for a try of this one's. The last try is made all
		// the same, for the fault may be the other's alone.
		pause := r.Next(f, 0)
		if pause.TooMany || !latest.IsZero() && time.Until(latest) <= pause.Wait {
			return false, nil
		}
		err := Sleep(ctx, pause.Wait)
		if err != nil {
			return false, err
		}
	}
}

func (r *Retrier) exhaust(last endpoint.Refusal) {
	if r.ticket != nil {
		r.ticket.Exhausted(last)
	}
}

// latestResend returns the time by which a resend must have gone, or zero.
func (r *Retrier) latestResend(ctx context.Context) time.Time {
	if deadline, ok := ctx.Deadline(); ok && (r.until.IsZero() || deadline.Before(r.until)) {
		return deadline
	}
	return r.until
}

// Answered tells the endpoint's queues that the call has been answered.
func (r *Retrier) Answered() {
	if r.ticket != nil {
		r.ticket.Answered()
	} else {
		r.admission.Answered(r.lane)
	}
}

// Leave gives up any place that the call has in a queue.
func (r *Retrier) Leave() {
	if r.ticket != nil {
		r.ticket.Leave()
	}
}
