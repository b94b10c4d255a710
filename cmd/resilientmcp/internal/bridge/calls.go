package bridge

import (
	"context"
	"slices"
	"sync"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
)

// A call is a request of the host's that awaits its answer.
type call struct {
	request wire.Message
	cancel  context.CancelFunc // closes its stream, and stops its resends
	done    func()             // ends the waits for it

	ended chan struct{} // closed when it is sent and read no more
	sent  bool          // it had its turn before it was cancelled; set before ended is closed
}

// calls holds the calls that are neither answered nor cancelled. Whoever takes
// one out decides its end, so it gets one answer at most.
type calls struct {
	mu   sync.Mutex
	byID map[string][]*call // a script may give all its requests one id
}

func (cs *calls) add(c *call) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.byID == nil {
		cs.byID = map[string][]*call{}
	}
	key := wire.IDKey(c.request.ID)
	cs.byID[key] = append(cs.byID[key], c)
}

// take removes c, and reports whether it was still there.
func (cs *calls) take(c *call) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	key := wire.IDKey(c.request.ID)
	i := slices.Index(cs.byID[key], c)
	if i < 0 {
		return false
	}
	cs.byID[key] = slices.Delete(cs.byID[key], i, i+1)
	if len(cs.byID[key]) == 0 {
		delete(cs.byID, key)
	}
	return true
}

// find returns the oldest call with that id, or nil.
func (cs *calls) find(id string) *call {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	found := cs.byID[wire.IDKey(id)]
	if len(found) == 0 {
		return nil
	}
	return found[0]
}
