package session

import (
	"hash/maphash"
	"sync"
)

const maxHistory = 256

var historySeed = maphash.MakeSeed()

// A History knows the first events that a generation's listening streams have brought.
// The zero value is ready, and safe for concurrent use.
type History struct {
	mu   sync.Mutex
	seen map[uint64]struct{}
}

// Note takes an event's id and message, and reports whether they have come before.
func (h *History) Note(eventID string, msg []byte) (seen bool) {
	digest := maphash.String(historySeed, eventID) + maphash.Bytes(historySeed, msg)

	h.mu.Lock()
	defer h.mu.Unlock()
	_, seen = h.seen[digest]
	if h.seen == nil {
		h.seen = map[uint64]struct{}{}
	}
	if len(h.seen) < maxHistory {
		h.seen[digest] = struct{}{}
	}
	return seen
}
