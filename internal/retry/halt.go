package retry

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Halt ends waits from outside. The zero value is ready, and safe for concurrent use.
type Halt struct {
	stopped atomic.Bool

	mu    sync.Mutex
	waits map[context.Context]context.CancelFunc
}

// Bound returns a child of parent that Stop ends. Release or Stop must follow.
func (h *Halt) Bound(parent context.Context) (_ context.Context, release context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.IsStopped() {
		cancel()
		return ctx, cancel
	}
	if h.waits == nil {
		h.waits = map[context.Context]context.CancelFunc{}
	}
	h.waits[ctx] = cancel
	return ctx, func() {
		cancel()
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.waits, ctx)
	}
}

// Stop ends every wait, and all that follow.
func (h *Halt) Stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped.Store(true)
	for _, cancel := range h.waits {
		cancel()
	}
	h.waits = nil
}

// IsStopped reports whether Stop has been called.
func (h *Halt) IsStopped() bool { return h.stopped.Load() }
