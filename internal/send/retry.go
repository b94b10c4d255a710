package send

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

const (
	// maxRetryAfter is the longest that is obeyed, unless the retry window is longer.
	maxRetryAfter = 30 * time.Second

	// mcp-go gives the probe 5 s in all.
	maxHandshakeWait = 1900 * time.Millisecond
)

var errNoResend = errors.New("there is to be no further attempt")

// The default waits are 1.5 s at most, so that an attempt follows a 3 s outage
// before mcp-go gives up on its probe.
func defaultBackOff() backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(150*time.Millisecond),
		backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25),
		backoff.WithMaxInterval(1200*time.Millisecond),
		backoff.WithMaxElapsedTime(0),
	)
}

// A retrier spaces one call's resends, and ends them. The zero value is ready.
type retrier struct {
	schedule    backoff.BackOff // It is nil until the first failure.
	ownSchedule bool            // It is the user's, and has its own end.
	windowEnd   time.Time
	spent       time.Duration // So much of the window went into failed recoveries before it opened.
	ticket      *endpoint.Ticket
	oddProbes   int // So many answers to a probe may have come from a legacy server.
}

// wait returns nil when it is time for the attempt after f, and no sooner than
// atLeast. It returns errNoResend if there is to be none, or the context's error.
func (r *retrier) wait(ctx context.Context, c *Call, event EventKind, f *fault.Failure, atLeast time.Duration) error {
	if f.RetryAfter > max(maxRetryAfter, c.Policy.RetryWindow) || !r.mayPass(ctx, c, f) {
		return errNoResend
	}
	first, failedAt := r.schedule == nil, time.Now()
	if first {
		r.start(c.Policy, failedAt.Add(f.RetryAfter-r.spent))
	}
	refusal, exhausted := r.next(c, f, atLeast)
	stalled := r.ticket != nil && r.ticket.Refused(refusal)
	if exhausted {
		r.exhaust(refusal)
		return errNoResend
	}
	latest := latestResend(ctx, c)
	if !latest.IsZero() && !failedAt.Add(refusal.Wait).Before(latest) {
		return errNoResend
	}
	if stalled && !r.ownSchedule || r.ticket == nil && !r.join(c, f, refusal) {
		c.Emit(EventBudgetSpent, f, 0)
		return errNoResend
	}

	c.Emit(event, f, refusal.Wait)
	if err := Sleep(ctx, refusal.Wait); err != nil {
		return err
	}
	moved, err := r.awaitTurn(ctx, c, f, refusal, latest)

	// Only the call's own waits count against its window. In a queue that moves even
	// those count for little, just so that a call which is always refused has an end.
	counted := refusal.Wait
	switch {
	case first || !moved:
	case refusal.Limited:
		counted = refusal.Backoff / 10
	default:
		counted = refusal.Backoff
	}
	r.windowEnd = r.windowEnd.Add(time.Since(failedAt) - counted)
	return err
}

func (r *retrier) start(policy *Policy, opens time.Time) {
	if policy.NewBackOff != nil {
		r.schedule = policy.NewBackOff()
	}
	r.ownSchedule = r.schedule != nil
	if !r.ownSchedule {
		r.schedule = defaultBackOff()
	}
	r.schedule.Reset()
	r.windowEnd = opens.Add(policy.RetryWindow)
}

// next takes the next wait from the schedule, and reports whether that has ended.
func (r *retrier) next(c *Call, f *fault.Failure, atLeast time.Duration) (_ endpoint.Refusal, exhausted bool) {
	wait := r.schedule.NextBackOff()
	exhausted = wait == backoff.Stop || !r.ownSchedule && time.Now().Add(wait).After(r.windowEnd)
	wait = max(wait, 0)
	if c.Request.Kind == request.Handshake {
		wait = min(wait, maxHandshakeWait)
	}
	refusal := endpoint.Refusal{
		Wait: wait, Backoff: wait, Window: c.Policy.RetryWindow,
		Limited: f.Status == http.StatusTooManyRequests, Outage: f.IsOutage(), OwnSchedule: r.ownSchedule,
	}
	if atLeast > 0 {
		// Clients that were told the same time should not all return at once.
		refusal.Wait = max(wait, atLeast+min(wait/4, 250*time.Millisecond))
	}
	return refusal, exhausted
}

// join enters the call in its queue, and reports whether it gets any resend.
func (r *retrier) join(c *Call, f *fault.Failure, refusal endpoint.Refusal) bool {
	r.ticket = c.Endpoint.Admission.Join(laneOf(c), f.RetryAfter)
	if r.ticket != nil {
		r.ticket.Refused(refusal)
	}
	return r.ticket != nil
}

// awaitTurn waits in the queue, and reports whether that has moved meanwhile.
func (r *retrier) awaitTurn(ctx context.Context, c *Call, f *fault.Failure, refusal endpoint.Refusal, latest time.Time) (bool, error) {
	for {
		verdict, moved := r.ticket.Wait(ctx, latest)
		switch {
		case verdict == endpoint.Admitted:
			return moved, nil
		case verdict == endpoint.TooLate:
			return false, cmp.Or(fault.ContextError(ctx), errNoResend)
		case !r.ownSchedule || r.schedule.NextBackOff() == backoff.Stop:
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

// answered tells the endpoint that it has answered the call.
func (r *retrier) answered(c *Call) {
	if r.ticket != nil {
		r.leave(true)
	} else if admission := &c.Endpoint.Admission; admission.Troubled() {
		admission.Answered(laneOf(c))
	}
}

// leave gives up the call's place in its queue, and starts the schedule afresh.
func (r *retrier) leave(answered bool) {
	if r.ticket != nil {
		r.ticket.Leave(answered)
	}
	*r = retrier{}
}

// mayPass is [Call.IsTransient], but gives a probe only one more try after an
// answer that some legacy servers give every time.
func (r *retrier) mayPass(ctx context.Context, c *Call, f *fault.Failure) bool {
	if c.Request.Method() == mcp.Discover && (f.IsUnusableReply() || f.IsBotChallenge()) {
		r.oddProbes++
		if r.oddProbes > 1 {
			return false
		}
	}
	return c.IsTransient(ctx, f)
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

// IsTransient reports whether f may pass if the request is sent again.
func (c *Call) IsTransient(ctx context.Context, f *fault.Failure) bool {
	check := c.Policy.CheckRetry
	switch {
	case f.Outlook != fault.AskPolicy:
		return f.Outlook != fault.Final
	case check != nil:
	case f.Status == http.StatusRequestTimeout, f.Status == http.StatusMisdirectedRequest, f.Status == http.StatusTooEarly:
		return true
	default:
		check = retryablehttp.DefaultRetryPolicy
	}

	var resp *http.Response
	var err error
	if req := c.Request.HTTP; f.Cause == fault.CauseStatus {
		resp = NewResponse(req, f.Status, f.Header.Clone(), f.Body)
	} else {
		u := url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}
		err = &url.Error{Op: req.Method, URL: u.String(), Err: cmp.Or(f.Err, errors.New(f.Reason))}
	}
	retry, err := check(ctx, resp, err)
	return retry && err == nil
}
