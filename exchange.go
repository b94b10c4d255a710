package resilientmcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// An error body is read for a moment only: a gateway may never finish its page.
const (
	errorBodyTime = 500 * time.Millisecond
	errorBodySize = 256 << 10
)

// An exchange is one request to the base transport, and its response.
type exchange struct {
	ctx     context.Context
	cancel  context.CancelFunc // nil unless a timer may have to end RoundTrip
	resp    *http.Response
	body    io.ReadCloser // resp's own, which outlives any replacement
	readErr error
	closed  atomic.Bool
	timer   *time.Timer // see expire
	expired atomic.Pointer[error]
	resumed bool // it asks for the rest of a reply

	reply
	delivered wholeBody // here to save an allocation
}

// Read reads the response's body. Its first error sticks.
func (x *exchange) Read(p []byte) (n int, err error) {
	if x.readErr == nil {
		n, x.readErr = x.body.Read(p)
	}
	return n, x.readErr
}

// attempt sends the call once, and judges the answer as far as it can be
// judged before the client starts to read.
func (c *call) attempt(ctx context.Context) (*exchange, *failure) {
	if f := c.enterSession(ctx); f != nil {
		return nil, f
	}
	if c.cancelled() && !c.resuming() {
		return nil, notSent("the client cancelled it")
	}
	x := &exchange{ctx: ctx, resumed: c.resuming()}
	f := c.exchange(x)
	switch {
	case f != nil:
	case !isRedirect(x.resp):
		f = c.readReply(x)
	case c.kind == kindHandshake:
		c.ensureEndpoint().protocol.CompareAndSwap(protocolUnknown, protocolElsewhere)
	}
	if f == nil {
		return x, nil
	}
	if x.release(); f.doubtful && c.confirmLoss(ctx) {
		f.markLost()
	}
	return nil, f
}

// exchange gets x a response with a 2xx status, or a redirect for the client.
func (c *call) exchange(x *exchange) *failure {
	ctx, progress := traceProgress(x.ctx)
	if x.resumed || c.t.attemptTimeout > 0 {
		ctx, x.cancel = context.WithCancel(ctx)
	}
	req, f := c.outbound(ctx)
	if f != nil {
		return f
	}
	if x.resumed {
		c.resumedAt = time.Now()
	} else {
		c.attempts++
	}
	c.tracker.record(Outcome{Attempts: c.attempts, MayHaveRun: true})
	c.watch(x)
	base := c.t.next()
	c.preventReplay(base, req)
	resp, err := base.RoundTrip(req)
	if err != nil {
		return judgeError(x, progress, err)
	}
	progress.recycle()
	c.sent = resp.Request
	c.noteHTTPVersion(resp)
	if resp.Header == nil {
		resp.Header = http.Header{}
	}
	if x.resp, x.body = resp, resp.Body; x.body == nil {
		x.body = http.NoBody
	}
	c.cookies = c.cookies.with(resp.Header["Set-Cookie"])
	if resp.StatusCode/100 == 2 || isRedirect(resp) && !c.own && !c.streaming {
		return nil
	}
	return c.judgeStatus(resp, x.readBriefly())
}

// readBriefly returns as much of the body as comes within the bounds for errors.
func (x *exchange) readBriefly() []byte {
	defer time.AfterFunc(errorBodyTime, x.close).Stop()
	body, _ := io.ReadAll(io.LimitReader(x.body, errorBodySize))
	return bytes.TrimPrefix(body, []byte(sse.BOM))
}

// watch bounds the wait for the server's next message, where there is a bound.
func (c *call) watch(x *exchange) {
	if d := c.t.attemptTimeout; d > 0 {
		x.expire(d, errAttemptTimeout)
	} else if x.resumed {
		// The tool may just be slow, so the reply is resumed again, ever less often.
		x.expire(replayWait<<c.retry.silences, errNoReplay)
	}
}

// expire ends the exchange with cause after d, in place of any earlier timer.
func (x *exchange) expire(d time.Duration, cause error) {
	x.keepAlive()
	reading := x.body != nil
	x.timer = time.AfterFunc(d, func() {
		if x.expired.Store(&cause); reading {
			x.close()
		} else {
			x.cancel()
		}
	})
}

// expiredWith reports whether a timer has ended the exchange with cause.
func (x *exchange) expiredWith(cause error) bool {
	expired := x.expired.Load()
	return expired != nil && errors.Is(*expired, cause)
}

// keepAlive stops the timer that expire set.
func (x *exchange) keepAlive() {
	if x.timer != nil {
		x.timer.Stop()
	}
}

// close ends the exchange and any Read of its body. Any goroutine may call it,
// once there is a response.
func (x *exchange) close() {
	if x.cancel != nil {
		x.cancel()
	}
	if x.body != nil && !x.closed.Swap(true) {
		_ = x.body.Close()
	}
}

// release is close for the goroutine that works on the call. It invalidates x.ready.
func (x *exchange) release() {
	x.keepAlive()
	x.close()
	x.freeBuffer()
}
