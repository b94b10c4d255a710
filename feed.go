package resilientmcp

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
)

const (
	// go-sdk's Connect waits for the listening stream's headers, and a buffering
	// proxy withholds them.
	headerWait = 2 * time.Second

	// stableAfter is how long a stream must last to count as having worked.
	stableAfter = 5 * time.Second
)

// A feed is the client's end of a stream that outlives its upstream connections.
// One goroutine fills it, until the client closes it or its context ends.
type feed struct {
	c    *call
	ctx  context.Context
	body *feedBody
	w    *io.PipeWriter

	head   chan head
	opened chan struct{} // closed when RoundTrip has its result
}

// A head is a result for RoundTrip. The zero head asks for a stream of our own.
type head struct {
	resp *http.Response
	err  error
}

type feedBody struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (b *feedBody) Close() error {
	b.cancel()
	return b.PipeReader.Close()
}

// openFeed starts fill, and waits a short while for the head that it offers.
func (c *call) openFeed(fill func(*feed)) (*http.Response, error) {
	parent := c.req.Context()
	if c.replayable() {
		c.closeUnsentBody()
	}
	c.req = c.req.Clone(parent) // the goroutine may lag behind the client's Close
	ctx, cancel := context.WithCancel(parent)
	r, w := io.Pipe()
	fd := &feed{c: c, ctx: ctx, body: &feedBody{r, cancel}, w: w, head: make(chan head), opened: make(chan struct{})}
	standIn := c.newStream(fd.body)
	defer close(fd.opened)

	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer cancel()
		fill(fd)
		c.end()
		w.CloseWithError(ctx.Err())
	}()

	wait := headerWait
	if deadline, ok := parent.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	timer := time.NewTimer(wait)
	defer timer.Stop()
	select {
	case h := <-fd.head:
		if h != (head{}) {
			return h.resp, h.err
		}
	case <-timer.C:
	case <-ctx.Done():
	}
	if err := parent.Err(); err != nil {
		return nil, err
	}
	return standIn, nil
}

// offer makes h the result of RoundTrip, and reports false if it is too late.
func (fd *feed) offer(h head) bool {
	select {
	case fd.head <- h:
		return true
	case <-fd.opened:
		return false
	}
}

// open makes sure that the client has a stream.
func (fd *feed) open() {
	fd.offer(head{})
	fd.c.streaming = true
}

// write hands the client whole events. It blocks until they are read.
func (fd *feed) write(events []byte) {
	if len(events) > 0 {
		_, _ = fd.w.Write(events) // fails only once fd.ctx is done
	}
}

// relay gives the client what x brings, by way of write, and releases x. It
// returns nil if the response itself became RoundTrip's, which ends the feed.
func (fd *feed) relay(x *exchange, write func([]byte)) *failure {
	c := fd.c
	defer x.release()
	defer context.AfterFunc(x.ctx, x.close)()
	x.keepAlive()

	switch resp := c.adopt(x); {
	case x.framed:
		resp.Body = fd.body
		fd.offer(head{resp: resp})
	case !x.whole: // a redirect
		if fd.offer(head{resp: withoutBody(resp)}) {
			return nil
		}
		return c.judgeStatus(x.resp, nil)
	default:
		resp.Body = io.NopCloser(bytes.NewReader(bytes.Clone(x.ready)))
		if fd.offer(head{resp: resp}) {
			return nil
		}
		x.ready = asEvents(x.ready)
	}
	for fd.open(); ; {
		write(x.ready)
		x.shrinkBuffer()
		if f := c.advance(x); f != nil {
			return f
		}
	}
}

// A pace spaces a stream's connections: some 7 in the first 20 s of an outage,
// and then one every 15 s at the most.
type pace struct {
	schedule backoff.ExponentialBackOff
	started  bool
}

// next returns the wait after a connection that ended in f.
func (p *pace) next(f *failure, lasted, serverRetry time.Duration) time.Duration {
	if !p.started || f.cut && lasted >= stableAfter {
		p.started = true
		p.schedule = *backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(600*time.Millisecond),
			backoff.WithMultiplier(2),
			backoff.WithRandomizationFactor(0.2),
			backoff.WithMaxInterval(12*time.Second),
			backoff.WithMaxElapsedTime(0),
		)
	}
	return max(p.schedule.NextBackOff(), min(max(f.retryAfter, serverRetry), maxRetryAfter))
}
