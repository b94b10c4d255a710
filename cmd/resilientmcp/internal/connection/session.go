package connection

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

// An Identity is what the headers say of a connection to the server.
type Identity struct {
	Session string // empty if the server has no sessions
	Version string
}

func (i Identity) header() http.Header {
	header := http.Header{"User-Agent": {wire.UserAgent}}
	if i.Session != "" {
		header.Set(mcp.HeaderSession, i.Session)
	}
	if i.Version != "" {
		header.Set(mcp.HeaderVersion, i.Version)
	}
	return header
}

// session holds what the client's handshake has established.
type session struct {
	mu       sync.Mutex
	identity Identity
	opening  string   // the id in the headers of a reply to initialize whose result is still to come
	listener listener // zero until initialize has succeeded
}

// A listener is the goroutine that relays a session's listening stream.
type listener struct {
	stop     func()
	answered <-chan struct{} // closed once its first GET is answered
}

func (s *session) current() Identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opening != "" {
		return Identity{Session: s.opening}
	}
	return s.identity
}

// beginOpening follows the headers of a reply to initialize, in which a server may ask a question.
func (s *session) beginOpening(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opening = id
}

// abandonOpening follows a reply to initialize that brought no result. It returns that reply's session.
func (s *session) abandonOpening() Identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	abandoned := Identity{Session: s.opening}
	s.opening = ""
	return abandoned
}

// end forgets the session, and returns it.
func (s *session) end() Identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	ended := s.identity
	if s.opening != "" {
		ended = Identity{Session: s.opening}
	}
	s.identity.Session, s.opening = "", ""
	return ended
}

// establish follows the result of initialize. It returns the new session, and the one that it replaces.
func (s *session) establish(version string, l listener) (established, replaced Identity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener.stop != nil {
		s.listener.stop()
	}
	replaced = s.identity
	s.identity, s.opening, s.listener = Identity{s.opening, version}, "", l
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
		s.identity.Version = "" // the probe before it came to nothing
	default:
		s.identity.Version = cmp.Or(request.DeclaredVersion(), s.identity.Version)
	}
}

// headerFor returns the session id and the version that m is to be sent with.
func (s *session) headerFor(m wire.Message) http.Header {
	if m.Method == mcp.Initialize {
		return Identity{}.header()
	}
	version := m.DeclaredVersion()
	if version >= mcp.FirstStatelessVersion {
		return Identity{Version: version}.header()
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
