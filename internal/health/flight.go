package health

import (
	"sync"
	"sync/atomic"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// Flights are the looks and checks that are under way. Calls that have the same question
// share one, which has a goroutine of its own and so outlives any of them. The zero value
// is ready, and safe for concurrent use.
type Flights struct {
	mu   sync.Mutex
	open map[flightKey]*flight
}

// A job is what a flight does.
type job uint8

const (
	forLook job = iota
	forCheck
	forTally // It makes several checks after a known refusal.
)

// A flightKey is what a flight asks about.
type flightKey struct {
	job        job
	session    *session.Session
	generation *session.Generation // A look has none, for it follows the session.
	caller     endpoint.Caller     // caller stands in for a session that is nil.
}

// A flight is one look or check, for all the calls that wait for it.
type flight struct {
	// failures has an entry for each request that counts, which is nil for an answer. It
	// is set before done is closed.
	failures []*fault.Failure
	answered bool // answered is true if a look has got a response, and is set then too.
	done     chan struct{}

	waiters atomic.Int32
	trouble atomic.Pointer[fault.Failure] // trouble is the latest that a look has met.
}

// join returns the flight for a job and a generation, and starts it with run if there is
// none. The caller must call leave when it stops waiting.
func (k *Keeper) join(job job, g *session.Generation, run func(*flight) []*fault.Failure) (_ *flight, leave func()) {
	key := flightKey{job: job, session: k.Session, generation: g}
	if k.Session == nil {
		key = flightKey{job: job, caller: endpoint.CallerOf(k.Template)}
	}
	all := k.Flights
	all.mu.Lock()
	defer all.mu.Unlock()
	shared := all.open[key]
	if shared == nil {
		shared = &flight{done: make(chan struct{})}
		if all.open == nil {
			all.open = map[flightKey]*flight{}
		}
		all.open[key] = shared
		go func() { all.end(key, shared, run(shared)) }()
	}
	shared.waiters.Add(1)
	return shared, func() { shared.waiters.Add(-1) }
}

func (all *Flights) end(key flightKey, shared *flight, failures []*fault.Failure) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.open, key)
	shared.failures = failures
	close(shared.done)
}
