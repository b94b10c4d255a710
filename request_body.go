package resilientmcp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	peekWindow = 4 << 10

	// maxOAuthBody bounds how much of a body is read on the chance that it is OAuth's.
	maxOAuthBody = 64 << 10
)

var windows = sync.Pool{New: func() any { return new([peekWindow]byte) }}

// peekBody fills c.msgs from the request's body, and reports whether it holds
// JSON objects. Of a large body it reads only as much as it needs.
func (c *call) peekBody(isMCP bool) (ok bool, err error) {
	window := windows.Get().(*[peekWindow]byte)
	defer windows.Put(window)
	err = c.inspectBody(func(body io.Reader) {
		p := peeker{buf: window[:0], src: body}
		p.hasty = c.req.ContentLength <= 0 || c.req.ContentLength > peekWindow
		if !isMCP {
			p.patience = maxOAuthBody
		}
		c.msgs, c.batch, ok = p.messages(c.oneMsg[:0])
	})
	return ok && err == nil, err
}

// inspectBody lets read see the body from its start, and leaves c.req with a
// body that is whole.
func (c *call) inspectBody(read func(io.Reader)) error {
	if c.readCopy(read) {
		return nil
	}
	b, ok := c.req.Body.(*spool)
	if !ok {
		b = &spool{src: c.req.Body, limit: c.t.sizeLimit()}
		c.req = c.req.WithContext(c.req.Context())
		c.req.Body, c.req.GetBody = b, nil
	}
	return b.record(c.req.Context(), read)
}

// readCopy lets read see a body from GetBody, and reports whether there was one.
func (c *call) readCopy(read func(io.Reader)) bool {
	if c.req.GetBody == nil {
		return false
	}
	body, err := c.req.GetBody()
	if err != nil {
		return false
	}
	read(body)
	_ = body.Close()

	// Some GetBody, such as go-retryablehttp's, rewinds the very reader in Body.
	if sameBody(body, c.req.Body) {
		_, _ = c.req.GetBody()
	}
	return true
}

// sameBody is ==, but false for types on which that panics.
func sameBody(a, b io.ReadCloser) (same bool) {
	defer func() { _ = recover() }()
	return a == b
}

// makeReplayable gives the request a GetBody. A body past the size limit stays
// without one, and is sent once.
func (c *call) makeReplayable() error {
	b, ok := c.req.Body.(*spool)
	if !ok {
		return nil
	}
	err := b.record(c.req.Context(), func(r io.Reader) { _, _ = io.Copy(io.Discard, r) })
	if err == nil && b.err != nil {
		_ = b.Close()
		setBody(c.req, b.head.Bytes())
	}
	return err
}

// A spool is a request body whose start can be read ahead, and is then read again.
type spool struct {
	src   io.ReadCloser
	limit int
	head  bytes.Buffer
	err   error // from src
	once  sync.Once
}

// record lets read see the body, up to just past the limit, and keeps what it
// saw. If that fails, the body is closed.
func (b *spool) record(ctx context.Context, read func(io.Reader)) error {
	stop := context.AfterFunc(ctx, func() { _ = b.Close() })
	rest := io.LimitReader(readerFunc(b.readSource), int64(b.limit-b.head.Len())+1)
	read(io.MultiReader(bytes.NewReader(b.head.Bytes()), io.TeeReader(rest, &b.head)))
	if !stop() {
		return ctx.Err()
	}
	if b.err != nil && !errors.Is(b.err, io.EOF) {
		_ = b.Close()
		return b.err
	}
	return nil
}

func (b *spool) readSource(p []byte) (n int, err error) {
	if b.err == nil {
		n, b.err = b.src.Read(p)
	}
	return n, b.err
}

func (b *spool) Read(p []byte) (int, error) {
	if b.head.Len() > 0 {
		return b.head.Read(p)
	}
	return b.readSource(p)
}

func (b *spool) Close() (err error) {
	b.once.Do(func() { err = b.src.Close() })
	return err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func setBody(req *http.Request, body []byte) {
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, _ = req.GetBody()
	req.ContentLength = int64(len(body))
}

// replayable reports whether the body can be sent a second time.
func (c *call) replayable() bool {
	return c.req.GetBody != nil || c.req.Body == nil || c.req.Body == http.NoBody
}

// takeBody returns a body for one attempt: the caller's own first, then copies.
func (c *call) takeBody() (io.ReadCloser, error) {
	body := c.unsent
	if c.unsent = nil; body == nil && c.req.GetBody != nil {
		return c.req.GetBody()
	}
	return body, nil
}

func (c *call) closeUnsentBody() {
	if c.unsent != nil {
		_ = c.unsent.Close()
		c.unsent = nil
	}
}

// loadBody reads the whole body into c.body, and c.msgs from it. Healthy calls
// do without. It reports whether there is a body of JSON-RPC to be had.
func (c *call) loadBody() bool {
	if c.body != nil || len(c.msgs) == 0 {
		return c.body != nil
	}
	var body []byte
	var err error
	c.readCopy(func(r io.Reader) { body, err = io.ReadAll(r) })
	p := peeker{buf: body}
	msgs, _, ok := p.messages(nil)
	if err != nil || !ok || len(msgs) != len(c.msgs) {
		return false
	}
	c.body, c.msgs = body, msgs
	return true
}

// param looks up a gjson path in the params of message i. The result's Index
// counts from the start of the message.
func (c *call) param(i int, path string) gjson.Result {
	if !c.loadBody() {
		return gjson.Result{}
	}
	return gjson.GetBytes(c.msgs[i].in(c.body), "params."+path)
}

// setBody replaces the body of a call that has one message.
func (c *call) setBody(body []byte) {
	c.closeUnsentBody()
	c.req = c.req.WithContext(c.req.Context())
	setBody(c.req, body)
	c.body, c.msgs = nil, c.oneMsg[:]
	c.loadBody()
}
