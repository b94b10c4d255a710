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
)

// maxRetryAfter is the longest that is obeyed, unless the retry window is longer.
const maxRetryAfter = 30 * time.Second

var errNoResend = errors.New("there is to be no further attempt")

// A retrier takes one call's resends through its schedule and its endpoint's queue.
// The zero value is ready.
type retrier struct {
	schedule
	ticket    *endpoint.Ticket
	oddProbes int // oddProbes says how many answers to a probe may have come from a legacy server.
}

// wait returns nil when it is time for the resend after f. It returns errNoResend if
// there is to be none, or the context's error.
func (r *retrier) wait(ctx context.Context, c *Call, f *fault.Failure) error {
	// Some legacy servers answer every probe so, which therefore gets only one more try.
	if c.Request.Method() == mcp.Discover && (f.IsUnusableReply() || f.IsBotChallenge()) {
		r.oddProbes++
	}
	if r.oddProbes > 1 || f.RetryAfter > max(maxRetryAfter, c.Policy.RetryWindow) || !c.IsTransient(ctx, f) {
		return errNoResend
	}
	failedAt, pause := time.Now(), r.next(c, f, f.RetryAfter)
	refusal := endpoint.Refusal{
		Wait: pause.wait, Backoff: pause.backoff, Window: c.Policy.RetryWindow,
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
	latest := latestResend(ctx, c)
	if !latest.IsZero() && !failedAt.Add(pause.wait).Before(latest) {
		return errNoResend
	}
	if r.ticket == nil {
		r.ticket = c.Endpoint.Admission.Join(laneOf(c), f.RetryAfter, refusal.Limited)
	}
	if r.ticket == nil || stalled && !r.isUsers {
		c.Emit(EventBudgetSpent, f, 0)
		return errNoResend
	}

	c.Emit(EventResend, f, pause.wait)
	err := Sleep(ctx, pause.wait)
	if err != nil {
		return err
	}
	moved, err := r.awaitTurn(ctx, c, f, refusal, latest)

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
func (r *retrier) awaitTurn(ctx context.Context, c *Call, f *fault.Failure, refusal endpoint.Refusal, latest time.Time) (bool, error) {
	for {
		verdict, moved := r.ticket.Wait(ctx, latest)
		switch {
		case verdict == endpoint.Admitted:
			return moved, nil
		case verdict == endpoint.TooLate:
			return false, cmp.Or(reply.ContextError(ctx), errNoResend)
		case !r.skip():
			r.exhaust(refusal)
			c.Emit(EventBudgetSpent, f, 0)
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
func latestResend(ctx context.Context, c *Call) time.Time {
	latest := c.resendsUntil()
	if deadline, ok := ctx.Deadline(); ok && (latest.IsZero() || deadline.Before(latest)) {
		return deadline
	}
	return latest
}

// laneOf returns the queue that a call belongs in.
func laneOf(c *Call) endpoint.Lane {
	req := c.Request
	token := mcp.Header(cmp.Or(c.sent, req.HTTP).Header, "Authorization") // The base may have added it.
	credentials := endpoint.Credentials(req.HTTP.Header) + endpoint.DigestOf(token)
	return endpoint.Lane{Credentials: credentials, Method: req.Subject(), Tool: req.Tool(), Own: c.role != forClient}
}
