package logs

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/inflight"
)

// maxQueued is how many bytes of lines wait for a reader.
const maxQueued = 1 << 20

// A Queue is a writer that never blocks, for a log that nobody may read. It drops
// the lines for which it has no room, and says later how many. Each Write is one line.
type Queue struct {
	w      io.Writer
	format Format

	mu      sync.Mutex
	queued  []byte
	dropped int
	writer  inflight.Group
	writing bool // the writer's goroutine runs
}

// NewQueue returns a Queue that writes to w, and reports dropped lines in format.
func NewQueue(w io.Writer, format Format) *Queue { return &Queue{w: w, format: format} }

// Write takes line. It never fails.
func (q *Queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.queued) >= maxQueued {
		q.dropped++
		return len(line), nil
	}
	q.queued = append(q.queued, line...)
	if !q.writing {
		q.writing = true
		q.writer.Go(q.drain)
	}
	return len(line), nil
}

// Flush waits until the lines are written, for limit at most.
func (q *Queue) Flush(limit time.Duration) { q.writer.Wait(context.Background(), limit) }

func (q *Queue) drain() {
	for {
		lines, dropped := q.take()
		if len(lines) == 0 {
			return
		}
		// Copies of the command may share the pipe, which keeps only a short Write whole.
		for line := range bytes.Lines(lines) {
			_, _ = q.w.Write(line) // there is nowhere to report a failure
		}
		if dropped > 0 {
			New(q.w, q.format, false).Warn("resilientmcp: dropped lines of this log, which was not being read", "lines", dropped)
		}
	}
}

func (q *Queue) take() (lines []byte, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	lines, dropped = q.queued, q.dropped
	q.queued, q.dropped, q.writing = nil, 0, len(lines) > 0
	return lines, dropped
}

// Queues is a writer that gives each line to several, so that one which is not read costs the others nothing.
type Queues []*Queue

// NewQueues returns a Queue for each of writers.
func NewQueues(format Format, writers ...io.Writer) (queues Queues) {
	for _, w := range writers {
		queues = append(queues, NewQueue(w, format))
	}
	return queues
}

// Write takes line. It never fails.
func (qs Queues) Write(line []byte) (int, error) {
	for _, q := range qs {
		_, _ = q.Write(line)
	}
	return len(line), nil
}

// Flush waits until the lines are written, for limit at most for each Queue.
func (qs Queues) Flush(limit time.Duration) {
	for _, q := range qs {
		q.Flush(limit)
	}
}
