package session

import (
	"context"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
)

// This file holds a Session's transitions into and out of recovery.

// A Recovery is one try at opening the next generation, shared by all who wait for it.
type Recovery struct {
	// Credentials are those of the call that leads it.
	Credentials endpoint.Digest

	// Failure is set before Done is closed. It is nil after a success.
	Failure *fault.Failure
	Done    chan struct{}

	trigger Trigger
	cancel  context.CancelFunc
	staged  *Generation // The Session's lock guards it.
}

// A Trigger is why a session is recovered.
type Trigger uint8

// The triggers. Each has a brake of its own, so that an idle client's listening
// stream cannot use up the recoveries that its next request needs.
const (
	ForRequest Trigger = iota
	ForListening
)

// NewRecovery returns a Recovery whose work cancel ends.
func NewRecovery(trigger Trigger, credentials endpoint.Digest, cancel context.CancelFunc) *Recovery {
	return &Recovery{Credentials: credentials, Done: make(chan struct{}), trigger: trigger, cancel: cancel}
}

// A brake keeps recoveries that help no request from filling a server with sessions.
type brake struct {
	fruitless int
	until     time.Time
}

const (
	maxFruitless = 5
	brakeTime    = 30 * time.Second
)

// BrakeReason says why no recovery may start while the brake is on.
const BrakeReason = "five new sessions in a row answered no request, so none is opened for 30 s"

// A Turn is the part that a call gets in a recovery.
type Turn uint8

// The turns. Only the first two come with a recovery.
const (
	Leads Turn = iota
	Follows
	AlreadyReplaced // The generation has a successor, or the session is closed.
	Braked
)

// Lose notes that the server no longer knows g, and returns the recovery to wait
// for. That is r if the caller leads it.
func (s *Session) Lose(g *Generation, r *Recovery) (*Recovery, Turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed || s.current != g:
		return nil, AlreadyReplaced
	case s.recovery != nil:
		return s.recovery, Follows
	case time.Now().Before(s.brakes[r.trigger].until):
		return nil, Braked
	}
	s.recovery = r
	return r, Leads
}

// NoteOpened notes that the recovery may have made the server open a session.
func (s *Session) NoteOpened() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.braking.Store(true)
	b := &s.brakes[s.recovery.trigger]
	b.fruitless++
	if b.fruitless >= maxFruitless {
		b.until = time.Now().Add(brakeTime)
	}
}

// Stage makes the session that recovery has just opened the one to listen to. A
// server may ask a question as soon as it is initialized, and wait for the answer.
func (s *Session) Stage(id string, cookies Jar) *Generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened++
	s.recovery.staged = NewGeneration(s.opened, id, cookies)
	s.Listening.interrupt()
	return s.recovery.staged
}

// Finish ends the recovery, which has failed unless f is nil. It reports whether
// the staged generation has become the current one.
func (s *Session) Finish(f *fault.Failure) (adopted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.recovery
	s.recovery, r.Failure = nil, f
	// A server that numbers its sessions may have reused the id, and the old session is then
	// gone for sure.
	reusesID := r.staged != nil && r.staged.ID == s.current.ID
	if (f == nil || reusesID) && !s.closed {
		s.current.replaced.Store(true)
		s.loss.note(s.current)
		s.current = r.staged
		s.ledger.forgetHints() // The new server's tools may differ.
		return true
	}
	if r.staged != nil {
		s.Listening.interrupt()
	}
	return false
}

// Listen returns the generation to listen to, or nil if the session is closed. The
// context ends when the listener should ask again.
func (s *Session) Listen() (*Generation, context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, nil
	case s.recovery != nil && s.recovery.staged != nil:
		return s.recovery.staged, s.Listening.watch()
	}
	return s.current, s.Listening.watch()
}

// Uses reports whether g is the current generation of an open session, or about to be.
func (s *Session) Uses(g *Generation) bool {
	current, staged, _ := s.state()
	return (g == current || g == staged) && !s.IsClosed()
}

// state returns the current generation, and the recovery that is replacing it, if any.
func (s *Session) state() (current, staged *Generation, r *Recovery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recovery != nil {
		staged = s.recovery.staged
	}
	return s.current, staged, s.recovery
}

// Settle returns the current generation, once any recovery is over. An error is the context's.
func (s *Session) Settle(ctx context.Context) (*Generation, error) {
	if _, _, r := s.state(); r != nil {
		select {
		case <-r.Done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return s.Current(), nil
}
