package attempt

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// This file holds the contexts that the base transport gets.

// detach returns a context that ends with parent, but a moment later if the request
// has been answered. Callers cancel as soon as they have the response, and over
// HTTP/1 that would close a connection whose stream is about to end.
func detach(parent context.Context, isAnswered func() bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(keepDeadline{context.WithoutCancel(parent), parent})
	stop := context.AfterFunc(parent, func() {
		if isAnswered() {
			_ = retry.Sleep(ctx, reply.EndGrace)
		}
		cancel(context.Cause(parent))
	})
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// keepDeadline shows the base a deadline that context.WithoutCancel hides.
type keepDeadline struct {
	context.Context
	parent context.Context
}

func (k keepDeadline) Deadline() (time.Time, bool) { return k.parent.Deadline() }

type attemptKey struct{}

// IsAttempt reports whether req is an attempt of a transport further up. A request
// that a base makes with the same context, such as one for a token, is not.
func IsAttempt(req *http.Request) bool {
	u, ok := req.Context().Value(attemptKey{}).(*url.URL)
	return ok && u.Host == req.URL.Host && u.Path == req.URL.Path
}
