package bridge

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// listeningWait is how long notifications/initialized waits for the listening
// stream, on which a server may send a question as soon as it is initialized.
const listeningWait = 500 * time.Millisecond

// An identity is what the headers say of a connection to the server.
type identity struct {
	id      string // empty if the server has no sessions
	version string
}

func (i identity) header() http.Header {
	header := http.Header{"User-Agent": {"resilientmcp"}}
	if i.id != "" {
		header.Set(mcp.HeaderSession, i.id)
	}
	if i.version != "" {
		header.Set(mcp.HeaderVersion, i.version)
	}
	return header
}

// session holds what the host's handshake has established.
type session struct {
	mu       sync.Mutex
	identity identity
	opening  string   // the id in the headers of a reply to initialize whose result is still to come
	listener listener // zero until initialize has succeeded
}

// A listener is the goroutine that relays a session's listening stream.
type listener struct {
	stop     func()
	answered <-chan struct{} // closed once its first GET is answered
}

func (s *session) current() identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opening != "" {
		return identity{id: s.opening}
	}
	return s.identity
}

// setOpening brackets the reply to initialize, in which a server may ask a question.
func (s *session) setOpening(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opening = id
}

// establish follows the result of initialize. It returns the new session, and the one that it replaces.
func (s *session) establish(version string, l listener) (established, replaced identity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener.stop != nil {
		s.listener.stop()
	}
	replaced = s.identity
	s.identity, s.opening, s.listener = identity{s.opening, version}, "", l
	return s.identity, replaced
}

// noteVersion keeps the version that a stateless request declares, for the
// notifications, which declare none.
func (s *session) noteVersion(request wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.listener.stop != nil: // the version is initialize's
	case request.Method == mcp.Initialize:
		s.identity.version = "" // the probe before it came to nothing
	default:
		s.identity.version = cmp.Or(declaredVersion(request), s.identity.version)
	}
}

// headerFor returns the session id and the version that m is to be sent with.
func (s *session) headerFor(m wire.Message) http.Header {
	if m.Method == mcp.Initialize {
		return identity{}.header()
	}
	version := declaredVersion(m)
	if version >= mcp.FirstStatelessVersion {
		return identity{version: version}.header()
	}
	return s.current().header()
}

func (s *session) awaitListening(ctx context.Context) {
	s.mu.Lock()
	listening := s.listener.answered
	s.mu.Unlock()
	if listening == nil {
		return
	}
	select {
	case <-listening:
	case <-time.After(listeningWait):
	case <-ctx.Done():
	}
}

// declaredVersion returns the version in a stateless message, or "".
func declaredVersion(m wire.Message) string {
	return m.Params.Get(`_meta.io\.modelcontextprotocol/protocolVersion`).Str
}
