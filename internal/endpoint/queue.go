package endpoint

import "time"

const (
	// resendsPerAnswer is above one, so that a backlog drains while the server answers most
	// of what it gets.
	resendsPerAnswer = 2

	// A resend that has gone unrefused for this long counts as answered, so that slow
	// tools do not wait for each other.
	takenAfter = 500 * time.Millisecond

	// With no resend under way, one goes after the backoff of the last that was refused, or
	// after this.
	maxPause = 900 * time.Millisecond
)

// A queue holds the resends of one lane whose own waits are over. Each answer lets two go.
// With none under way, one goes as a scout, after a pause.
//
// Its methods need the Admission's lock.
type queue struct {
	admission *Admission
	lane      Lane
	members   int       // members counts the tickets that have not left.
	waiting   []*Ticket // The waiting tickets are ready to go, in order.
	underWay  int       // underWay counts the resends that are neither taken nor refused.

	// excess counts the resends that answers have let go in vain. Each takes the place of one
	// that would follow, for a rate limit refuses all that goes past it.
	excess int

	nextScout time.Time
	timer     *time.Timer

	answers      int
	moves        int       // moves counts the resends that were taken.
	failingSince time.Time // failingSince is the first failure since the lane last worked, or zero.
}

func (q *queue) noteFailure(r Refusal) {
	if q.failingSince.IsZero() {
		q.failingSince = time.Now().Add(r.RetryAfter)
	}
}

// delay returns how long the first in line has waited while others were taken. A queue that
// does not move at all has no backlog to speak of, for its calls' schedules end them.
func (q *queue) delay() time.Duration {
	if len(q.waiting) == 0 || q.waiting[0].movesWhenQueued == q.moves {
		return 0
	}
	return time.Since(q.waiting[0].queuedAt)
}

// release lets go the resends that one answer has earned.
func (q *queue) release() {
	for range resendsPerAnswer {
		if q.excess > 0 {
			q.excess--
		} else if len(q.waiting) > 0 {
			q.admit(false)
		}
	}
}

// scout lets a resend go if none is under way, or arranges for that.
func (q *queue) scout() {
	if q.timer != nil {
		q.timer.Stop()
	}
	if q.underWay > 0 || len(q.waiting) == 0 {
		return
	}
	if wait := time.Until(q.nextScout); wait > 0 {
		q.timer = q.after(wait, q.scout)
		return
	}
	q.admit(true)
}

// admit lets the first that waits go.
func (q *queue) admit(asScout bool) {
	t := q.waiting[0]
	q.waiting = q.waiting[1:]
	q.underWay++
	t.isScout = asScout
	var timer *time.Timer
	timer = q.after(takenAfter, func() {
		if t.out == timer {
			t.taken()
		}
	})
	t.out = timer
	t.wake(Admitted)
}

func (q *queue) after(d time.Duration, locked func()) *time.Timer {
	return time.AfterFunc(d, func() {
		q.admission.mu.Lock()
		defer q.admission.mu.Unlock()
		locked()
	})
}
