package wire

import (
	"bytes"
	"errors"
	"io"

	"github.com/resilientmcp/resilientmcp/internal/sse"
)

const (
	// growth is how much the transport may add to a message, by translating its id.
	growth = 4 << 10

	// maxIdleBuffer is the largest buffer that a stream keeps between events.
	maxIdleBuffer = 64 << 10
)

// HoldsMessages reports whether the data of event is meant as JSON-RPC.
func HoldsMessages(event *sse.Event) bool {
	return len(event.Data) > 0 && (event.Name == "" || event.Name == "message")
}

// ReadEvents calls handle with each event of stream, and returns nil at its end.
// An event is valid until handle returns. Its data may have about limit bytes.
func ReadEvents(stream io.Reader, limit int, handle func(*sse.Event)) error {
	limit = max(limit, limit+growth) // the sum may overflow
	var reader sse.Reader
	buffer := new(bytes.Buffer)
	reader.Reset(stream, buffer, limit)
	for {
		event, err := reader.Next()
		if event != nil {
			handle(event)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if buffer.Cap() > maxIdleBuffer && buffer.Len() < maxIdleBuffer/2 {
			buffer = bytes.NewBuffer(bytes.Clone(buffer.Bytes()))
			reader.Reset(stream, buffer, limit)
		}
	}
}
