// Package session owns a client's session across the server's sessions that stand
// in for it: its generations, its cookies, the ledger of requests that
// the client may yet ask about, and the translation of ids between the two sides.
// It does no I/O, and does not decide whether a session is lost.
//
// A server that has one id for all its sessions looks like one that numbers them and has restarted.
// If the second gives a client's id to another, the two share that session.
package session

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"unique"
)

// A Session is one client's session. It is safe for concurrent use. The fields that every
// call uses come first, and lie together.
type Session struct {
	current    atomic.Pointer[Generation] // Writers hold mu.
	calls      atomic.Int32               // calls counts those in progress, listening streams included.
	noAffinity atomic.Bool

	mu     sync.Mutex
	loss   stateLoss
	staged *Generation // staged is the one that a recovery is preparing, or nil.
	opened int         // opened counts the generations, those that were never used too.
	closed bool

	// Recovery restores these.
	level         string
	subscriptions map[string]struct{}

	Listening Listening
	Handshake Handshake
	ledger    ledger
}

// A Handshake is what the client's initialize said and got.
type Handshake struct {
	Params      unique.Handle[string] // Most clients send the same.
	Version     string
	CheckMethod string
}

// New returns a live session.
func New(h Handshake, first *Generation) *Session {
	s := &Session{Handshake: h}
	s.current.Store(first)
	return s
}

// Current returns the generation that requests go to.
func (s *Session) Current() *Generation { return s.current.Load() }

// Busy reports whether the session has calls in progress.
func (s *Session) Busy() bool { return s.calls.Load() > 0 }

// IsClosed reports whether the session has ended for good.
func (s *Session) IsClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// LacksAffinity reports whether a balancer spreads the session's requests over
// replicas, of which only one knows it. It may be called on a nil Session.
func (s *Session) LacksAffinity() bool { return s != nil && s.noAffinity.Load() }

// MarkNoAffinity notes that its balancer lacks affinity, and reports whether that is news.
func (s *Session) MarkNoAffinity() bool {
	if s.noAffinity.Swap(true) {
		return false
	}
	// The wrong replica may have refused the listening stream.
	if s.Current().StreamRefused.Swap(false) {
		s.Listening.interrupt()
	}
	return true
}

// Close ends the session for good.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.Listening.interrupt()
}

// SetLevel notes the log level that the client has set.
func (s *Session) SetLevel(level string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.level = level
}

// SetSubscribed notes whether the client is subscribed to a resource.
func (s *Session) SetSubscribed(uri string, subscribed bool) {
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

// IsSubscribed reports whether the client is subscribed to a resource.
func (s *Session) IsSubscribed(uri string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, subscribed := s.subscriptions[uri]
	return subscribed
}

// Settings returns what the client has asked of the session since its handshake.
func (s *Session) Settings() (level string, subscriptions []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.level, slices.Sorted(maps.Keys(s.subscriptions))
}

// AskerOf returns the call in progress whose question has that id, or nil.
func (s *Session) AskerOf(id string) Asker { return s.ledger.askerOf(id) }

// Hints returns what the server has said of its tools.
func (s *Session) Hints() *Hints { return &s.ledger.hints }
