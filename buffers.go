package resilientmcp

import (
	"bytes"
	"sync"
)

// A message must be whole before the client sees any of it, so each is copied
// once. Pooling makes that copy free of allocation.
var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

const (
	smallBuffer = 64 << 10
	maxPooled   = 8 << 20
)

// buffer returns the exchange's buffer for what it has read and not yet used.
func (x *exchange) buffer() *bytes.Buffer {
	if x.buf == nil {
		x.buf = buffers.Get().(*bytes.Buffer)
	}
	return x.buf
}

// freeBuffer pools a large buffer only while large messages use it, so that
// small ones cannot keep it alive.
func (x *exchange) freeBuffer() {
	if x.buf == nil {
		return
	}
	if x.events != nil {
		x.largest = x.events.Largest()
	}
	if size := x.buf.Cap(); size <= smallBuffer || size <= min(8*x.largest, maxPooled) {
		x.buf.Reset()
		buffers.Put(x.buf)
	}
	x.buf, x.events, x.ready = nil, nil, nil
}

// shrinkBuffer lets a stream that may now idle for hours drop a large buffer.
func (x *exchange) shrinkBuffer() {
	if x.buf != nil && x.buf.Cap() > smallBuffer && x.buf.Len() == 0 {
		*x.buf = bytes.Buffer{}
	}
}
