package send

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
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// maxRetryAfter is the longest Retry-After that is obeyed, unless the retry window is longer.
const maxRetryAfter = 30 * time.Second

var errNoResend = errors.New("there is to be no further attempt")

// A retrier takes one call's resends through its schedule and its endpoint's queue.
type retrier struct {
	schedule
	req       *request.Request
	record    *Record
	admission *endpoint.Admission
	lane      func() endpoint.Lane
	until     time.Time // The client wants no resend after until, unless that is zero.

	ticket             *endpoint.Ticket
	limitedFor         time.Duration // limitedFor sums the waits under a rate limit since the queue last moved.
	legacyProbeAnswers int           // legacyProbeAnswers says how many answers to a probe may have come from a legacy server.
}

// wait returns nil when it is time for the resend after f. It returns errNoResend if
// there is to be none, or the context's error.
func (r *retrier) wait(ctx context.Context, f *fault.Failure) error {
	// Some legacy servers answer every probe with an unusable 2xx or a 403, so such a
	// probe is resent only once.
	if r.req.Method() == mcp.Discover && (f.IsUnusableReply() || f.IsBotChallenge()) {
		r.legacyProbeAnswers++
	}
	asksTooLong := f.RetryAfter() > max(maxRetryAfter, r.policy.RetryWindow)
	if r.legacyProbeAnswers > 1 || asksTooLong || !r.policy.IsTransient(ctx, r.req.HTTP, f) {
		return errNoResend
	}
	failedAt := time.Now()
	pause := r.next(f, f.RetryAfter())
	refusal := endpoint.Refusal{
		Wait: pause.wait, Backoff: pause.backoff, RetryAfter: f.RetryAfter(), Window: r.policy.RetryWindow,
		Limited: f.Status() == http.StatusTooManyRequests, Outage: f.IsOutage(), OwnSchedule: r.isUsers,
	}
	stalled := false
	if r.ticket != nil {
		stalled = r.ticket.Refused(refusal)
	}
	if pause.tooMany {
		r.exhaust(refusal)
		return errNoResend
	}
	latest := r.latestResend(ctx)
	if !latest.IsZero() && !failedAt.Add(pause.wait).Before(latest) {
		return errNoResend
	}
	if r.ticket == nil {
		r.ticket = r.admission.Join(r.lane(), refusal)
	}
	if r.ticket == nil || stalled {
		r.record.Emit(EventBudgetSpent, f, 0)
		return errNoResend
	}

	r.record.Emit(EventResend, f, pause.wait)
	err := Sleep(ctx, pause.wait)
	if err != nil {
		return err
	}
	moved, err := r.awaitTurn(ctx, f, refusal, latest)
	r.refund(time.Since(failedAt)-pause.wait, refusal, moved && !pause.first)
	return err
}

// refund extends the retry window by the time spent in the queue. If the queue has moved,
// it also refunds the Retry-After, and nine tenths of the backoff under a rate limit.
// The last tenth gives an end to a call that is always refused.
func (r *retrier) refund(queued time.Duration, refusal endpoint.Refusal, moved bool) {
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
func (r *retrier) awaitTurn(ctx context.Context, f *fault.Failure, refusal endpoint.Refusal, latest time.Time) (bool, error) {
	for {
		verdict, moved := r.ticket.Wait(ctx, latest)
		switch verdict {
		case endpoint.Admitted:
			return moved, nil
		case endpoint.TooLate:
			return false, cmp.Or(reply.ContextError(ctx), errNoResend)
		case endpoint.Stalled:
			r.exhaust(refusal)
			r.record.Emit(EventBudgetSpent, f, 0)
			return false, errNoResend
		}

		// Another call's refusal stands for a try of this one's. The last try is made all
		// the same, for the fault may be the other's alone.
		pause := r.next(f, 0)
		if pause.tooMany || !latest.IsZero() && time.Until(latest) <= pause.wait {
			return false, nil
		}
		err := Sleep(ctx, pause.wait)
		if err != nil {
			return false, err
		}
	}
}

func (r *retrier) exhaust(last endpoint.Refusal) {
	if r.ticket != nil {
		r.ticket.Exhausted(last)
	}
}

// latestResend returns the time by which a resend must have gone, or zero.
func (r *retrier) latestResend(ctx context.Context) time.Time {
	if deadline, ok := ctx.Deadline(); ok && (r.until.IsZero() || deadline.Before(r.until)) {
		return deadline
	}
	return r.until
}

// answered tells the endpoint's queues that the call has been answered.
func (r *retrier) answered() {
	if r.ticket != nil {
		r.ticket.Answered()
	} else {
		r.admission.Answered(r.lane())
	}
}

// leave gives up any place that the call has in a queue.
func (r *retrier) leave() {
	if r.ticket != nil {
		r.ticket.Leave()
	}
}
