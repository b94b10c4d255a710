// Package retry says whether a failure may pass, and waits for the resend that follows it:
// by the call's schedule, and then in its endpoint's queue. It sends nothing, and does not
// know whether a resend is safe.
package retry

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// A Policy holds the options for resends.
type Policy struct {
	NewBackOff func() backoff.BackOff   // Nil means the default.
	CheckRetry retryablehttp.CheckRetry // Nil means the default.
	Window     time.Duration
}

// maxRetryAfter is the longest Retry-After that is obeyed, unless the retry window is longer.
const maxRetryAfter = 30 * time.Second

// MayPass reports whether f is transient, and asks for no wait that is too long.
func (p *Policy) MayPass(ctx context.Context, req *http.Request, f *fault.Failure) bool {
	return f.RetryAfter <= max(maxRetryAfter, p.Window) && p.IsTransient(ctx, req, f)
}

// IsTransient reports whether f may pass if req is sent again.
func (p *Policy) IsTransient(ctx context.Context, req *http.Request, f *fault.Failure) bool {
	check := p.CheckRetry
	switch {
	case f.Retry != fault.AskPolicy:
		return f.Retry != fault.Final
	case check != nil:
	case fault.IsPassing4xx(f.Status):
		return true
	default:
		check = retryablehttp.DefaultRetryPolicy
	}

	var resp *http.Response
	var err error
	if f.Cause == fault.CauseStatus {
		resp = mcp.NewResponse(req, f.Status, f.Header.Clone(), f.Body)
	} else {
		u := url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}
		err = &url.Error{Op: req.Method, URL: u.String(), Err: cmp.Or(f.Err, errors.New(f.Reason))}
	}
	retry, err := check(ctx, resp, err)
	return retry && err == nil
}

type untilKey struct{}

// WithUntil returns a context whose requests are not resent after t.
func WithUntil(ctx context.Context, t time.Time) context.Context {
	return context.WithValue(ctx, untilKey{}, t)
}

// Until returns the time that [WithUntil] has set, or zero.
func Until(ctx context.Context) time.Time {
	until, _ := ctx.Value(untilKey{}).(time.Time)
	return until
}

// deadlineMargin leaves a call the time to fail in its own words before its context ends.
const deadlineMargin = 20 * time.Millisecond

// Latest returns the time at which a wait for an attempt is given up, or zero. That is until,
// or just before the context's deadline if that comes first.
func Latest(ctx context.Context, until time.Time) time.Time {
	if deadline, ok := ctx.Deadline(); ok && (until.IsZero() || deadline.Before(until)) {
		return deadline.Add(-deadlineMargin)
	}
	return until
}

// HasTime reports whether a wait of d would end before [Latest].
func HasTime(ctx context.Context, until time.Time, d time.Duration) bool {
	latest := Latest(ctx, until)
	return latest.IsZero() || time.Until(latest) > d
}

// Sleep returns the context's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
