// Package send takes one request to its answer. It owns the attempt, the retry
// loop, resuming a reply, and checking and recovering a session. It asks package
// fault what each answer proves, and package endpoint when a resend may go. It does
// not know the exported API, nor how a failure looks to the client as HTTP.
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
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A Path is what a call works with, and shares with the calls that it starts.
type Path struct {
	Base     http.RoundTripper
	Policy   *Policy
	Reporter Reporter

	Sessions    *session.Store
	Endpoint    *endpoint.Endpoint
	EndpointKey endpoint.Digest
}

// isDirect reports whether nothing but net/http lies beneath.
func (p *Path) isDirect() bool {
	_, direct := p.Base.(*http.Transport)
	return direct
}

// A Policy holds the options that apply to a call. It does not change once resolved.
type Policy struct {
	NewBackOff     func() backoff.BackOff   // Nil means the default.
	CheckRetry     retryablehttp.CheckRetry // Nil means the default.
	RetryWindow    time.Duration
	AttemptTimeout time.Duration // Zero or less means none.
	ResumeTimeout  time.Duration // Zero or less means the defaults.
	MaxMessageSize int

	RepeatableTools []func(req *http.Request, tool string) bool
	TrustHints      bool
	Gateways        fault.Gateways

	// OwnsBase lets GetBody be withheld from any base, and not only from net/http's.
	OwnsBase bool

	POSTOnly      bool
	NoRecovery    bool
	StatefulTools bool
}

// IsTransient reports whether f may pass if req is sent again.
func (p *Policy) IsTransient(ctx context.Context, req *http.Request, f *fault.Failure) bool {
	check := p.CheckRetry
	switch {
	case f.Retry() != fault.AskPolicy:
		return f.Retry() != fault.Final
	case check != nil:
	case fault.IsPassing4xx(f.Status()):
		return true
	default:
		check = retryablehttp.DefaultRetryPolicy
	}

	var resp *http.Response
	var err error
	if f.Cause() == fault.CauseStatus {
		resp = NewResponse(req, f.Status(), f.Header().Clone(), f.Body())
	} else {
		u := url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}
		err = &url.Error{Op: req.Method, URL: u.String(), Err: cmp.Or(f.Err(), errors.New(f.Reason()))}
	}
	retry, err := check(ctx, resp, err)
	return retry && err == nil
}

// recovers reports whether the transport, and not the client, deals with the loss of s.
func (p *Policy) recovers(s *session.Session) bool { return s != nil && !p.NoRecovery && !s.IsClosed() }

type resendUntilKey struct{}

// ResendUntil returns a context whose requests are not resent after t.
func ResendUntil(ctx context.Context, t time.Time) context.Context {
	return context.WithValue(ctx, resendUntilKey{}, t)
}
