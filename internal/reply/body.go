// Package reply reads one response from the server, checks it, and repairs what has
// only one reading. It owns that response's body, its buffer and its one clock. It
// knows which ids await a response, and decides nothing about sessions or resends:
// it tells its caller what it finds through [Hooks].
//
// What works under go-sdk or mcp-go alone must work here too, and at most 0.5 s later. So it
// repairs a wrong content type, a BOM, keys in another letter case, an id of another type, an
// error under a null or foreign id, a missing empty result, a one-element array and junk events.
// It delivers a whole response whatever follows it. It fails a page, an empty body, cut JSON, a
// wrong encoding, a result for another id, and a stream that ends without the response.
package reply

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/sse"
)

const (
	// An error body is read for a moment only: a gateway may never finish its page.
	errorBodyTime = 500 * time.Millisecond
	errorBodySize = 256 << 10

	// EndGrace is how long a body may take to end once it has brought the response.
	// The end is worth a moment's wait, for it saves the connection.
	EndGrace = 250 * time.Millisecond

	// cancelTime is how long a cancellation has to end a Read, before the body is closed under it.
	cancelTime = time.Microsecond
)

var errGraceOver = errors.New("the body did not end")

// A TimedBody is the server's side of one exchange, with the clock that bounds it.
// The clock runs only while the transport waits for the server, and so never counts
// the time that the client takes between reads.
//
// Any goroutine may call Close. All else is for the one that works on the exchange.
type TimedBody struct {
	err error // err is the body's first error, which sticks.

	mu     sync.Mutex
	cancel func() // cancel ends the request, and is nil until there is one.
	body   io.ReadCloser
	closed bool

	reading bool        // A Read is under way.
	dropped atomic.Bool // The body has been closed.

	left    time.Duration // The server has so long, unless cause is nil.
	cause   error
	expired error

	timer    *time.Timer
	since    time.Time   // since is when the current wait began, and zero between waits.
	complete func() bool // See readUnlessComplete.
}

// OnClose has Close, and so the clock, call cancel.
func (b *TimedBody) OnClose(cancel func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cancel = cancel
}

// Limit gives the server d of waiting from now on, in place of any earlier limit.
// After that the exchange ends with cause. A nil cause lifts the limit.
func (b *TimedBody) Limit(d time.Duration, cause error) { b.left, b.cause = d, cause }

// Expired returns the cause with which the clock has ended the exchange, or nil.
func (b *TimedBody) Expired() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.expired
}

// Await runs the clock while roundTrip gets the response's body.
func (b *TimedBody) Await(roundTrip func() io.ReadCloser) {
	timed := b.startClock(nil)
	body := roundTrip()
	if timed {
		b.stopClock()
	}

	b.mu.Lock()
	b.body = body
	closed := b.closed
	b.mu.Unlock()
	if closed && body != nil {
		b.dropBody()
	}
}

// Read reads the response's body.
func (b *TimedBody) Read(p []byte) (int, error) { return b.readUnlessComplete(p, nil) }

// readUnlessComplete is Read for when the bytes so far may be all that will come.
// If the read is still waiting after EndGrace and complete reports true, the body ends.
func (b *TimedBody) readUnlessComplete(p []byte, complete func() bool) (n int, _ error) {
	if b.err != nil {
		return 0, b.err
	}
	if closed := b.setReading(true); closed {
		b.err = http.ErrBodyReadAfterClose
		return 0, b.err
	}
	timed := b.startClock(complete)
	n, b.err = b.body.Read(p)
	if timed {
		b.stopClock()
	}
	if closed := b.setReading(false); closed {
		b.dropBody()
	}
	return n, b.err
}

func (b *TimedBody) setReading(reading bool) (closed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reading = reading
	return b.closed
}

// ReadBriefly returns as much of the body as comes within the bounds for errors,
// and whether that is all.
func (b *TimedBody) ReadBriefly() (body []byte, whole bool) {
	b.Limit(errorBodyTime, errGraceOver)
	body, _ = io.ReadAll(io.LimitReader(b, errorBodySize))
	return bytes.TrimPrefix(body, []byte(sse.BOM)), errors.Is(b.err, io.EOF)
}

// Drain discards the rest of the body, if that comes at once, so that the
// connection can serve another request.
func (b *TimedBody) Drain() {
	b.Limit(EndGrace, errGraceOver)
	_, _ = io.Copy(io.Discard, io.LimitReader(b, errorBodySize))
}

// Ended reports whether the body has no more to read.
func (b *TimedBody) Ended() bool { return b.err != nil }

// Close ends the exchange, and any Read of its body. It leaves the body to that Read if it can.
// Since Go 1.27, net/http drains a body that is closed, and waits for the Read on a lock, which
// stops the clock of a synctest bubble for good.
func (b *TimedBody) Close() {
	b.mu.Lock()
	closed, reading, cancel, body := b.closed, b.reading, b.cancel, b.body
	b.closed = true
	b.mu.Unlock()
	if closed {
		return
	}
	if cancel != nil {
		cancel()
	}
	switch {
	case reading:
		time.AfterFunc(cancelTime, b.dropBody) // A base's body may not heed its context.
	case body != nil:
		b.dropBody()
	}
}

func (b *TimedBody) dropBody() {
	if !b.dropped.Swap(true) {
		_ = b.body.Close()
	}
}

// startClock begins a wait, and reports whether it has any bound.
func (b *TimedBody) startClock(complete func() bool) bool {
	if b.cause == nil && complete == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.since, b.complete = time.Now(), complete
	b.setTimer(0)
	return true
}

func (b *TimedBody) stopClock() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timer.Stop()
	b.left -= time.Since(b.since)
	b.since = time.Time{}
}

// setTimer has tick called at the next bound of a wait that has lasted so long.
func (b *TimedBody) setTimer(waited time.Duration) {
	bound := b.left
	if b.complete != nil && (b.cause == nil || EndGrace < bound) {
		bound = EndGrace
	}
	if b.timer == nil {
		b.timer = time.AfterFunc(bound-waited, b.tick)
	} else {
		b.timer.Reset(bound - waited)
	}
}

func (b *TimedBody) tick() {
	if b.expire() {
		b.Close()
	}
}

// expire reports whether the current wait has reached a bound. While it holds the
// lock, the reading goroutine cannot return from its read.
func (b *TimedBody) expire() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.since.IsZero() {
		return false
	}
	waited := time.Since(b.since)
	if b.cause != nil && waited >= b.left {
		b.expired = b.cause
		return true
	}
	if b.complete != nil && waited >= EndGrace {
		if b.complete() {
			b.expired = errGraceOver
			return true
		}
		b.complete = nil
	}
	if b.cause != nil || b.complete != nil {
		b.setTimer(waited)
	}
	return false
}
