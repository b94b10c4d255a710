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

// maxRetryAfter is the longest that is obeyed, unless the retry window is longer.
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

	ticket    *endpoint.Ticket
	oddProbes int // oddProbes says how many answers to a probe may have come from a legacy server.
}

// wait returns nil when it is time for the resend after f. It returns errNoResend if
// there is to be none, or the context's error.
func (r *retrier) wait(ctx context.Context, f *fault.Failure) error {
	// Some legacy servers answer every probe so, which therefore gets only one more try.
	if r.req.Method() == mcp.Discover && (f.IsUnusableReply() || f.IsBotChallenge()) {
		r.oddProbes++
	}
	if r.oddProbes > 1 || f.RetryAfter > max(maxRetryAfter, r.policy.RetryWindow) || !r.policy.IsTransient(ctx, r.req.HTTP, f) {
		return errNoResend
	}
	failedAt, pause := time.Now(), r.next(f, f.RetryAfter)
	refusal := endpoint.Refusal{
		Wait: pause.wait, Backoff: pause.backoff, Window: r.policy.RetryWindow,
		Limited: f.Status == http.StatusTooManyRequests, Outage: f.IsOutage(), OwnSchedule: r.isUsers,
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
		r.ticket = r.admission.Join(r.lane(), f.RetryAfter, refusal.Limited)
	}
	if r.ticket == nil || stalled && !r.isUsers {
		r.record.Emit(EventBudgetSpent, f, 0)
		return errNoResend
	}

	r.record.Emit(EventResend, f, pause.wait)
	err := Sleep(ctx, pause.wait)
	if err != nil {
		return err
	}
	moved, err := r.awaitTurn(ctx, f, refusal, latest)

	// Only the call's own waits count against its window. In a queue that moves even
	// those count for little, just so that a call which is always refused has an end.
	counted := refusal.Wait
	switch {
	case pause.first || !moved:
	case refusal.Limited:
		counted = refusal.Backoff / 10
	default:
		counted = refusal.Backoff
	}
	r.windowEnd = r.windowEnd.Add(time.Since(failedAt) - counted)
	return err
}

// awaitTurn waits in the queue, and reports whether that has moved meanwhile.
func (r *retrier) awaitTurn(ctx context.Context, f *fault.Failure, refusal endpoint.Refusal, latest time.Time) (bool, error) {
	for {
		verdict, moved := r.ticket.Wait(ctx, latest)
		switch {
		case verdict == endpoint.Admitted:
			return moved, nil
		case verdict == endpoint.TooLate:
			return false, cmp.Or(reply.ContextError(ctx), errNoResend)
		case !r.skip():
			r.exhaust(refusal)
			r.record.Emit(EventBudgetSpent, f, 0)
			return false, errNoResend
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
