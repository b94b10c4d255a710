package resilientmcp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-retryablehttp"
)

const (
	maxRetryAfter    = 30 * time.Second
	maxHandshakeWait = 1900 * time.Millisecond // mcp-go gives the probe 5 s in all

	// A server that loses a request's session again and again will not stop.
	maxRecoveries = 2
)

// The default waits are 1.5 s at most, so that an attempt follows a 3 s outage
// before mcp-go gives up on its probe.
func defaultBackOff() backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(150*time.Millisecond),
		backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25),
		backoff.WithMaxInterval(1200*time.Millisecond),
		backoff.WithMaxElapsedTime(8*time.Second),
	)
}

// retryState is what a call remembers from one failure to the next.
type retryState struct {
	resends    backoff.BackOff
	resumes    backoff.BackOff // starts afresh whenever the reply makes progress
	fruitless  int             // resumed streams in a row that brought nothing
	silences   int             // resumed streams that fell silent
	loan       loan
	recoveries int
	unusable   int      // 2xx replies without a response
	last       *failure // the latest that was not an abort
}

// send is the retry loop. It makes attempts until one succeeds or the call has
// failed for good. If f is not nil, an earlier attempt has just failed with it.
func (c *call) send(ctx context.Context, f *failure) (*exchange, *failure) {
	for {
		if f != nil {
			if f = c.prepareResend(ctx, c.stamp(f)); f != nil {
				return nil, c.stamp(f)
			}
		}
		var x *exchange
		if x, f = c.attempt(ctx); f == nil {
			return x, nil
		}
	}
}

// prepareResend returns nil when it is time for the next attempt, and otherwise
// the failure that ends the call.
func (c *call) prepareResend(ctx context.Context, f *failure) *failure {
	if c.retry == nil {
		c.retry = &retryState{}
	}
	if f.cause == causeAborted {
		return f
	}
	c.retry.last = f
	c.tracker.failed(f)
	c.enterLedger()

	if c.resuming() {
		if c.keepsResuming(f) {
			return c.prepareResume(ctx, f)
		}
		f = c.stopResuming(f)
	}
	if f.final || !c.replayable() || c.open < len(c.wants) || c.mayHaveRun && !c.repeatable() {
		return f
	}
	if f.cause == causeLost {
		lost := f
		if f = c.recoverSession(ctx, lost); f == nil {
			c.emit(EventResend, lost, 0)
			return nil
		}
		if c.stamp(f).final {
			return f
		}
	}
	if f := c.backOff(ctx, EventResend, f, f.retryAfter); f != nil {
		return f
	}
	if !f.notRun {
		c.renameRequests()
	}
	return nil
}

// backOff waits for the next attempt after f, and for at least the given time.
// It returns a failure if there is to be no such attempt.
func (c *call) backOff(ctx context.Context, event EventKind, f *failure, atLeast time.Duration) *failure {
	if f.retryAfter > maxRetryAfter || !c.isTransient(ctx, f) {
		return f
	}
	wait, budget := c.nextWait(), &c.ensureEndpoint().budget
	if wait == backoff.Stop {
		budget.outlasted(c.retry.loan)
		return f
	}
	if atLeast > 0 {
		// Clients that were told the same time should not all return at once.
		wait = max(wait, atLeast+min(wait/4, 250*time.Millisecond))
	}
	if !fits(ctx, wait) {
		return f
	}
	if !budget.lend(&c.retry.loan, f.unconnected) {
		c.emit(EventBudgetSpent, f, 0)
		return f
	}
	c.emit(event, f, wait)
	return sleep(ctx, wait)
}

func (c *call) nextWait() time.Duration {
	schedule := &c.retry.resends
	if c.resuming() {
		schedule = &c.retry.resumes
	}
	if *schedule == nil {
		if c.t.newBackOff != nil {
			*schedule = c.t.newBackOff()
		}
		if *schedule == nil {
			*schedule = defaultBackOff()
		}
		(*schedule).Reset()
	}
	wait := (*schedule).NextBackOff()
	if c.kind == kindHandshake {
		wait = min(wait, maxHandshakeWait)
	}
	return wait
}

// isTransient reports whether f may pass if the request is sent again.
func (c *call) isTransient(ctx context.Context, f *failure) bool {
	if f.cause == causeReply && c.method() == methodDiscover && f.err == nil {
		// Some legacy servers answer every probe so.
		if c.retry.unusable++; c.retry.unusable > 1 {
			return false
		}
	}
	check := c.t.checkRetry
	if f.transient || check == nil && f.status == http.StatusRequestTimeout {
		return true
	}
	if check == nil {
		check = retryablehttp.DefaultRetryPolicy
	}
	var (
		resp *http.Response
		err  error
	)
	if f.cause == causeStatus {
		resp = c.newResponse(f.status, f.header.Clone(), io.NopCloser(bytes.NewReader(f.body)), len(f.body))
	} else {
		u := url.URL{Scheme: c.req.URL.Scheme, Host: c.req.URL.Host, Path: c.req.URL.Path}
		err = &url.Error{Op: c.req.Method, URL: u.String(), Err: cmp.Or(f.err, errors.New(f.reason))}
	}
	retry, err := check(ctx, resp, err)
	return retry && err == nil
}

// retryAfter returns the wait that a response asks for, or zero.
func retryAfter(h http.Header) time.Duration {
	value := strings.TrimSpace(first(h, "Retry-After"))
	if value == "" {
		return 0
	}
	// DefaultBackoff overflows on huge values, and reads the header of a 429 or 503 only.
	if strings.Trim(value, "0123456789") == "" && len(strings.TrimLeft(value, "0")) > 9 {
		value = "999999999"
	}
	resp := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {value}}}
	return retryablehttp.DefaultBackoff(0, 0, 0, resp)
}

// fits reports whether a wait would end before the context's deadline.
func fits(ctx context.Context, wait time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return !ok || wait < time.Until(deadline)
}

// sleep returns a failure if ctx ends first.
func sleep(ctx context.Context, d time.Duration) *failure {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return interrupted(ctx)
	}
}
