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

	mu       sync.Mutex
	total    int
	byTarget map[endpoint.Digest]int
}

func targetOf(req *request.Request) endpoint.Digest {
	return endpoint.DigestOf(req.Subject(), req.Tool())
}

// Note counts a refusal of any request, and returns how many there have been since the last answer.
func (r *Refusals) Note() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counting.Store(true)
	r.total++
	return r.total
}

// NoteFor is Note for the method or tool of req alone.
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
	r.total = 0
	delete(r.byTarget, target)
	r.counting.Store(len(r.byTarget) > 0)
}
