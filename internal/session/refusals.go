package session

import (
	"sync"
	"sync/atomic"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

const maxRefusedTargets = 256

// Refusals counts the known refusals that a generation has given in a row, in all and for
// each method or tool. The zero value is ready, and safe for concurrent use.
type Refusals struct {
	counting atomic.Bool // counting is false while an answer has nothing to reset.

	mu         sync.Mutex
	strays     int
	strayLimit int
	byTarget   map[endpoint.Digest]int
}

func targetOf(req *request.Request) endpoint.Digest {
	return endpoint.DigestOf(req.Subject(), req.Tool())
}

// NoteStray counts a refusal that may be a wrong replica's, and reports whether there have been
// too many in a row for that. The more often it has said so, the more it takes, up to most,
// since a balancer may have many replicas.
func (r *Refusals) NoteStray(most int) (tooMany bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counting.Store(true)
	r.strays++
	tooMany = r.strays >= max(r.strayLimit, 2)
	if tooMany {
		r.strayLimit = min(2*r.strays, most)
	}
	return tooMany
}

// NoteFor counts a refusal of the method or tool of req, and returns how many there have been
// since that was last answered.
func (r *Refusals) NoteFor(req *request.Request) int {
	target := targetOf(req)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counting.Store(true)
	if r.byTarget == nil || len(r.byTarget) == maxRefusedTargets {
		r.byTarget = map[endpoint.Digest]int{}
	}
	r.byTarget[target]++
	return r.byTarget[target]
}

// Answered notes that req has been answered.
func (r *Refusals) Answered(req *request.Request) {
	if !r.counting.Load() {
		return
	}
	target := targetOf(req)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.strays = 0
	delete(r.byTarget, target)
	r.counting.Store(len(r.byTarget) > 0)
}
