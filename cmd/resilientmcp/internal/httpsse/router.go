package httpsse

import (
	"cmp"
	"slices"
	"sync"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// maxMissed is how many bytes of messages are kept for a client that does not listen yet.
const maxMissed = 1 << 20

// A router decides which reply each message of the server's stream goes to.
type router struct {
	mu       sync.Mutex
	calls    []*reply // that await a response, oldest first
	listener *reply   // nil while the client has no GET open
	missed   []byte   // events for the next listener
	worked   bool     // a request has had a result
}

func (r *router) add(call *reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
}

func (r *router) remove(gone *reply) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = slices.DeleteFunc(r.calls, func(call *reply) bool { return call == gone })
	if r.listener == gone {
		r.listener = nil
	}
}

// setListener ends any earlier listener, and returns the events that no listener got.
func (r *router) setListener(listener *reply) (missed []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listener != nil {
		r.listener.writer.Close()
	}
	missed, r.missed, r.listener = r.missed, nil, listener
	return missed
}

func (r *router) openReads() (reads []wire.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, call := range r.calls {
		for _, q := range call.requests {
			if !q.answered && !q.message.IsWrite() {
				reads = append(reads, q.message)
			}
		}
	}
	return reads
}

func (r *router) isBusy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.calls) > 0 || r.listener != nil
}

func (r *router) hasResult() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.worked
}

// route returns the reply that m belongs in, or nil if it has been kept or dropped.
func (r *router) route(m wire.Message) *reply {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case m.IsResponse():
		return r.takeCall(m)
	case m.Method == "":
		return nil
	}
	to := cmp.Or(r.findCall(m), r.listener)
	if to == nil && len(r.missed)+len(m.Raw) <= maxMissed {
		r.missed = appendEvent(r.missed, m)
	}
	return to
}

// takeCall marks the oldest request that response answers, and returns its reply.
func (r *router) takeCall(response wire.Message) *reply {
	id := keyOf(response.ID)
	for at, call := range r.calls {
		i := slices.IndexFunc(call.requests, func(q request) bool { return q.id == id && !q.answered })
		if i < 0 {
			continue
		}
		call.requests[i].answered = true
		call.open--
		if call.open == 0 {
			r.calls = slices.Delete(r.calls, at, at+1)
		}
		r.worked = r.worked || response.Result.Exists()
		return call
	}
	return nil
}

// findCall returns the call that a message of the server's own comes from, so that it
// stays ahead of that call's response. The stream says so only of progress. For the
// rest it takes the one call that could be their cause, or any if nobody listens.
func (r *router) findCall(m wire.Message) *reply {
	if token := keyOf(m.Param("progressToken").Raw); m.Method == mcp.Progress && token != "" {
		for _, call := range r.calls {
			if slices.ContainsFunc(call.requests, func(q request) bool { return q.progressToken == token }) {
				return call
			}
		}
	}
	var found *reply
	for _, call := range r.calls {
		switch {
		case !call.mayAsk:
		case r.listener == nil:
			return call
		case found != nil, mcp.ConcernsSession(m.Method):
			return nil
		default:
			found = call
		}
	}
	return found
}
