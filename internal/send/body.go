package send

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/reply"
)

// The bodies here allow Close during a Read, as net/http's do and mcp-go needs.

// A wholeBody is a reply that has been read to its end.
type wholeBody struct {
	mu     sync.Mutex
	x      *Exchange // x is nil once closed.
	unread []byte
}

func (b *wholeBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.x == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	if len(b.unread) > 0 {
		return n, nil
	}
	b.x.Release()
	return n, io.EOF
}

func (b *wholeBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.x != nil {
		b.x.Release()
		b.x, b.unread = nil, nil
	}
	return nil
}

// An uncheckedBody is the server's own, with any bytes that were read ahead.
type uncheckedBody struct {
	io.Reader
	x *Exchange
}

func (b *uncheckedBody) Close() error {
	b.x.Close()
	return nil
}

// A streamBody is a reply that the client reads as SSE. It has no goroutine: Read
// does the work, from checking an event to resending the request.
type streamBody struct {
	call    *Call
	current atomic.Pointer[Exchange] // current is nil between exchanges.
	closed  atomic.Bool

	mu       sync.Mutex     // Read holds it.
	failure  *fault.Failure // failure ended the last exchange.
	unread   []byte
	lastRead time.Time // lastRead is kept only while the reply is being resumed.
	err      error     // Once it is set, the call has ended.
}

// ResumeAbandoned serves a GET by which the client resumes a reply that it left, as
// go-sdk does when http.Client.Timeout strikes. It returns nil for any other GET.
func ResumeAbandoned(c *Call) io.ReadCloser {
	silence, found := c.Binding.AdoptAbandoned()
	if !found {
		return nil
	}
	c.Record.Adopt()
	c.running = runningAttempt{running: true, generation: c.Binding.Cursor().Generation}
	c.expectResume()
	c.resumer.Inherit(silence)
	c.StartStreaming()
	return &streamBody{
		call: c,
		// go-sdk fails a call whose stream ends without a new event id, as this one may too.
		unread:  reply.KeepAlive(c.Binding.Cursor().EventID()),
		failure: fault.BrokenReply(fault.Reply{Reason: "its reply was interrupted", Cut: true}),
	}
}

func (b *streamBody) Read(p []byte) (int, error) {
	defer b.release()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.lastRead.IsZero() && b.call.resumer.WasCut() {
		b.call.resumer.Discount(time.Since(b.lastRead))
	}
	for len(b.unread) == 0 && b.err == nil && len(p) > 0 {
		if b.closed.Load() {
			return 0, http.ErrBodyReadAfterClose
		}
		b.advance()
	}
	if b.call.resumer.WasCut() {
		b.lastRead = time.Now()
	}

	if len(b.unread) == 0 {
		return 0, b.err
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

// advance reads the next event, or finds the exchange that follows an ended one.
func (b *streamBody) advance() {
	b.unread = nil
	c, x := b.call, b.current.Load()
	if x == nil {
		b.carryOn()
		return
	}
	b.failure = x.Advance()
	switch {
	case b.failure == nil:
	case c.Request.Pending.Open() == 0:
		x.Release()
		b.finish(io.EOF)
	case b.closed.Load(): // The client has cut it, which says nothing of the server.
		x.Release()
	default:
		b.failure = c.settle(c.halt.context(c.Request.HTTP.Context()), x, b.failure)
	}
	if b.failure != nil {
		b.current.Store(nil)
		return
	}
	b.unread = x.Ready
}

func (b *streamBody) carryOn() {
	c := b.call
	ctx := c.halt.context(c.Request.HTTP.Context())
	if err := reply.ContextError(ctx); err != nil {
		b.failure = fault.Aborted(err)
	}
	x, f := c.loop(ctx, b.failure, retrying)
	if f == nil {
		b.unread = x.Ready
		b.current.Store(x)
		return
	}
	c.Record.GiveUp(f)
	if err := reply.ContextError(ctx); err != nil {
		b.finish(err)
		return
	}
	b.unread = reply.AsEvents(c.ErrorResponses(f)...)
	b.finish(io.EOF)
}

func (b *streamBody) finish(err error) {
	if b.err == nil {
		b.call.End()
	}
	b.err = err
}

// Close never waits for a Read. It ends that, and leaves it to release the call.
func (b *streamBody) Close() error {
	if b.closed.Swap(true) {
		return nil
	}
	released := b.release()
	if released {
		return nil
	}
	x := b.current.Load()
	if x != nil && x.answered.Load() {
		// The stream is about to end, which saves the connection.
		time.AfterFunc(reply.EndGrace, x.Close)
		return nil
	}
	b.call.halt.stop()
	if x != nil {
		x.Close()
	}
	return nil
}

// release ends the call of a closed body, and reports false if a Read is in the way.
func (b *streamBody) release() bool {
	if !b.closed.Load() || !b.mu.TryLock() {
		return false
	}
	defer b.mu.Unlock()
	x := b.current.Swap(nil)
	if x != nil {
		x.Discard()
	}
	b.unread = nil
	b.finish(http.ErrBodyReadAfterClose)
	return true
}
