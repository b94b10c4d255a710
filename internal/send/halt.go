package send

import (
	"context"
	"sync"
)

// A halt lets the client's Close end the waits of a call whose reply it is reading.
// It is the one part of a Call that is safe for concurrent use.
type halt struct {
	mu      sync.Mutex
	ctx     context.Context // ctx is nil until needed, which for a healthy reply is never.
	cancel  context.CancelFunc
	stopped bool
}

// context returns a child of parent that stop cancels.
func (h *halt) context(parent context.Context) context.Context {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx == nil {
		h.ctx, h.cancel = context.WithCancel(parent)
	}
	if h.stopped {
		h.cancel()
	}
	return h.ctx
}

func (h *halt) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopped = true
	if h.cancel != nil {
		h.cancel()
	}
}
