package link

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file holds the steps by which a recovery makes a new session what the client knows.

// restore sets the log level and the subscriptions again. Those that take long go on in the
// background, so that no number of them holds calls up, or is cut short.
func (r *recovery) restore(ctx context.Context) *fault.Failure {
	level, subscriptions := r.link.Session.Settings()
	if level != "" {
		f := r.step(ctx, mcp.SetLevel, `{"level":`+jsonrpc.Quote(level)+`}`)
		if f != nil {
			return f
		}
	}
	fatal, done := make(chan *fault.Failure), make(chan struct{})
	inBackground := make(chan struct{})
	defer close(inBackground)
	go func() {
		defer close(done)
		r.subscribe(subscriptions, func(f *fault.Failure) bool {
			select {
			case fatal <- f:
				return true
			case <-inBackground:
				return false
			}
		})
	}()
	select {
	case f := <-fatal:
		return f
	case <-done:
	case <-time.After(restoreWait):
	}
	return nil
}

// subscribe subscribes the new session to resources, for as long as it is in use. A failure
// that a later recovery would mend is offered to fail, and reported if that does not take it.
func (r *recovery) subscribe(uris []string, fail func(*fault.Failure) (taken bool)) {
	var workers sync.WaitGroup
	var next atomic.Int64
	for range min(restoreWorkers, len(uris)) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(uris)) && r.link.Session.Uses(r.next) && !r.Shutdown.IsStopped(); i = next.Add(1) - 1 {
				if !r.link.Session.IsSubscribed(uris[i]) {
					continue
				}
				ctx, cancel := context.WithTimeout(r.template.Context(), recoveryTimeout)
				params := `{"uri":` + jsonrpc.Quote(uris[i]) + `}`
				sent, fatal := r.tell(ctx, mcp.SubscribeResource, params)
				cancel()
				if fatal && fail(sent.failure) {
					return
				}
				if sent.failure != nil {
					sent.Record.EmitLoss(sent.failure)
				}
				// The resource may have changed while nobody was subscribed to it.
				r.link.Session.Listening.Notify(mcp.Updated, params)
			}
		})
	}
	workers.Wait()
}

// step sends one message to the new session. It returns a failure only if that is fatal. Any
// other is reported, and must not keep the session from coming back.
func (r *recovery) step(ctx context.Context, method, params string) *fault.Failure {
	sent, fatal := r.tell(ctx, method, params)
	if fatal {
		return sent.failure
	}
	if sent.failure != nil {
		sent.Record.EmitLoss(sent.failure)
	}
	return nil
}

// tell sends one message to the new session. Its failure is fatal if a later recovery, or one
// with a new token, would do better.
func (r *recovery) tell(ctx context.Context, method, params string) (sent *ownCall, fatal bool) {
	sent = r.post(ctx, r.next, method, params, manner{resends: true, seeks: true}) // It may be on any replica.
	f := sent.failure
	if f != nil {
		uninitialized := method == mcp.Initialized && (f.Cause == fault.CauseAborted || f.Status == http.StatusTooManyRequests)
		lost := f.Cause == fault.CauseLost || f.IsPlainNotFound()
		return sent, uninitialized || lost || f.Status == http.StatusUnauthorized || r.Shutdown.IsStopped()
	}
	if sent.refusals > 0 {
		markNoAffinity(r.link.Session, &sent.Record, sent.Record.LastFault())
	}
	if sent.rpc != nil {
		sent.failure = fault.Refusal("the new session refused it")
	}
	return sent, false
}
