// Package stream keeps the client's long-lived streams open while connections come
// and go beneath them: the listening GET stream, and subscriptions/listen. It owns
// the one reconnect loop, its pace, and its goroutine. It leaves each connection to
// package send, and does not know how a failure looks to the client as HTTP.
//
// The client gets one stream, which stays open until it closes it. [react] says what follows each
// end of a GET, and [nextWait] when. A subscription is issued again when it is cut or when the
// server ends it, and the client sees one acknowledgement, under its own id. It ends only if its
// filter is empty, if it is refused for good, or if it needs a new token.
package stream

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/fault"
)

// go-sdk's Connect waits for the listening stream's headers, and a buffering proxy
// withholds them.
const headerWait = 2 * time.Second

// A Delivery makes the responses that the client gets for one call.
type Delivery interface {
	// Adopt returns the server's response, for the caller to give a body.
	Adopt(*attempt.Attempt) *http.Response

	// Fail returns what RoundTrip does for a failure.
	Fail(*fault.Failure) (*http.Response, error)

	// NewStream returns an event stream of the transport's own.
	NewStream(io.ReadCloser) *http.Response
}

// A feed is the client's end of a stream. One goroutine fills it, until the client
// closes it or its context ends.
type feed struct {
	ctx    context.Context
	cancel context.CancelFunc
	r      *io.PipeReader
	w      *io.PipeWriter

	head   chan head
	opened chan struct{} // opened is closed once RoundTrip has its result.
}

// A head is a result for RoundTrip. The zero head asks for a stream of the transport's own.
type head struct {
	resp *http.Response
	err  error
}

func newFeed(parent context.Context) *feed {
	fd := &feed{head: make(chan head), opened: make(chan struct{})}
	fd.ctx, fd.cancel = context.WithCancel(parent)
	fd.r, fd.w = io.Pipe()
	context.AfterFunc(fd.ctx, func() { fd.w.CloseWithError(fd.ctx.Err()) })
	return fd
}

func (fd *feed) Read(p []byte) (int, error) { return fd.r.Read(p) }

func (fd *feed) Close() error {
	fd.cancel()
	return fd.r.Close()
}

// awaitHead waits a short while for the head that the goroutine offers.
func (fd *feed) awaitHead(parent context.Context, standIn *http.Response) (*http.Response, error) {
	defer close(fd.opened)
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
	case <-fd.ctx.Done():
	}
	if err := parent.Err(); err != nil {
		return nil, err
	}
	return standIn, nil
}

// offer makes a response or an error the result of RoundTrip, and reports false if it is too late.
func (fd *feed) offer(resp *http.Response, err error) bool {
	select {
	case fd.head <- head{resp, err}:
		return true
	case <-fd.opened:
		return false
	}
}

// offerStandIn has RoundTrip return a stream of the transport's own, unless it has returned.
func (fd *feed) offerStandIn() { fd.offer(nil, nil) }

// write hands the client whole events. It blocks until they are read.
func (fd *feed) write(events []byte) {
	if len(events) > 0 {
		_, _ = fd.w.Write(events) // It fails only once the feed has ended.
	}
}

// end ends the client's stream, in good order unless its context has ended.
func (fd *feed) end() {
	fd.w.CloseWithError(fd.ctx.Err())
	fd.cancel()
}
