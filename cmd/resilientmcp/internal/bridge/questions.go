package bridge

import (
	"maps"
	"slices"
	"sync"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
)

// questions holds the server's requests that the host has still to answer. After
// the end of input it never will, and a tool that waits for it must be told so.
type questions struct {
	mu     sync.Mutex
	open   map[string]string
	closed bool
}

// add notes a question, and reports false if the host can answer no more.
func (q *questions) add(id string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	if q.open == nil {
		q.open = map[string]string{}
	}
	q.open[wire.IDKey(id)] = id
	return true
}

func (q *questions) remove(id string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.open, wire.IDKey(id))
}

// close returns the questions that are left unanswered.
func (q *questions) close() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	return slices.Collect(maps.Values(q.open))
}
