package stream

import (
	"hash/maphash"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

const maxHistory = 256

var seed = maphash.MakeSeed()

// A history knows the first messages that a listening stream has brought. A go-sdk
// server with an event store sends them again on a plain GET, and the client must not
// be asked a question twice. The zero value is ready.
type history struct {
	seen        map[uint64]struct{}
	replayUntil time.Time
}

// expectReplay notes that a plain GET has just taken the place of a resumed one.
func (h *history) expectReplay() { h.replayUntil = time.Now().Add(replayWait) }

// note takes a message, and reports whether it is a replay of an earlier one.
func (h *history) note(method string, msg []byte) (replayed bool) {
	if mcp.ConcernsSession(method) {
		return false // A new one looks the same, and a second copy does no harm.
	}
	digest := maphash.Bytes(seed, msg)
	_, seen := h.seen[digest]
	if h.seen == nil {
		h.seen = map[uint64]struct{}{}
	}
	if len(h.seen) < maxHistory {
		h.seen[digest] = struct{}{}
	}
	return seen && time.Now().Before(h.replayUntil)
}
