package resilientmcp

import (
	"context"
	"sync"
	"time"
)

// An Outcome is what became of a JSON-RPC request. The zero Outcome means that no
// [Transport] saw the request. It proves nothing, for the SDK may have used another
// client: a request is known not to have run only if Err is set and MayHaveRun is not.
type Outcome struct {
	StatusCode int           // of the last attempt, or zero if it got none
	Attempts   int           // how many times the request was sent
	RetryAfter time.Duration // the server's Retry-After, or zero

	// MayHaveRun is false only on proof that the server did not act on the request.
	// So it is true after a success, and while an attempt is under way.
	MayHaveRun bool

	// Err is nil if the server answered with a 2xx and a response, even one that is
	// an error. Otherwise it is an [*HTTPError] if there was a status, and else it
	// wraps the error of the network, the context or the base transport. It may
	// also be nil if the caller left while an attempt was under way.
	Err error

	// RequestID is the gateway's for the last attempt, from X-Request-Id or the like.
	RequestID string
}

// TrackOutcome returns a context for one call of an SDK, and a function that
// reports the call's [Outcome]. It works with any SDK that passes the context
// on to its HTTP requests, whatever that SDK does to errors.
//
// If the context serves several requests, as a handshake's does, the function
// reports on the latest. It is safe to call at any time.
func TrackOutcome(ctx context.Context) (context.Context, func() Outcome) {
	t := new(tracker)
	return context.WithValue(ctx, trackerKey{}, t), func() Outcome {
		t.mu.Lock()
		defer t.mu.Unlock()
		return t.outcome
	}
}

type trackerKey struct{}

// A tracker holds the latest Outcome of the requests that share a context.
type tracker struct {
	mu      sync.Mutex
	outcome Outcome
}

func trackerFrom(ctx context.Context) *tracker {
	t, _ := ctx.Value(trackerKey{}).(*tracker)
	return t
}

func (t *tracker) record(o Outcome) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.outcome = o
}
