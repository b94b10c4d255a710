package retry

import (
	"context"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A Retrier takes one call's resends through its schedule and its endpoint's queue.
type Retrier struct {
	Schedule
	req       *request.Request
	record    *report.Record
	admission *endpoint.Admission
	lane      endpoint.Lane
	until     time.Time // The client wants no resend after until, unless that is zero.

	movedAt         time.Time // movedAt is when the queue was last seen to move.
	ticket          *endpoint.Ticket
	refundable      time.Duration // refundable sums the waits in the queue, and under a rate limit, since it last moved.
	oddProbeAnswers int           // oddProbeAnswers says how many answers to a probe may have come from a server that lacks it.
}

// New returns the Retrier of a call, which wants no resend after until, unless that is zero.
func New(policy *Policy, req *request.Request, record *report.Record, admission *endpoint.Admission, lane endpoint.Lane, until time.Time) *Retrier {
	schedule := Schedule{policy: policy, forHandshake: req.Kind == request.Handshake}
	return &Retrier{Schedule: schedule, req: req, record: record, admission: admission, lane: lane, until: until}
}

// Wait returns nil when it is time for the resend after f. It returns f if there is to be none, or
// the failure of a context that has ended.
func (r *Retrier) Wait(ctx context.Context, f *fault.Failure) *fault.Failure {
	if !r.mayPass(ctx, f) {
		return f
	}
	if r.ticket != nil {
		r.refund()
	}
	pause := r.next(f, f.RetryAfter)
	refusal := endpoint.Refusal{
		Backoff: pause.Backoff, RetryAfter: f.RetryAfter, Limited: f.Status == http.StatusTooManyRequests, Outage: f.IsOutage(),
	}
	if r.ticket != nil {
		// Calls that are each too brief for a whole window spend one together.
		failingFor := r.ticket.Refused(refusal)
		if pause.TooMany || r.outlasts(failingFor) {
			r.ticket.Exhausted(refusal)
		}
	}
	if pause.TooMany || !HasTime(ctx, r.until, pause.Wait) {
		return f
	}
	if r.ticket == nil {
		r.ticket = r.admission.Join(r.lane, refusal, r.policy.Window)
	}
	if r.ticket == nil {
		r.record.Emit(report.EventBudgetSpent, f, 0)
		return f
	}

	r.record.Emit(report.EventResend, f, pause.Wait)
	err := Sleep(ctx, pause.Wait)
	if err != nil {
		return fault.Interrupted(err)
	}
	if refusal.Limited { // The last tenth gives an end to a call that is always refused.
		r.refundable += pause.Wait * 9 / 10
	}
	return r.awaitTurn(ctx, f, refusal, Latest(ctx, r.until))
}

// next is the schedule's Next. A queue that has moved within a window is likely to again, so
// the time that it would then refund does not end the call.
func (r *Retrier) next(f *fault.Failure, atLeast time.Duration) Pause {
	pause := r.Next(f, atLeast)
	if pause.TooMany && !pause.Stopped && time.Since(r.movedAt) < r.policy.Window {
		pause.TooMany = time.Until(r.windowEnd)+r.refundable < pause.Backoff
	}
	return pause
}

// mayPass reports whether a resend could fare better than f.
func (r *Retrier) mayPass(ctx context.Context, f *fault.Failure) bool {
	// Some older servers answer every probe with an unusable 2xx or a 403, so such a
	// probe is resent only once.
	if r.req.Method() == mcp.Discover && (f.IsUnusableReply() || f.IsBotChallenge()) {
		r.oddProbeAnswers++
	}
	return r.oddProbeAnswers <= 1 && r.policy.MayPass(ctx, r.req.HTTP, f)
}

// awaitTurn waits in the queue. A scout that is refused meanwhile stands for a try of this
// call's, if one was due, so that its schedule comes to an end.
func (r *Retrier) awaitTurn(ctx context.Context, f *fault.Failure, refusal endpoint.Refusal, latest time.Time) *fault.Failure {
	waiting := ctx
	if !latest.IsZero() {
		var cancel context.CancelFunc
		waiting, cancel = context.WithDeadline(ctx, latest)
		defer cancel()
	}
	for {
		began := time.Now()
		news := r.ticket.Wait(waiting)
		r.refundable += time.Since(began)
		moved := r.refund()
		switch {
		case news == endpoint.Admitted:
			return nil
		case request.ContextError(ctx) != nil:
			return fault.Interrupted(request.ContextError(ctx))
		case news == endpoint.NoNews:
			return f
		case moved, time.Now().Before(r.due):
			continue
		}
		pause := r.next(f, 0)
		switch {
		case pause.Stopped: // The call's last try is its own, for the fault may be the others' alone.
			return nil
		case pause.TooMany:
			r.ticket.Exhausted(refusal)
			r.record.Emit(report.EventBudgetSpent, f, 0)
			return f
		}
	}
}

// refund gives the retry window back the time that went into the queue, if that has moved,
// which it reports.
func (r *Retrier) refund() (moved bool) {
	moved = r.ticket.Moved()
	if moved {
		r.windowEnd = r.windowEnd.Add(r.refundable)
		r.refundable, r.movedAt = 0, time.Now()
	}
	return moved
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
