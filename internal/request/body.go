package request

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"sync"
)

// HeadSize is how much of a body the first read asks for. Most bodies end sooner.
const HeadSize = 4 << 10

// A Body is a request's body, whose start can be read ahead and which can be sent
// more than once.
//
// It reads ahead from the caller's own reader, and never from GetBody: that may
// rewind the very reader that is about to be sent.
type Body struct {
	ctx     context.Context
	source  io.ReadCloser // source is the caller's, and nil once it is closed or handed on.
	getBody func() (io.ReadCloser, error)
	length  int64
	limit   int

	head  []byte // head holds what has been read.
	whole bool   // The head is the whole body.
	err   error

	first bytes.Reader // first saves most requests an allocation.
}

func (b *Body) init(req *http.Request, limit int) {
	if req.Body == nil || req.Body == http.NoBody {
		return
	}
	b.ctx, b.source, b.getBody, b.length, b.limit = req.Context(), req.Body, req.GetBody, req.ContentLength, limit
}

// More implements [jsonrpc.Source]. It reads no further than just past the limit.
func (b *Body) More() []byte {
	for had := len(b.head); len(b.head) == had && had <= b.limit && b.readable(); {
		b.read()
	}
	return b.head
}

// Unlimit lets More read past the limit, if the caller has the body at hand anyway.
func (b *Body) Unlimit() {
	if b.getBody != nil {
		b.limit = math.MaxInt
	}
}

// Head returns what has been read.
func (b *Body) Head() []byte { return b.head }

// Err returns the error that kept the body from being read.
func (b *Body) Err() error { return b.err }

// ReadUpTo reads to the end, or to past n bytes, and reports whether it reached the end.
func (b *Body) ReadUpTo(n int) bool {
	for len(b.head) <= n && b.readable() {
		b.read()
	}
	return b.whole
}

// Keep prepares the body to be sent more than once. One that has no GetBody and is
// past the limit can be sent only once.
func (b *Body) Keep() {
	if b.getBody == nil {
		b.ReadUpTo(b.limit)
	} else if int64(len(b.head)) == b.length {
		b.ReadUpTo(len(b.head)) // net/http sends a body in memory in one write with its headers.
	}
}

func (b *Body) readable() bool { return b.source != nil && b.err == nil && !b.whole }

// read reads once. Its buffer follows the bytes that have arrived.
func (b *Body) read() {
	if len(b.head) == cap(b.head) {
		room := max(len(b.head), HeadSize)
		if left := b.length - int64(len(b.head)); b.length > 0 && left >= 0 {
			room = int(min(int64(room), left+1))
		}
		b.head = slices.Grow(b.head, room)
	}
	n, err := b.readSource(b.head[len(b.head):cap(b.head)])
	b.head = b.head[:len(b.head)+n]
	if errors.Is(err, io.EOF) {
		b.whole = true
	} else {
		b.err = err
	}
}

// readSource lets the context end a read of a body that may be a stream.
func (b *Body) readSource(p []byte) (int, error) {
	source := b.source
	if b.getBody != nil || b.ctx.Done() == nil {
		return source.Read(p)
	}
	stop := context.AfterFunc(b.ctx, func() { _ = source.Close() })
	n, err := source.Read(p)
	if !stop() {
		b.source = nil
		return n, b.ctx.Err()
	}
	return n, err
}

// Replayable reports whether the body can be sent again.
func (b *Body) Replayable() bool { return b.whole || b.getBody != nil || b.ctx == nil }

// Attach gives req the body for one attempt.
func (b *Body) Attach(req *http.Request) (err error) {
	switch {
	case b.whole && b.getBody != nil && b.length == int64(len(b.head)):
		reader := &b.first
		if reader.Size() > 0 { // net/http may still be reading an earlier attempt's.
			reader = new(bytes.Reader)
		}
		reader.Reset(b.head)
		req.Body = io.NopCloser(reader)
	case b.whole:
		SetBody(req, b.head)
	case b.source != nil:
		req.Body = b.handOn()
	case b.getBody != nil:
		req.Body, err = b.getBody()
	}
	return err
}

// Restore returns req, or if its body has been read from, a copy whose body
// starts over.
func (b *Body) Restore(req *http.Request) *http.Request {
	if cap(b.head) == 0 {
		return req
	}
	req = req.WithContext(req.Context())
	req.Body = b.handOn()
	return req
}

// handOn returns the body from its start, and leaves it to the reader to close the source.
func (b *Body) handOn() io.ReadCloser {
	rest := &rejoined{Reader: bytes.NewReader(b.head), source: b.source}
	if !b.whole {
		rest.Reader = io.MultiReader(rest.Reader, b.source)
	}
	b.source = nil
	return rest
}

// Close closes the caller's body, unless an attempt has taken it.
func (b *Body) Close() {
	if b.source != nil {
		_ = b.source.Close()
		b.source = nil
	}
}

// CloseIfReplayable closes the caller's body if it is not needed for the first attempt.
func (b *Body) CloseIfReplayable() {
	if b.Replayable() {
		b.Close()
	}
}

// load returns the whole body, if that can be had.
func (b *Body) load() ([]byte, bool) {
	switch {
	case b.whole:
	case b.source != nil:
		b.Unlimit()
		b.ReadUpTo(b.limit)
	case b.getBody != nil:
		b.reread()
	}
	return b.head, b.whole
}

func (b *Body) reread() {
	body, err := b.getBody()
	if err != nil {
		return
	}
	defer body.Close()
	if data, err := io.ReadAll(body); err == nil && bytes.HasPrefix(data, b.head) {
		b.head, b.whole = data, true
	}
}

func (b *Body) replace(data []byte) {
	b.Close()
	b.head, b.whole, b.getBody = data, true, nil
}

// SetBody gives req a body from memory.
func SetBody(req *http.Request, data []byte) {
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	req.Body, _ = req.GetBody()
	req.ContentLength = int64(len(data))
}

// A rejoined is a body whose start has been read ahead.
type rejoined struct {
	io.Reader
	source io.Closer
	once   sync.Once
}

func (r *rejoined) Close() (err error) {
	r.once.Do(func() { err = r.source.Close() })
	return err
}
