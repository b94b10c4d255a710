package send

import (
	"io"
	"net/http"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
)

// NewBody returns what the client reads of x, which is the call's last attempt so
// far. It ends the call when that is over.
func NewBody(c *Call, x *attempt.Attempt) io.ReadCloser {
	if x.Framed {
		b := &c.body
		b.call, b.unread = c, x.Ready
		c.StartStreaming()
		b.current.Store(x)
		return b
	}
	c.End()
	if x.Whole {
		x.Close()
		return &wholeBody{x: x, unread: x.Ready}
	}
	if x.Response.Body == http.NoBody {
		x.Release()
		return http.NoBody
	}
	return &uncheckedBody{x.Unchecked(), x}
}

// The bodies here allow Close during a Read, as net/http's do and mcp-go needs.

// A wholeBody is a reply that has been read to its end.
type wholeBody struct {
	mu     sync.Mutex
	x      *attempt.Attempt // x is nil once closed.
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
	x *attempt.Attempt
}

func (b *uncheckedBody) Close() error {
	b.x.Close()
	return nil
}
