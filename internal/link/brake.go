package link

import (
	"cmp"
	"time"
)

// This file keeps recoveries that help no request from filling a server with sessions.

const (
	maxFruitless = 5
	brakeTime    = 30 * time.Second
	brakeReason  = "five new sessions in a row answered no request, so none is opened for 30 s"
)

// A trigger is why a session is recovered. Each has a brake of its own, so that an idle
// client's listening stream cannot use up the recoveries that its next request needs.
type trigger uint8

const (
	forRequest trigger = iota
	forListening
)

// brakes has one for each trigger. It is never changed in place.
type brakes [2]struct {
	fruitless int
	until     time.Time
}

// noteOpened notes that a recovery may have made the server open a session.
func (l *Link) noteOpened(t trigger) {
	all := *cmp.Or(l.brakes.Load(), new(brakes))
	all[t].fruitless++
	if all[t].fruitless >= maxFruitless {
		all[t].until = time.Now().Add(brakeTime)
	}
	l.brakes.Store(&all)
}

func (l *Link) isBraked(t trigger) bool {
	all := l.brakes.Load()
	return all != nil && time.Now().Before(all[t].until)
}

// releaseBrakes notes that the server has answered one of the client's requests.
func (l *Link) releaseBrakes() {
	if l.brakes.Load() != nil {
		l.brakes.Store(nil)
	}
}
