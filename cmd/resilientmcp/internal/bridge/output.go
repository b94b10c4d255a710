package bridge

import (
	"bytes"
	"fmt"
	"io"
	"sync"
)

// output is the host's end of the pipe.
type output struct {
	failed chan error // gets the first error of w

	mu     sync.Mutex
	w      io.Writer
	broken bool
}

// write writes message, which is JSON, as one line of UTF-8. A host may end
// its session at any other byte.
func (o *output) write(message []byte) {
	line := oneLine(bytes.ToValidUTF8(message, []byte("\ufffd")))
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.broken {
		return
	}
	_, err := o.w.Write(line)
	if err != nil {
		o.broken = true
		o.failed <- fmt.Errorf("writing to standard output: %w", err)
	}
}

func oneLine(message []byte) []byte {
	line := make([]byte, 0, len(message)+1)
	// JSON has a line end only between tokens, where it means nothing.
	for piece := range bytes.SplitSeq(message, []byte("\n")) {
		for part := range bytes.SplitSeq(piece, []byte("\r")) {
			line = append(line, part...)
		}
	}
	return append(line, '\n')
}
