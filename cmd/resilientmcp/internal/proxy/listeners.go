package proxy

import (
	"crypto/sha256"
	"net/http"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// maxListeners is the size of each of the two sets in listeners.
const maxListeners = 16 << 10

// listeners remembers the sessions that have opened a listening stream. When
// recent is full it takes the place of older, so the idlest are forgotten.
type listeners struct {
	mu            sync.Mutex
	recent, older map[[sha256.Size]byte]bool
}

// reconnects notes a GET with that header, and reports whether its client has had a stream before.
func (l *listeners) reconnects(header http.Header) bool {
	// Clients without a session can be told apart no better than this.
	key := sha256.Sum256([]byte(header.Get(mcp.HeaderSession) + "\n" + header.Get("User-Agent")))
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := l.recent[key] || l.older[key]
	if l.recent == nil || len(l.recent) == maxListeners {
		l.recent, l.older = map[[sha256.Size]byte]bool{}, l.recent
	}
	l.recent[key] = true
	return seen || header.Get(mcp.HeaderLastEvent) != ""
}
