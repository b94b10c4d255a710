package endpoint

import (
	"container/list"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/broadcast"
)

const (
	// lookInterval parts the looks of different links, while nobody is answered.
	lookInterval = 100 * time.Millisecond

	// maxStagger is the most that a held write adds to the wait of those that are held after it.
	maxStagger = 20 * time.Millisecond
)

// Health is what all the links to one endpoint share. The zero value is that of a server which
// has never failed, and is safe for concurrent use.
type Health struct {
	Run              Run
	Threshold        Threshold // Threshold is for Run.
	SessionThreshold Threshold // SessionThreshold is for the run of each session.
	Window           Window    // Window is for the writes that have no session.
	Answers          broadcast.Signal
	Spells           Spells
	Trials           Trials
	Outage           Outage

	mu   sync.Mutex
	turn chan struct{} // turn is full for a lookInterval after a look has taken it.
	held list.List     // held has the time at which each waiting write came, in order.
}

// Bars are the two thresholds at some moment.
type Bars struct{ Endpoint, Session int64 }

// Bars returns the thresholds as they are now.
func (h *Health) Bars() Bars { return Bars{h.Threshold.Value(), h.SessionThreshold.Value()} }

// IsFailing reports whether the endpoint's run has reached its threshold.
func (h *Health) IsFailing() bool { return h.Run.Length() >= h.Threshold.Value() }

// Answered notes the answer to a request that was sent at that mark and time.
func (h *Health) Answered(mark Mark, sent time.Time) {
	h.Run.End(mark)
	h.Window.Close(sent)
	h.Threshold.noteAnswer()
	h.SessionThreshold.noteAnswer()
	h.Spells.noteAnswer()
	h.Answers.Fire()
}

// LookTurn returns a channel on which a send succeeds when a look may go, in the order in which
// they have asked. The sender must then call took.
func (h *Health) LookTurn() (turn chan<- struct{}, took func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.turn == nil {
		h.turn = make(chan struct{}, 1)
	}
	return h.turn, func() { time.AfterFunc(lookInterval, func() { <-h.turn }) }
}

// Hold counts a write as held, until it calls leave. If the server proves to have been away,
// the write waits a further stagger once it is back. The backlog then arrives twice as fast as
// it grew, and not all at once.
func (h *Health) Hold() (stagger time.Duration, leave func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if first := h.held.Front(); first != nil {
		stagger = min(time.Since(first.Value.(time.Time))/2, time.Duration(h.held.Len())*maxStagger)
	}
	place := h.held.PushBack(time.Now())
	return stagger, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.held.Remove(place)
	}
}
