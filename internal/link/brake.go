package link

import (
	"cmp"
	"sync/atomic"
	"time"
)

const (
	maxFruitless = 5
	brakeTime    = 30 * time.Second
	brakeReason  = "five new sessions in a row answered no request, so none is opened for 30 s"
)

// A trigger is why a session is recovered.
type trigger uint8

const (
	forRequest trigger = iota
	forListening
)

// A brake keeps recoveries that help no request from filling a server with sessions. It counts
// each trigger apart, so that an idle client's listening stream cannot use up the recoveries
// that its next request needs. The zero value is ready, and safe for concurrent use.
type brake struct {
	// initializeFailed is true if the last initialize may have opened a session with each of its
	// attempts, and never named one. The next then gets only one attempt.
	initializeFailed atomic.Bool
	counts           atomic.Pointer[[2]fruitless] // counts is nil after an answer, and never changed in place.
}

type fruitless struct {
	sessions int
	until    time.Time
}

// noteOpened notes that a recovery may have made the server open a session.
func (b *brake) noteOpened(t trigger, initializeFailed bool) {
	b.initializeFailed.Store(initializeFailed)
	counts := *cmp.Or(b.counts.Load(), new([2]fruitless))
	counts[t].sessions++
	if counts[t].sessions >= maxFruitless {
		counts[t].until = time.Now().Add(brakeTime)
	}
	b.counts.Store(&counts)
}

func (b *brake) isOn(t trigger) bool {
	counts := b.counts.Load()
	return counts != nil && time.Now().Before(counts[t].until)
}

// release notes that the server has answered one of the client's requests.
func (b *brake) release() {
	if b.counts.Load() != nil {
		b.counts.Store(nil)
		b.initializeFailed.Store(false)
	}
}
