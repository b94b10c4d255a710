// Package repeat stops whatever lies above the transport from repeating a write that may have
// run. It owns the digests of such writes, and of those in progress. It sends nothing.
package repeat

import (
	"slices"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/table"
)

// maxEqualCalls bounds how many equal calls in progress a write asks whether their callers have
// left. Any others block it as soon as they notice.
const maxEqualCalls = 32

// A Guard remembers the writes that must not be made again for a while. Past the limit of its
// table it forgets the oldest. The zero value is ready, and safe for concurrent use.
type Guard struct {
	blockedUntil table.Table[key, time.Time]

	mu   sync.Mutex
	open map[key]map[*Write]struct{} // open holds the writes in progress that have been sent, under each of their keys.
}

// A Write is one call that a Guard watches.
type Write struct {
	guard    *Guard
	keys     []key // keys has those of its calls, and then those of their ids.
	calls    []key
	blockFor time.Duration
	done     <-chan struct{} // done is that of the caller's context.
	isOpen   bool            // The Guard's lock guards it.
}

// Watch returns the Write for req, which blocks equal calls for d if it ends in doubt.
func (g *Guard) Watch(req *request.Request, d time.Duration) *Write {
	caller := callerOf(req)
	w := &Write{guard: g, calls: callsIn(caller, req), blockFor: d, done: req.HTTP.Context().Done()}
	w.keys = w.calls
	for _, pending := range req.Pending.All {
		w.keys = append(w.keys, keyOfID(caller, pending.ID))
	}
	return w
}

// Cancel notes a client's notifications/cancelled, by which a caller leaves too.
func (g *Guard) Cancel(req *request.Request) {
	id := keyOfID(callerOf(req), req.Param(0, "requestId").Raw)
	g.mu.Lock()
	defer g.mu.Unlock()
	for w := range g.open[id] {
		w.Block()
	}
}

// IsRepeat reports whether an equal call may have run, and has left its caller in doubt.
func (w *Write) IsRepeat() bool {
	g := w.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(w.calls, func(call key) bool {
		until := g.blockedUntil.Get(call)
		return until != nil && time.Now().Before(*until) || w.followsAbandoned(call)
	})
}

// followsAbandoned reports whether the caller of an equal call has left. It may be back with its
// next try before that call has noticed. The caller holds the lock.
func (w *Write) followsAbandoned(call key) bool {
	asked := 0
	for other := range w.guard.open[call] {
		if other != w && other.callerHasLeft() {
			return true
		}
		if asked++; asked == maxEqualCalls {
			break
		}
	}
	return false
}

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
		g.open = map[key]map[*Write]struct{}{}
	}
	for _, k := range w.keys {
		if g.open[k] == nil {
			g.open[k] = map[*Write]struct{}{}
		}
		g.open[k][w] = struct{}{}
	}
	w.isOpen = true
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
		w.guard.blockedUntil.Put(call, &until)
	}
}

func (w *Write) settle(inDoubt bool) {
	g := w.guard
	g.mu.Lock()
	defer g.mu.Unlock()
	if w.isOpen && inDoubt {
		w.Block()
	}
	w.isOpen = false
	for _, k := range w.keys {
		delete(g.open[k], w)
		if len(g.open[k]) == 0 {
			delete(g.open, k)
		}
	}
}
