package reply

import (
	"bytes"
	"math/bits"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// A buffer's memory comes in powers of two, from 8 KiB up. Those of up to 32 MiB are pooled.
const (
	minSizeBits   = 13
	maxPooledBits = 25

	// maxIdleSize is the most that a buffer keeps while it holds little.
	maxIdleSize = 64 << 10
)

var pools [maxPooledBits + 1]sync.Pool

// A buffer holds what has been read of a reply and not yet delivered. A message
// must be whole before the client sees any of it, so each is copied once.
//
// Its size follows the bytes that it holds, and never those that were declared.
type buffer struct {
	bytes.Buffer
	memory *[]byte
}

// makeRoom makes room for the next read. It invalidates earlier slices of the content.
func (b *buffer) makeRoom() {
	isOversized := b.Cap() > max(maxIdleSize, 8*b.Len())
	if b.Available() >= bytes.MinRead && !isOversized {
		return
	}
	// It grows fourfold up to 2 MiB, to copy and allocate less, and twofold from there.
	want := b.Len() + b.Len()/4
	if b.Len() <= 512<<10 {
		want = 3 * b.Len()
	}
	memory := allocate(max(minSizeBits, bits.Len(uint(want))))
	n := copy(*memory, b.Bytes())
	b.free()
	b.Buffer, b.memory = *bytes.NewBuffer((*memory)[:n]), memory
}

// free empties the buffer, and gives its memory back.
func (b *buffer) free() {
	if b.memory != nil {
		if sizeBits := bits.Len(uint(cap(*b.memory))) - 1; sizeBits <= maxPooledBits {
			pools[sizeBits].Put(b.memory)
		}
	}
	*b = buffer{}
}

func allocate(sizeBits int) *[]byte {
	if sizeBits <= maxPooledBits {
		if memory, ok := pools[sizeBits].Get().(*[]byte); ok {
			return memory
		}
	}
	memory := make([]byte, 1<<sizeBits)
	return &memory
}

// A workspace is the memory that reading one reply takes. Only the reading goroutine
// ever refers to it, so it is safe to pool.
type workspace struct {
	buf      buffer
	events   sse.Reader
	messages checker
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func newWorkspace() *workspace { return workspaces.Get().(*workspace) }

// freeWorkspace empties w and pools it, with its buffer if that is of the smallest size.
func freeWorkspace(w *workspace) {
	if w.buf.memory == nil || w.buf.Cap() > 1<<minSizeBits {
		w.buf.free()
	}
	w.buf.Reset()
	w.events, w.messages = sse.Reader{}, checker{}
	workspaces.Put(w)
}
