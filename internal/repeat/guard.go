// Package repeat stops whatever lies above the transport from repeating a write that may have
// run. It owns the digests of such writes, and of those in progress. It sends nothing.
package repeat

import (
	"slices"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/table"
)

// A Guard remembers the writes that must not be made again for a while. Past the limit of its
// table it forgets the oldest. The zero value is ready, and safe for concurrent use.
type Guard struct {
	blockedUntil table.Table[key, time.Time]

	mu   sync.Mutex
	open map[endpoint.Caller]map[*Write]struct{} // open holds the writes in progress that have been sent.
}

// A Write is one call that a Guard watches.
type Write struct {
	guard    *Guard
	caller   endpoint.Caller
	calls    []endpoint.Digest
	ids      []endpoint.Digest
	blockFor time.Duration
	done     <-chan struct{} // done is that of the caller's context.
}

// Watch returns the Write for req, which blocks equal calls for d if it ends in doubt.
func (g *Guard) Watch(req *request.Request, d time.Duration) *Write {
	w := &Write{guard: g, caller: callerOf(req), calls: callsIn(req), blockFor: d, done: req.HTTP.Context().Done()}
	for _, pending := range req.Pending.All {
		w.ids = append(w.ids, endpoint.DigestOf(pending.ID))
	}
	return w
}

// Cancel notes a client's notifications/cancelled, by which a caller leaves too.
func (g *Guard) Cancel(req *request.Request) {
	caller, id := callerOf(req), endpoint.DigestOf(req.Param(0, "requestId").Raw)
	g.mu.Lock()
	defer g.mu.Unlock()
	for w := range g.open[caller] {
		if slices.Contains(w.ids, id) {
			w.Block()
		}
	}
}

// IsRepeat reports whether an equal call may have run, and has left its caller in doubt.
func (w *Write) IsRepeat() bool {
	g := w.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	// A caller may be back with its next try before its last call has noticed that it left.
	for other := range g.open[w.caller] {
		if other != w && other.callerHasLeft() && slices.ContainsFunc(other.calls, w.has) {
			return true
		}
	}
	return slices.ContainsFunc(w.calls, func(call endpoint.Digest) bool {
		until := g.blockedUntil.Get(key{w.caller, call})
		return until != nil && time.Now().Before(*until)
	})
}

func (w *Write) has(call endpoint.Digest) bool { return slices.Contains(w.calls, call) }

func (w *Write) callerHasLeft() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// Sending notes that an attempt is about to go.
func (w *Write) Sending() {
	g := w.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open == nil {
		g.open = map[endpoint.Caller]map[*Write]struct{}{}
	}
	if g.open[w.caller] == nil {
		g.open[w.caller] = map[*Write]struct{}{}
	}
	g.open[w.caller][w] = struct{}{}
}

// NotRun notes that no attempt so far has run.
func (w *Write) NotRun() { w.settle(false) }

// Answered notes that the server has answered. That helps only a caller who is still there.
func (w *Write) Answered() { w.settle(w.callerHasLeft()) }

// End notes that the call is over, or that its caller has left. If an attempt is still unaccounted
// for, equal calls are blocked. Any goroutine may call it.
func (w *Write) End() { w.settle(true) }

// Block blocks equal calls, whatever has become of this one's attempts.
func (w *Write) Block() {
	until := time.Now().Add(w.blockFor)
	for _, call := range w.calls {
		w.guard.blockedUntil.Put(key{w.caller, call}, &until)
	}
}

func (w *Write) settle(inDoubt bool) {
	g := w.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	writes := g.open[w.caller]
	if _, sent := writes[w]; sent && inDoubt {
		w.Block()
	}
	delete(writes, w)
	if len(writes) == 0 {
		delete(g.open, w.caller)
	}
}
