package session

import (
	"cmp"
	"context"
)

// This file holds the steps by which one generation takes the place of another.

// Stage makes the session that a recovery has just opened the one to listen to. A
// server may ask a question as soon as it is initialized, and wait for the answer.
func (s *Session) Stage(id string, cookies Jar) *Generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.hints.MarkStale() // The new server's tools may differ.
	s.opened++
	s.staged = NewGeneration(s.opened, id, cookies)
	s.Listening.interrupt()
	return s.staged
}

// Finish ends a recovery, and reports whether the staged generation has become the current one.
func (s *Session) Finish(succeeded bool) (adopted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	staged, lost := s.staged, s.Current()
	s.staged = nil
	if staged == nil {
		return false
	}
	// A server that numbers its sessions may have reused the id, and the old session is then
	// gone for sure.
	if s.closed || !succeeded && staged.ID != lost.ID {
		s.Listening.interrupt()
		return false
	}
	s.loss.note(lost)
	s.current.Store(staged)
	return true
}

// Listen returns the generation to listen to, or nil if the session is closed. The
// context ends when the listener should ask again.
func (s *Session) Listen() (*Generation, context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, nil
	}
	return cmp.Or(s.staged, s.Current()), s.Listening.watch()
}

// Uses reports whether g is the current generation of an open session, or about to be.
func (s *Session) Uses(g *Generation) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return (g == s.Current() || g == s.staged) && !s.closed
}

// asking returns generation n if it may be waiting for the client's answer to a question, or nil.
func (s *Session) asking(n int) *Generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.staged != nil && s.staged.N == n {
		return s.staged
	}
	return s.ledger.askingGeneration(n)
}
