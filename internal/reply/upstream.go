// Package reply reads one response from the server, checks it, and repairs what has
// only one reading. It owns that response's body, its buffer and its one clock. It
// knows which ids await a response, and decides nothing about sessions or resends:
// it tells its caller what it finds through [Hooks].
package reply

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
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
)

var errGraceOver = errors.New("the body did not end")

// An Upstream is the server's side of one exchange, with the clock that bounds it.
// The clock runs only while the transport waits for the server, and so never counts
// the time that the client takes between reads.
//
// Any goroutine may call Close. All else is for the one that works on the exchange.
type Upstream struct {
	err error // err is the body's first error, which sticks.

	mu     sync.Mutex
	cancel func() // cancel ends the request, and is nil if nothing may have to.
	body   io.ReadCloser
	closed bool

	left    time.Duration // The server has so long, unless cause is nil.
	cause   error
	expired error

	timer    *time.Timer
	since    time.Time   // since is when the current wait began, and zero between waits.
	complete func() bool // See readUnlessComplete.
}

// OnClose has Close, and so the clock, call cancel.
func (u *Upstream) OnClose(cancel func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cancel = cancel
}

// Limit gives the server d of waiting from now on, in place of any earlier limit.
// After that the exchange ends with cause. A nil cause lifts the limit.
func (u *Upstream) Limit(d time.Duration, cause error) { u.left, u.cause = d, cause }

// Expired returns the cause with which the clock has ended the exchange, or nil.
func (u *Upstream) Expired() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.expired
}

// Await runs the clock while roundTrip gets the response's body.
func (u *Upstream) Await(roundTrip func() io.ReadCloser) {
	timed := u.startClock(nil)
	body := roundTrip()
	if timed {
		u.stopClock()
	}

	u.mu.Lock()
	u.body = body
	closed := u.closed
	u.mu.Unlock()
	if closed && body != nil {
		_ = body.Close()
	}
}

// Read reads the response's body.
func (u *Upstream) Read(p []byte) (int, error) { return u.readUnlessComplete(p, nil) }

// readUnlessComplete is Read for when the bytes so far may be all that will come.
// If the read is still waiting after EndGrace and complete reports true, the body ends.
func (u *Upstream) readUnlessComplete(p []byte, complete func() bool) (n int, _ error) {
	if u.err != nil {
		return 0, u.err
	}
	timed := u.startClock(complete)
	n, u.err = u.body.Read(p)
	if timed {
		u.stopClock()
	}
	return n, u.err
}

// ReadBriefly returns as much of the body as comes within the bounds for errors,
// and whether that is all.
func (u *Upstream) ReadBriefly() (body []byte, whole bool) {
	u.Limit(errorBodyTime, errGraceOver)
	body, _ = io.ReadAll(io.LimitReader(u, errorBodySize))
	return bytes.TrimPrefix(body, []byte(sse.BOM)), errors.Is(u.err, io.EOF)
}

// Drain discards the rest of the body, if that comes at once, so that the
// connection can serve another request.
func (u *Upstream) Drain() {
	u.Limit(EndGrace, errGraceOver)
	_, _ = io.Copy(io.Discard, io.LimitReader(u, errorBodySize))
}

// Ended reports whether the body has no more to read.
func (u *Upstream) Ended() bool { return u.err != nil }

// Close ends the exchange, and any Read of its body.
func (u *Upstream) Close() {
	u.mu.Lock()
	closed, cancel, body := u.closed, u.cancel, u.body
	u.closed = true
	u.mu.Unlock()
	if closed {
		return
	}
	if cancel != nil {
		cancel()
	}
	if body != nil {
		_ = body.Close()
	}
}

// startClock begins a wait, and reports whether it has any bound.
func (u *Upstream) startClock(complete func() bool) bool {
	if u.cause == nil && complete == nil {
		return false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.since, u.complete = time.Now(), complete
	u.setTimer(0)
	return true
}

func (u *Upstream) stopClock() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.timer.Stop()
	u.left -= time.Since(u.since)
	u.since = time.Time{}
}

// setTimer has tick called at the next bound of a wait that has lasted so long.
func (u *Upstream) setTimer(waited time.Duration) {
	bound := u.left
	if u.complete != nil && (u.cause == nil || EndGrace < bound) {
		bound = EndGrace
	}
	if u.timer == nil {
		u.timer = time.AfterFunc(bound-waited, u.tick)
	} else {
		u.timer.Reset(bound - waited)
	}
}

func (u *Upstream) tick() {
	if u.expire() {
		u.Close()
	}
}

// expire reports whether the current wait has reached a bound. While it holds the
// lock, the reading goroutine cannot return from its read.
func (u *Upstream) expire() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.since.IsZero() {
		return false
	}
	waited := time.Since(u.since)
	if u.cause != nil && waited >= u.left {
		u.expired = u.cause
		return true
	}
	if u.complete != nil && waited >= EndGrace {
		if u.complete() {
			u.expired = errGraceOver
			return true
		}
		u.complete = nil
	}
	if u.cause != nil || u.complete != nil {
		u.setTimer(waited)
	}
	return false
}

// ContextError is ctx.Err, but does not lag behind the deadline: http.Client ends
// a request on a timer of its own.
func ContextError(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
