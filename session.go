package resilientmcp

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"unique"
)

// This file holds a session's states and transitions, and does no I/O.
//
//	           lose                        close
//	live ───────────────▶ recovering ───────────────▶ closed
//	  ▲                        │                        ▲
//	  └────────────────────────┘                        │
//	  │   finish: with the next generation,             │
//	  │   or with the same one if recovery failed       │
//	  └─────────────────────────────────────────────────┘
//	                           close

// A sessionKey holds the id that the client knows, which never changes.
type sessionKey struct {
	endpoint digest
	id       string
}

// A session is one client's session, across the server's sessions that stand in for it.
type session struct {
	params  unique.Handle[string] // of the client's initialize; most clients send the same
	version string

	calls   atomic.Int32                  // in progress, listening streams included
	waiting atomic.Pointer[chan struct{}] // see nextAnswer
	ledger  ledger

	mu       sync.Mutex
	current  *generation
	recovery *recovery // not nil while recovering
	closed   bool

	// What recovery restores.
	level         string
	subscriptions map[string]struct{}

	// What recovery leaves to be done.
	announcements []string
	stateLost     bool // and no unsafe call has been told

	listening *listenState // nil until the client's first GET
}

// A generation is one session on the server.
type generation struct {
	n       int
	id      string
	ended   context.Context // done once it is replaced or closed
	end     context.CancelFunc
	refused atomic.Bool // it has no listening stream

	// Recovery's cookies are for the calls that began before it, and for later ones
	// until the client's jar has them. The session itself does not keep them.
	successor   atomic.Pointer[handover]
	undelivered atomic.Pointer[cookies]
}

type handover struct {
	next    *generation
	cookies cookies
}

// A recovery is one try at opening the next generation, shared by all who wait for it.
type recovery struct {
	credentials digest
	cancel      context.CancelFunc
	done        chan struct{}
	failure     *failure // set before done is closed
}

func newSession(id, params, version string) *session {
	return &session{params: unique.Make(params), version: version, current: newGeneration(0, id)}
}

func newGeneration(n int, id string) *generation {
	g := &generation{n: n, id: id}
	g.ended, g.end = context.WithCancel(context.Background())
	return g
}

// Busy keeps the session in its table.
func (s *session) Busy() bool { return s.calls.Load() > 0 }

// state returns the current generation, and the recovery that is replacing it, if any.
func (s *session) state() (_ *generation, _ *recovery, closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current, s.recovery, s.closed
}

func (s *session) serverID() string {
	g, _, _ := s.state()
	return g.id
}

func (s *session) isClosed() bool {
	_, _, closed := s.state()
	return closed
}

// lose notes that the server no longer knows g, and returns the recovery to wait
// for. That is r if the caller is to lead it, and nil if g is already gone.
func (s *session) lose(g *generation, r *recovery) *recovery {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || s.current != g {
		return nil
	}
	if s.recovery == nil {
		s.recovery = r
	}
	return s.recovery
}

// finish ends the recovery, which has failed if next is nil. It reports whether
// next has become the current generation.
func (s *session) finish(next *generation, set cookies, announcements []string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recovery = nil; s.closed || next == nil {
		return false
	}
	old := s.current
	if len(set) > 0 {
		next.undelivered.Store(&set)
	}
	old.successor.Store(&handover{next, set})
	s.current, s.announcements, s.stateLost = next, announcements, true
	s.ledger.forgetHints() // the new server's tools may differ
	old.end()
	return true
}

// close ends the session for good, and returns its last generation.
func (s *session) close() *generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.recovery != nil {
		s.recovery.cancel()
	}
	s.current.end()
	return s.current
}

func (s *session) setLevel(level string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.level = level
}

func (s *session) setSubscribed(uri string, subscribed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !subscribed {
		delete(s.subscriptions, uri)
		return
	}
	if s.subscriptions == nil {
		s.subscriptions = map[string]struct{}{}
	}
	s.subscriptions[uri] = struct{}{}
}

// settings returns what the client has asked of the session since its handshake.
func (s *session) settings() (level string, subscriptions []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.level, slices.Sorted(maps.Keys(s.subscriptions))
}

// takeAnnouncements returns the notifications that the client is owed.
func (s *session) takeAnnouncements() (methods []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	methods, s.announcements = s.announcements, nil
	return methods
}

// takeStateLost reports true once after each recovery.
func (s *session) takeStateLost() (lost bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lost, s.stateLost = s.stateLost, false
	return lost
}

func (s *session) isStateLost() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stateLost
}

// nextAnswer returns a channel that is closed when the server next answers a request.
func (s *session) nextAnswer() <-chan struct{} {
	for {
		ch := make(chan struct{})
		s.waiting.CompareAndSwap(nil, &ch)
		if waiting := s.waiting.Load(); waiting != nil {
			return *waiting
		}
	}
}

func (s *session) answered() {
	if s.waiting.Load() != nil {
		if ch := s.waiting.Swap(nil); ch != nil {
			close(*ch)
		}
	}
}

// loadListening returns what earlier listening streams found, and whether there were any.
func (s *session) loadListening() (listenState, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listening == nil {
		s.listening = &listenState{}
		return listenState{}, false
	}
	return *s.listening, true
}

func (s *session) saveListening(state listenState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*s.listening = state
}
