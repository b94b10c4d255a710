package proxy

import (
	"crypto/sha256"
	"net/http"
	"slices"
	"sync"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// maxClients is the size of each of the two halves of a clientSet.
const maxClients = 16 << 10

// clients remembers what the proxy's clients have shown of themselves.
type clients struct {
	listening clientSet // have opened a listening stream
	impatient clientSet // have named the Python SDK in the handshake of their session
	listed    clientSet // are impatient, and have listed the tools
}

// reconnects notes a GET with that header, and reports whether its client has had a stream before.
func (c *clients) reconnects(header http.Header) bool {
	return c.listening.add(clientOf(header)) || header.Get(mcp.HeaderLastEvent) != ""
}

// noteHandshake follows one that the server has answered with that header.
func (c *clients) noteHandshake(sent wire.Payload, answer http.Header) {
	session := answer.Get(mcp.HeaderSession)
	if session != "" && slices.ContainsFunc(sent.Messages, patience.IsShortByName) {
		c.impatient.add(session)
	}
}

// mayAbandon notes a request, and reports whether its client may stop waiting for it in silence,
// and that would matter: the request is a write, or the one list that the client may ever ask for.
func (c *clients) mayAbandon(header http.Header, sent wire.Payload) bool {
	isImpatient := patience.IsShortByAgent(header) || c.impatient.has(header.Get(mcp.HeaderSession)) ||
		slices.ContainsFunc(sent.Messages, patience.IsShortByName)
	return isImpatient && (sent.HasWriteRequest() || sent.Method() == mcp.ListTools && !c.listed.add(clientOf(header)))
}

// clientOf names the sender of a request. Clients without a session can be told apart no better than this.
func clientOf(header http.Header) string {
	return header.Get(mcp.HeaderSession) + "\n" + header.Get("User-Agent")
}

// A clientSet is bounded: when recent is full it takes the place of older, so the idlest are forgotten.
type clientSet struct {
	mu            sync.Mutex
	recent, older map[[sha256.Size]byte]bool
}

// add reports whether the set had client already.
func (s *clientSet) add(client string) (had bool) { return s.use(client, true) }

func (s *clientSet) has(client string) bool { return s.use(client, false) }

func (s *clientSet) use(client string, add bool) (had bool) {
	key := sha256.Sum256([]byte(client))
	s.mu.Lock()
	defer s.mu.Unlock()
	had = s.recent[key] || s.older[key]
	if !had && !add {
		return false
	}
	if s.recent == nil || len(s.recent) == maxClients {
		s.recent, s.older = map[[sha256.Size]byte]bool{}, s.recent
	}
	s.recent[key] = true
	return had
}
