package bridge

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/inflight"
)

const (
	// maxUnwritten is how much output may wait for the host before the intake stops.
	// Each message counts with messageCost more, for the goroutine and the reply that it holds.
	maxUnwritten = 4 << 20
	messageCost  = 16 << 10
)

// output is the host's end of the pipe. A write blocks until the host has read
// enough, and so holds up the stream that its message came from.
type output struct {
	failed chan error // gets the first error of w

	writing chan struct{} // holds a token during each Write, and guards w and broken
	w       io.Writer
	broken  bool

	mu        sync.Mutex
	unwritten int
	room      chan struct{} // closed when unwritten falls to maxUnwritten; nil unless it is above
	since     time.Time     // when unwritten was last zero
	blocked   time.Duration // for how long it was not, before then
}

func newOutput(w io.Writer) *output {
	return &output{w: w, failed: make(chan error, 1), writing: make(chan struct{}, 1)}
}

// write writes message, which is JSON, as one line of UTF-8. A host may end
// its session at any other byte.
func (o *output) write(message []byte) {
	o.count(len(message) + messageCost)
	defer o.count(-len(message) - messageCost)
	o.writing <- struct{}{}
	defer func() { <-o.writing }()
	if o.broken {
		return
	}
	if !utf8.Valid(message) {
		message = bytes.ToValidUTF8(message, []byte("\ufffd"))
	}
	_, err := o.w.Write(oneLine(message))
	if err != nil {
		o.broken = true
		o.failed <- fmt.Errorf("writing to standard output: %w", err)
	}
}

func (o *output) count(change int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unwritten == 0 {
		o.since = time.Now()
	}
	o.unwritten += change
	if o.unwritten == 0 {
		o.blocked += time.Since(o.since)
	}
	switch full := o.unwritten > maxUnwritten; {
	case full && o.room == nil:
		o.room = make(chan struct{})
	case !full && o.room != nil:
		close(o.room)
		o.room = nil
	}
}

// awaitRoom returns once little enough output waits for the host, or ctx is done.
func (o *output) awaitRoom(ctx context.Context) {
	o.mu.Lock()
	room := o.room
	o.mu.Unlock()
	if room == nil {
		return
	}
	select {
	case <-room:
	case <-ctx.Done():
	}
}

// blockedTime returns for how long output has waited for the host so far.
func (o *output) blockedTime() time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unwritten > 0 {
		return o.blocked + time.Since(o.since)
	}
	return o.blocked
}

// await is tasks.Wait with a limit that does not run while output waits for the host.
func (o *output) await(ctx context.Context, tasks *inflight.Group, limit time.Duration) bool {
	const shortestWait = 100 * time.Millisecond
	start, blocked := time.Now(), o.blockedTime()
	for left := limit; left > 0 && ctx.Err() == nil; left = limit - time.Since(start) + o.blockedTime() - blocked {
		if tasks.Wait(ctx, max(left, shortestWait)) {
			return true
		}
	}
	return false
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
