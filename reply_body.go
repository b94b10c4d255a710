package resilientmcp

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// The bodies here allow Close during a Read, as net/http's do and mcp-go needs.

// A wholeBody is a reply that has been read to its end.
type wholeBody struct {
	mu sync.Mutex
	x  *exchange
}

func (b *wholeBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.x == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n := copy(p, b.x.ready)
	if b.x.ready = b.x.ready[n:]; len(b.x.ready) > 0 {
		return n, nil
	}
	b.x.freeBuffer()
	return n, io.EOF
}

func (b *wholeBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.x != nil {
		b.x.freeBuffer()
		b.x = nil
	}
	return nil
}

// An uncheckedBody is the server's own, with any bytes that were read ahead.
type uncheckedBody struct {
	io.Reader
	x *exchange
}

func newUncheckedBody(x *exchange) io.ReadCloser {
	if x.keepAlive(); x.body == http.NoBody {
		x.release()
		return http.NoBody
	}
	ahead := bytes.NewReader(bytes.Clone(x.buffer().Bytes()))
	x.freeBuffer()
	return &uncheckedBody{io.MultiReader(ahead, x), x}
}

func (b *uncheckedBody) Close() error {
	b.x.close()
	return nil
}

// A streamBody is a reply that the client reads as SSE. It has no goroutine:
// Read does the work, from checking an event to resending the request.
type streamBody struct {
	c       *call
	current atomic.Pointer[exchange] // nil between exchanges
	closed  atomic.Bool
	cancel  atomic.Pointer[context.CancelFunc]

	mu      sync.Mutex      // held by Read
	ctx     context.Context // see context
	failure *failure        // of the last exchange
	pending []byte
	err     error // once set, the call has ended and c is gone
}

// newStreamBody goes on from an exchange, or from the failure of one.
func newStreamBody(c *call, x *exchange, f *failure) *streamBody {
	c.streaming = true
	b := &streamBody{c: c, failure: f}
	if x != nil {
		b.pending = x.ready
		b.current.Store(x)
	}
	return b
}

func (b *streamBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.pending) == 0 && b.err == nil && len(p) > 0 {
		if x := b.current.Load(); x == nil {
			b.carryOn()
		} else if b.failure = b.c.advance(x); b.failure == nil {
			b.pending = x.ready
		} else {
			b.current.Store(nil)
			x.release()
		}
	}
	if len(b.pending) == 0 {
		return 0, b.err
	}
	n := copy(p, b.pending)
	b.pending = b.pending[n:]
	return n, nil
}

// carryOn finds the exchange that follows an ended one, or ends the body.
func (b *streamBody) carryOn() {
	c := b.c
	if c.open == 0 {
		b.finish(io.EOF)
		return
	}
	ctx := b.context()
	if err := contextError(ctx); err != nil {
		b.failure = aborted(err)
	}
	x, f := c.send(ctx, b.failure)
	if f == nil {
		b.pending = x.ready
		b.current.Store(x)
		return
	}
	c.giveUp(f)
	if err := contextError(ctx); err != nil {
		b.finish(err)
		return
	}
	b.pending = asEvents(c.errorResponses(f)...)
	b.finish(io.EOF)
}

// context returns one that Close cancels. A healthy reply never needs it.
func (b *streamBody) context() context.Context {
	if b.ctx == nil {
		ctx, cancel := context.WithCancel(b.c.req.Context())
		b.ctx = ctx
		if b.cancel.Store(&cancel); b.closed.Load() {
			cancel()
		}
	}
	return b.ctx
}

func (b *streamBody) interrupt() {
	b.closed.Store(true)
	if cancel := b.cancel.Load(); cancel != nil {
		(*cancel)()
	}
}

func (b *streamBody) finish(err error) {
	if b.err == nil {
		b.interrupt()
		b.c.end()
		b.c.recycle()
	}
	b.err = err
}

func (b *streamBody) Close() error {
	b.interrupt()
	if x := b.current.Load(); x != nil {
		x.close()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if x := b.current.Swap(nil); x != nil {
		x.release()
	}
	b.pending = nil
	b.finish(http.ErrBodyReadAfterClose)
	return nil
}
