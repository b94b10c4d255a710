package bridge

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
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
		header.Set(wire.HeaderSession, i.id)
	}
	if i.version != "" {
		header.Set(wire.HeaderVersion, i.version)
	}
	return header
}

// session holds what the host's handshake has established.
type session struct {
	mu            sync.Mutex
	identity      identity
	initialized   bool            // the version is initialize's, and not that of the latest request
	stopListening func()          // nil without a listening stream
	listening     <-chan struct{} // closed once its first GET is answered
}

func (s *session) current() identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.identity
}

// begin starts a session, and returns the one that it replaces.
func (s *session) begin(id string) identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopListening != nil {
		s.stopListening()
	}
	replaced := s.identity
	s.identity, s.initialized = identity{id: id}, true
	s.stopListening, s.listening = nil, nil
	return replaced
}

// complete notes the result of initialize, and the listening stream that follows it.
func (s *session) complete(version string, stopListening func(), listening <-chan struct{}) identity {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.identity.version = version
	s.stopListening, s.listening = stopListening, listening
	return s.identity
}

// noteVersion keeps the version that a stateless request declares, for the
// notifications, which declare none.
func (s *session) noteVersion(request wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.Method == wire.MethodInitialize && !s.initialized {
		s.identity.version = "" // the probe before it came to nothing
	} else if !s.initialized {
		s.identity.version = cmp.Or(declaredVersion(request), s.identity.version)
	}
}

// headerFor returns the session id and the version that m is to be sent with.
func (s *session) headerFor(m wire.Message) http.Header {
	if m.Method == wire.MethodInitialize {
		return identity{}.header()
	}
	version := declaredVersion(m)
	if version >= wire.FirstStatelessVersion {
		return identity{version: version}.header()
	}
	return s.current().header()
}

func (s *session) awaitListening(ctx context.Context) {
	s.mu.Lock()
	listening := s.listening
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
