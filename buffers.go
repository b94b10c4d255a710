package resilientmcp

import (
	"bytes"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/sse"
)

const (
	smallBuffer = 64 << 10
	maxPooled   = 32 << 20
)

// A buffer holds what has been read of a reply and not yet delivered. A message
// must be whole before the client sees any of it, so each is copied once. Pooling
// makes that copy free of allocation.
type buffer struct {
	bytes.Buffer
	events sse.Reader
	used   int // by a JSON body

	// Most replies have one message.
	oneMsg [1]message
	oneOut [1][]byte
}

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func (x *exchange) buffer() *buffer {
	if x.buf == nil {
		x.buf = buffers.Get().(*buffer)
	}
	return x.buf
}

// freeBuffer pools a large buffer only while large messages use it, so that
// small ones cannot keep it alive.
func (x *exchange) freeBuffer() {
	b := x.buf
	if b == nil {
		return
	}
	x.buf, x.ready = nil, nil
	if size := b.Cap(); size <= smallBuffer || size <= min(8*max(b.used, b.events.Largest()), maxPooled) {
		b.Reset()
		*b = buffer{Buffer: b.Buffer}
		buffers.Put(b)
	}
}

// shrinkBuffer lets a stream that may now idle for hours drop a large buffer.
func (x *exchange) shrinkBuffer() {
	if b := x.buf; b != nil && b.Cap() > smallBuffer && b.Len() == 0 {
		b.Buffer, b.oneOut, x.ready = bytes.Buffer{}, [1][]byte{}, nil
	}
}
