package resilientmcp

import (
	"context"
	"errors"
	"sync"
	"time"
)

// An Outcome is what became of a JSON-RPC request. The zero Outcome means that no
// [Transport] saw the request. It proves nothing, for the SDK may have used another client.
type Outcome struct {
	StatusCode int           // of the last attempt, or zero if it got none
	Attempts   int           // how many times the request was sent
	RetryAfter time.Duration // the server's Retry-After, or zero

	// MayHaveRun is false only on proof that the server acted neither on the request, nor on
	// any other write of its context, nor on an earlier round of its operation. So it is true
	// after a success, and while an attempt is under way.
	MayHaveRun bool

	// Err is nil if the server answered with a 2xx and a response, even one that is
	// an error. Otherwise it is an [*HTTPError] if there was a status, and else it
	// wraps the error of the network, the context or the base transport. It may
	// also be nil if the caller left while an attempt was under way.
	Err error

	// RequestID is the gateway's for the last attempt, from X-Request-Id or the like.
	RequestID string

	onlyReads bool // No write of the context may have run, and the request is a read.
}

// SafeToRetry reports whether the call has failed, and making it again can neither repeat a
// side effect nor run a tool without the state that it was meant for. It is the one test that
// a retry loop needs, and is false for the zero Outcome, [ErrStateLost] and [ErrRepeated].
func (o Outcome) SafeToRetry() bool {
	return o.Err != nil && (!o.MayHaveRun || o.onlyReads) && !errors.Is(o.Err, ErrStateLost) && !errors.Is(o.Err, ErrRepeated)
}

// TrackOutcome returns a context for one call of an SDK, and a function that
// reports the call's [Outcome]. It works with any SDK that passes the context
// on to its HTTP requests, whatever that SDK does to errors.
//
// If the context serves several requests, as a handshake's does, the function reports on
// the latest, but MayHaveRun covers every write. So a retry loop needs a new context for each
// try. Trackers may be nested, and each sees the requests of those within it. The function is
// safe to call at any time.
func TrackOutcome(ctx context.Context) (context.Context, func() Outcome) {
	t := &tracker{outer: trackerFrom(ctx)}
	return context.WithValue(ctx, trackerKey{}, t), t.outcome
}

type trackerKey struct{}

// A tracker sums up the requests that share a context.
type tracker struct {
	outer *tracker

	mu        sync.Mutex
	latest    Outcome
	writesRun int   // writesRun counts the writes that may have run.
	stateLost error // stateLost is the error of a request that was told so.
}

func trackerFrom(ctx context.Context) *tracker {
	t, _ := ctx.Value(trackerKey{}).(*tracker)
	return t
}

// record takes where a request stands, and by how much that changes the count of writes that
// may have run.
func (t *tracker) record(o Outcome, writesRun int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest = o
	t.writesRun += writesRun
	if errors.Is(o.Err, ErrStateLost) {
		t.stateLost = o.Err
	}
}

func (t *tracker) outcome() Outcome {
	t.mu.Lock()
	defer t.mu.Unlock()
	o := t.latest
	if t.writesRun > 0 {
		o.MayHaveRun, o.onlyReads = true, false
	}
	if o.SafeToRetry() && t.stateLost != nil { // A later failure must not hide the loss.
		o.Err = t.stateLost
	}
	return o
}
