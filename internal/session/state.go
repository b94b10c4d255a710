package session

import (
	"time"
)

// This file keeps a tool from running in a session that has lost what earlier tools put
// there, until a caller has been told.

// A StatePolicy says when the loss of a session is a loss of state.
type StatePolicy uint8

// The policies.
const (
	StatefulIfToolRan StatePolicy = iota // A session has state once a tool call may have run in it.
	NeverStateful
	AlwaysStateful
)

// gatherTime is how long the news of a loss is held back, so that calls which were
// issued together fail together.
const gatherTime = 250 * time.Millisecond

// A stateLoss is what callers have heard of a session's losses. The Session's lock guards it.
type stateLoss struct {
	count  int         // count counts the losses.
	latest *Generation // latest is the one that held what was last lost.
	told   int         // told counts the losses of which a caller has heard.
	toldAt Moment

	due    time.Time // due is when the failures that are being held back are delivered.
	lapsed bool      // An earlier such time has passed with none delivered.
}

// isUntold reports whether no caller has heard of a loss of what tools may have set up.
func (l *stateLoss) isUntold() bool { return l.count > l.told && l.latest.toolRuns.Load() > 0 }

// note notes that whatever tools have set up in g is lost. News that is yet to be told covers that.
func (l *stateLoss) note(g *Generation) {
	if !l.isUntold() {
		l.count, l.latest = l.count+1, g
	}
}

// AdmitToolCall sends the next attempt to the current generation, as one that may leave state
// there. It reports false if the request must fail instead, because its caller knows nothing
// of a loss.
func (b *Binding) AdmitToolCall(policy StatePolicy) bool {
	b.endToolCall()
	s := b.Session
	s.mu.Lock()
	defer s.mu.Unlock()
	b.Generation = s.Current()
	if b.missedLoss(policy) {
		return false
	}
	b.admitted = s.Current()
	b.admitted.toolRuns.Add(1)
	b.admitted.toolCalls.Add(1)
	return true
}

// RetractToolCall notes that the attempt which was last admitted has left no state.
func (b *Binding) RetractToolCall() {
	if b.admitted != nil {
		b.admitted.toolRuns.Add(-1)
	}
	b.endToolCall()
}

// AwaitsToolResult reports whether the attempt which was last admitted may have run.
func (b *Binding) AwaitsToolResult() bool { return b.admitted != nil }

// NoteDoubt notes that the caller will not learn whether that attempt has run.
func (b *Binding) NoteDoubt() { b.admitted.hadDoubt.Store(true) }

// LostInDoubt reports whether a write has ended in doubt in the session that was last lost.
func (s *Session) LostInDoubt() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loss.latest.hadDoubt.Load()
}

func (b *Binding) endToolCall() {
	if b.admitted != nil {
		b.admitted.toolCalls.Done()
		b.admitted = nil
	}
}

// MissedLoss reports whether state has been lost of which no caller had been told
// when the request began.
func (b *Binding) MissedLoss(policy StatePolicy) bool {
	b.Session.mu.Lock()
	defer b.Session.mu.Unlock()
	return b.missedLoss(policy)
}

func (b *Binding) missedLoss(policy StatePolicy) bool {
	loss := &b.Session.loss
	switch {
	case policy == NeverStateful, loss.count == 0:
		return false
	case loss.isUntold(), policy == AlwaysStateful && loss.count > loss.told:
		return true
	}
	if began, ok := b.req.HTTP.Context().Value(beganKey{}).(Moment); ok {
		return loss.toldAt > began
	}
	return loss.toldAt > b.Began
}

// An Announcement is a failure that tells of the loss of state, while it is held back.
type Announcement struct {
	Due time.Time

	// Urgent is true if an earlier one has found its caller gone. This one should then not
	// outlast its caller's deadline, or callers with short ones would never hear.
	Urgent bool

	session *Session
	upTo    int
}

// AnnounceLoss returns the announcement for one call.
func (s *Session) AnnounceLoss() Announcement {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := Announcement{session: s, upTo: s.loss.count}
	if a.upTo > s.loss.told && time.Now().After(s.loss.due) {
		s.loss.lapsed, s.loss.due = !s.loss.due.IsZero(), time.Now().Add(gatherTime)
	}
	a.Due, a.Urgent = s.loss.due, s.loss.lapsed
	return a
}

// Delivered notes that the caller was still there to be told, so that later tool calls go.
func (a Announcement) Delivered() {
	s := a.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if loss := &s.loss; a.upTo > loss.told {
		loss.told, loss.toldAt = a.upTo, nextMoment()
		loss.due, loss.lapsed = time.Time{}, false
	}
}

// NoteAnswered notes that the request has been answered. If that was by a session which has since
// been replaced, its caller counts on state that is lost, whoever has been told before.
func (b *Binding) NoteAnswered() {
	if b.admitted == nil || b.admitted == b.Session.Current() {
		return
	}
	b.Session.mu.Lock()
	defer b.Session.mu.Unlock()
	b.Session.loss.note(b.admitted)
}
