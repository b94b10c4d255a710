package patience

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// Send sends req through base, which reaches the network. A write that has got no connection
// by the time that ResendUntil has set fails unsent, whatever it has waited for.
func Send(base http.RoundTripper, req *http.Request) (*http.Response, error) {
	req, isBounded := isBoundedWrite(req)
	if !isBounded {
		return base.RoundTrip(req)
	}
	left := time.Until(retry.Until(req.Context()))
	if left <= 0 {
		return nil, &fault.NotSentError{Err: ErrOver}
	}

	var hasConn, hadConn atomic.Bool // net/http may give up a connection that it has got
	ctx, cancel := context.WithCancelCause(req.Context())
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { hasConn.Store(false) },
		GotConn: func(httptrace.GotConnInfo) {
			hadConn.Store(true)
			hasConn.Store(true)
		},
	})
	timer := time.AfterFunc(left, func() {
		if !hasConn.Load() {
			cancel(ErrOver)
		}
	})
	resp, err := base.RoundTrip(req.WithContext(ctx))
	isLate := !timer.Stop()
	if err != nil && isLate && !hadConn.Load() {
		return nil, &fault.NotSentError{Err: ErrOver}
	}
	return resp, err
}
