package health

import (
	"sync"
	"sync/atomic"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// Inquiries are the looks and checks that are under way. Calls that have the same question
// share one, which has a goroutine of its own and so outlives any of them. The zero value
// is ready, and safe for concurrent use.
type Inquiries struct {
	mu   sync.Mutex
	open map[topic]*inquiry
}

// A topic is what an inquiry is about.
type topic struct {
	role       Role
	session    *session.Session
	generation *session.Generation // A look has none, for it follows the session.
	caller     endpoint.Caller     // caller stands in for a session that is nil.
}

type inquiry struct {
	// failures has an entry for each request that counts, which is nil for an answer. It
	// is set before done is closed.
	failures []*fault.Failure
	answered bool // answered is true if a look has got a response, and is set then too.
	done     chan struct{}

	waiters atomic.Int32
	trouble atomic.Pointer[fault.Failure] // trouble is the latest that a look has met.
}

// join returns the inquiry into a topic, and starts it with run if there is none. The caller
// must call leave when it stops waiting.
func (k *Keeper) join(role Role, g *session.Generation, run func(*inquiry) []*fault.Failure) (_ *inquiry, leave func()) {
	about := topic{role: role, session: k.Session, generation: g}
	if k.Session == nil {
		about = topic{role: role, caller: endpoint.CallerOf(k.Template)}
	}
	all := k.Inquiries
	all.mu.Lock()
	defer all.mu.Unlock()
	q := all.open[about]
	if q == nil {
		q = &inquiry{done: make(chan struct{})}
		if all.open == nil {
			all.open = map[topic]*inquiry{}
		}
		all.open[about] = q
		go func() { all.end(about, q, run(q)) }()
	}
	q.waiters.Add(1)
	return q, func() { q.waiters.Add(-1) }
}

func (all *Inquiries) end(about topic, q *inquiry, failures []*fault.Failure) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, about)
	q.failures = failures
	close(q.done)
}
