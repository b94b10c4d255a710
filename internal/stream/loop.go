package stream

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/send"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A source is what tells one kind of stream from the other.
type source interface {
	send.Stream

	// prepare waits until a connection is wanted, and returns a context that ends when
	// it no longer is. An error means that the client's stream is to end.
	prepare() (context.Context, error)

	// connected is told that the server has begun a stream.
	connected()

	// write hands the client whole events.
	write(events []byte)

	// judge says what follows the connection that has just ended in f.
	judge(ctx context.Context, f *fault.Failure) step

	// remember is told that the loop's memory has changed.
	remember()
}

// A step is what follows a connection.
type step uint8

const (
	stepEnd          step = iota // The client's stream ends.
	stepReconnect                // Another follows at the stream's pace.
	stepReconnectNow             // Another follows at once.
	stepPrepare                  // The source says whether another follows.
)

// A loop keeps one feed supplied. It belongs to the feed's goroutine.
type loop struct {
	*feed
	call     *send.Call
	delivery Delivery
	memory   session.StreamMemory
	conn     connection

	// reopened takes back the sign that the cut of the last connection was. It may be nil.
	reopened func()

	movedSession bool // The next connection is the first to a new generation.
}

// A connection is what the latest one has brought.
type connection struct {
	began      time.Time
	spoke      bool // spoke is true if it brought news for the client.
	positioned bool // positioned is true if it brought an event id or a retry field.
	moved      bool // moved is true if it moved the cursor.
	cancelled  bool // cancelled is true if the server has cancelled the subscription.
}

func newLoop(c *send.Call, d Delivery) loop {
	req := c.Request
	req.Body.CloseIfReplayable()
	req.HTTP = req.HTTP.Clone(req.HTTP.Context()) // The goroutine may lag behind the client's Close.
	return loop{feed: newFeed(req.HTTP.Context()), call: c, delivery: d}
}

// start calls run on a goroutine of its own, and returns what RoundTrip does.
func (l *loop) start(src source, run func()) (*http.Response, error) {
	l.call.Stream = src
	parent, standIn := l.call.Request.HTTP.Context(), l.delivery.NewStream(l.feed)
	go func() {
		defer l.end()
		defer l.call.End()
		run()
	}()
	return l.awaitHead(parent, standIn)
}

// run is the reconnect loop.
func (l *loop) run(src source) {
	for request.ContextError(l.ctx) == nil {
		ctx, err := src.prepare()
		if err != nil {
			return
		}
		err = l.pause(ctx, time.Until(l.memory.NotBefore))
		if err != nil {
			continue
		}
		if !l.conn.began.IsZero() && l.call.Shutdown.IsStopped() {
			l.open()
			<-l.ctx.Done() // If its stream ended, the client would reconnect by itself.
			return
		}
		f, complete := l.connect(ctx, src)
		if complete {
			return
		}
		if request.ContextError(ctx) != nil {
			continue
		}

		wait := nextWait(&l.memory, l.conn, f)
		l.call.Record.Add(f)
		switch src.judge(ctx, f) {
		case stepEnd:
			return
		case stepPrepare:
			continue
		case stepReconnectNow:
			wait = 0
		}
		l.memory.NotBefore = time.Now().Add(wait)
		src.remember()
		l.open()
		if !l.call.Shutdown.IsStopped() {
			l.call.Record.Emit(report.EventReconnect, f, wait)
		}
	}
}

// connect relays one connection, and returns what ended it. It reports whether the
// client has had all that it will get instead.
func (l *loop) connect(ctx context.Context, src source) (_ *fault.Failure, complete bool) {
	reopened := l.reopened
	l.conn, l.reopened = connection{began: time.Now()}, nil
	// Only the first of several failures in a row is worth a search for the right replica.
	x, f := l.call.SendOnce(ctx, l.memory.Failures <= 1 || l.movedSession)
	l.movedSession = false
	if f != nil {
		return f, false
	}
	defer x.Release()
	stop := context.AfterFunc(ctx, x.Close)
	defer stop()
	if src.SilenceLimit() == 0 {
		x.Limit(0, nil) // An open stream may idle for good.
	}

	resp := l.delivery.Adopt(x)
	switch {
	case x.Framed:
		resp.Body = l.feed
		l.offer(resp, nil)
	case x.Whole:
		resp.Body = io.NopCloser(bytes.NewReader(bytes.Clone(x.Ready)))
		if l.offer(resp, nil) {
			return nil, true
		}
		x.Frame()
	default: // It is a redirect.
		if l.offer(mcp.WithoutBody(resp), nil) {
			return nil, true
		}
		return x.Judge(), false
	}
	l.open()
	src.connected()
	closed := l.call.Link.ReportStream()
	defer closed()
	if reopened != nil {
		reopened()
	}
	f = l.relay(x, src)
	// Some servers ask to be polled, and some end every stream at once.
	neverWorks := l.memory.Failures > 0 && !l.conn.spoke && time.Since(l.conn.began) < stableAfter
	isRoutine := f.IsOrderlyEnd() && (l.memory.Retry > 0 || neverWorks)
	if f.IsTrouble() && !isRoutine && !x.Finite && ctx.Err() == nil {
		l.reopened = l.call.Link.ReportCut()
	}
	return f, x.Finite
}

// relay gives the client what x brings, and returns what ends it.
func (l *loop) relay(x *attempt.Attempt, src source) *fault.Failure {
	for {
		src.write(x.Ready)
		if l.call.Request.Pending.PartlyAnswered() || l.conn.cancelled {
			x.Drain()
			return &fault.Failure{Cause: fault.CauseReply, Reason: "the server ended it", Status: x.Response.StatusCode, IsCut: true}
		}
		f := x.Advance()
		if f != nil {
			return f
		}
	}
}

// open makes sure that the client has a stream.
func (l *loop) open() {
	l.offerStandIn()
	l.call.StartStreaming()
}

// pause returns the context's error if that ends before d has passed.
func (l *loop) pause(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	l.open()
	return retry.Sleep(ctx, d)
}

// Position implements [send.Stream].
func (l *loop) Position(retry time.Duration, moved bool) {
	if retry > 0 {
		l.memory.Retry = retry
	}
	l.conn.positioned, l.conn.moved = true, l.conn.moved || moved
}
