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
	open   map[string]wire.ID
	closed bool
}

// add notes a question, and reports false if the host can answer no more.
func (q *questions) add(id wire.ID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	if q.open == nil {
		q.open = map[string]wire.ID{}
	}
	q.open[id.Key()] = id
	return true
}

func (q *questions) remove(id wire.ID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.open, id.Key())
}

// close returns the questions that are left unanswered.
func (q *questions) close() []wire.ID {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	return slices.Collect(maps.Values(q.open))
}
