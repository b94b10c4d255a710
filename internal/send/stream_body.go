package send

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// A streamBody is a reply that the client reads as SSE. It has no goroutine: Read
// does the work, from checking an event to resending the request.
type streamBody struct {
	call    *Call
	current atomic.Pointer[attempt.Attempt] // current is nil between attempts.
	closed  atomic.Bool
	halt    retry.Halt // halt lets Close end the waits of a Read.

	heardAt     atomic.Pointer[time.Time]     // heardAt is the call's own last message, once it has had a question.
	interrupted atomic.Pointer[fault.Failure] // interrupted is set if the call has been failed from outside.

	mu       sync.Mutex      // Read holds it.
	ctx      context.Context // ctx is nil until a Read has to wait, which for a healthy reply is never.
	failure  *fault.Failure  // failure ended the last attempt.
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
	c.running = runningAttempt{active: true, generation: c.Binding.Cursor.Generation}
	c.expectResume()
	c.resumer.Inherit(silence)
	c.StartStreaming()
	c.body = streamBody{
		call: c,
		// go-sdk fails a call whose stream ends without a new event id, as this one may too.
		unread:  reply.KeepAlive(c.Binding.Cursor.EventID()),
		failure: &fault.Failure{Cause: fault.CauseReply, Reason: "its reply was interrupted", IsCut: true},
	}
	return &c.body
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

// advance reads the next event, or finds the attempt that follows an ended one.
func (b *streamBody) advance() {
	b.unread = nil
	c, x := b.call, b.current.Load()
	if x == nil {
		b.carryOn()
		return
	}
	b.failure = c.reader.complete(x, x.Advance())
	switch {
	case b.failure == nil:
	case c.Request.Pending.Open() == 0:
		x.Release()
		b.finish(io.EOF)
	case b.closed.Load(), b.interrupted.Load() != nil: // That says nothing of the server.
		x.Release()
	default:
		b.failure = c.settle(b.context(), x, b.failure)
	}
	if b.failure != nil {
		b.current.Store(nil)
		return
	}
	b.unread = x.Ready
}

// context returns the request's, which the end of the body ends too.
func (b *streamBody) context() context.Context {
	if b.ctx == nil {
		b.ctx, _ = b.halt.Bound(b.call.Request.HTTP.Context())
	}
	return b.ctx
}

// carryOn finds the next attempt, or ends the call.
func (b *streamBody) carryOn() {
	c, client := b.call, b.call.Request.HTTP.Context()
	ctx := b.context()
	if err := request.ContextError(ctx); err != nil {
		b.failure = fault.Aborted(err)
	}
	x, f := c.loop(ctx, b.failure, retrying)
	if f == nil {
		b.unread = x.Ready
		b.current.Store(x)
		return
	}

	err := request.ContextError(ctx)
	if interrupted := b.interrupted.Load(); interrupted != nil && client.Err() == nil {
		f, err = c.Record.Add(interrupted), nil
		c.cancelRunning()
		c.Binding.DropCursor()
	}
	switch {
	case err != nil:
		c.Record.GiveUp(f)
	case c.isResumable() && f.Status == http.StatusUnauthorized:
		// The client resumes by itself, with its current token. go-sdk does so only after a
		// new event id.
		b.unread = reply.KeepAlive(c.Binding.Cursor.EventID())
	default:
		c.Record.GiveUp(f)
		b.unread = reply.AsEvents(c.ErrorResponses(f)...)
	}
	b.finish(cmp.Or(err, io.EOF))
}

// noteMessage notes a server's request or notification on the call's stream.
func (b *streamBody) noteMessage(m *jsonrpc.Message) {
	if m.ID != "" || b.heardAt.Load() != nil && !mcp.ConcernsSession(m.Method) {
		now := time.Now()
		b.heardAt.Store(&now)
	}
}

// FailWhenSilent implements [session.Asker].
func (b *streamBody) FailWhenSilent(d time.Duration, f *fault.Failure) {
	since := b.heardAt.Load()
	var check func()
	check = func() {
		switch last := b.heardAt.Load(); {
		case b.closed.Load():
		case last != since && time.Since(*last) < d:
			time.AfterFunc(d-time.Since(*last), check)
		default:
			b.interrupt(f)
		}
	}
	time.AfterFunc(d, check)
}

// interrupt has the call fail with f, unless it has been answered.
func (b *streamBody) interrupt(f *fault.Failure) {
	b.interrupted.Store(f)
	b.halt.Stop()
	if x := b.current.Load(); x != nil && !x.Answered.Load() {
		x.Close()
	}
}

func (b *streamBody) finish(err error) {
	if b.err == nil {
		b.call.End()
		b.halt.Stop()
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
	if x != nil && x.Answered.Load() {
		// The stream is about to end, which saves the connection.
		time.AfterFunc(reply.EndGrace, x.Close)
		return nil
	}
	if b.call.gate.guarded != nil {
		b.call.gate.guarded.End()
	}
	b.halt.Stop()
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
