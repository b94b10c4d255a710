package session

import (
	"maps"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

const maxHints = 4096

// Hints knows the tools that a server calls safe to repeat. A hint is stale from a moment at which
// the tools may have changed unannounced, until they are listed again. The zero value is ready,
// and safe for concurrent use.
type Hints struct {
	mu       sync.Mutex
	listedIn map[string]int // listedIn has the round in which each such tool was last listed.
	round    int
	stale    bool
}

// Round returns the one for a listing that is about to be sent. MarkStale starts the next.
func (h *Hints) Round() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.round
}

// Learn reads one page of a tools/list result, unless its round is over: a draining server's late
// answer must not revive a hint. With afresh, the page replaces all hints.
func (h *Hints) Learn(result []byte, round int, afresh bool) {
	tools := gjson.GetBytes(result, "tools").Array()
	h.mu.Lock()
	defer h.mu.Unlock()
	if round != h.round {
		return
	}
	if h.listedIn == nil || afresh {
		h.listedIn, h.stale = map[string]int{}, false
	}
	for _, tool := range tools {
		name := strings.Clone(tool.Get("name").Str) // A substring would hold the whole list.
		safe := tool.Get("annotations.readOnlyHint").Type == gjson.True ||
			tool.Get("annotations.idempotentHint").Type == gjson.True
		delete(h.listedIn, name)
		if safe && len(h.listedIn) < maxHints {
			h.listedIn[name] = h.round
		}
	}
}

// Has reports whether the server has called a tool safe to repeat.
func (h *Hints) Has(tool string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	_, ok := h.listedIn[tool]
	return ok
}

// Forget drops every hint.
func (h *Hints) Forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listedIn, h.stale = nil, false
}

// MarkStale makes every hint stale.
func (h *Hints) MarkStale() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.round++
	h.stale = len(h.listedIn) > 0
}

// AreStale reports whether any hint may be.
func (h *Hints) AreStale() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stale
}

// DropStale drops the hints that a whole listing in that round has left stale.
func (h *Hints) DropStale(round int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.listedIn, func(_ string, listedIn int) bool { return listedIn < round })
	h.stale = h.stale && round != h.round
}
