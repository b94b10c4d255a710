package reply

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABuffersSizeFollowsItsContent(t *testing.T) {
	var b buffer
	defer b.free()
	var want []byte
	for i := range 3000 {
		b.makeRoom()
		require.GreaterOrEqual(t, b.Available(), bytes.MinRead)
		require.LessOrEqual(t, b.Cap(), max(1<<minSizeBits, 5*b.Len()))
		piece := bytes.Repeat([]byte{byte(i)}, bytes.MinRead)
		b.Write(piece)
		want = append(want, piece...)
	}
	assert.Equal(t, want[:len(want)-10], b.Next(len(want)-10))

	b.makeRoom()
	assert.Equal(t, want[len(want)-10:], b.Bytes())
	assert.Equal(t, 1<<minSizeBits, b.Cap())
}
