package endpoint

import (
	"slices"
	"time"
)

const (
	// A resend that has gone unrefused for this long counts as taken, so that slow
	// tools do not wait for each other.
	takenAfter = 500 * time.Millisecond

	// The pause after refusals doubles between these. Both stay under a lone call's
	// own waits, so that it never feels the queue.
	firstPause = 100 * time.Millisecond
	maxPause   = 900 * time.Millisecond
)

// A queue paces the resends of one lane. After a refusal it pauses, and then lets
// one resend go at a time, and one more with each round that is taken.
//
// Its methods need the Admission's lock.
type queue struct {
	admission *Admission
	lane      Lane
	members   int       // members counts the tickets that have not left.
	waiting   []*Ticket // The waiting tickets are ready to go, in order.
	sent      []*Ticket // The sent ones have gone, and are neither taken nor refused, oldest first.
	running   []*Ticket // The running ones count as taken, and are not yet answered, oldest first.
	timer     *time.Timer

	width int // width is how many resends may be out at a time.
	taken int // taken counts those that were taken at this width.
	round int // round counts refusals. Resends that were sent together count once.

	pause       time.Duration
	pausedUntil time.Time
	limited     bool // The last refusal was a rate limit.

	answers          int
	moves            int // moves counts the resends that were taken.
	movesBeforeRound int
	openedAt         time.Time // openedAt is where the window counts from. Each answered resend opens it anew.
	answeredAt       time.Time
	stalledAt        time.Time

	givenUp        mark
	givenUpAnswers int // givenUpAnswers is the endpoint's count of answers at that time.
}

// open starts a new spell of trouble, whose window counts from the given time.
func (q *queue) open(at time.Time) {
	q.width, q.taken, q.pause, q.limited, q.openedAt = 1, 0, 0, false, at
}

// dispatch lets go the resends that may, and arranges to be called when the next might.
func (q *queue) dispatch() {
	now := time.Now()
	q.takeUnrefused(now)
	for len(q.waiting) > 0 && len(q.sent) < q.width && !now.Before(q.pausedUntil) {
		t := q.waiting[0]
		q.waiting = q.waiting[1:]
		q.sent = append(q.sent, t)
		t.sentAt, t.round = now, q.round
		t.turn <- Admitted
	}

	if q.timer != nil {
		q.timer.Stop()
	}
	if len(q.waiting) == 0 {
		return
	}
	next := q.pausedUntil
	if !now.Before(next) {
		next = q.sent[0].sentAt.Add(takenAfter)
	}
	q.timer = time.AfterFunc(next.Sub(now), func() {
		q.admission.mu.Lock()
		defer q.admission.mu.Unlock()
		q.dispatch()
	})
}

// takeUnrefused counts as taken the resends that have been out for long enough.
func (q *queue) takeUnrefused(now time.Time) {
	for len(q.sent) > 0 && now.Sub(q.sent[0].sentAt) >= takenAfter {
		q.running = append(q.running, q.sent[0])
		q.markTaken(q.sent[0])
	}
}

// allTaken reports whether every member's resend has been taken.
func (q *queue) allTaken() bool { return len(q.running) == q.members }

// movedAt returns when the queue was last seen to move, as t's resend is refused.
func (q *queue) movedAt(t *Ticket) time.Time {
	// A late refusal shows that the resends which count as taken may be refused too.
	if len(q.running) == 0 || slices.Contains(q.running, t) {
		return q.openedAt
	}
	if takenAt := q.running[len(q.running)-1].sentAt.Add(takenAfter); takenAt.After(q.openedAt) {
		return takenAt
	}
	return q.openedAt
}

// markTaken notes that the server has taken t's resend.
func (q *queue) markTaken(t *Ticket) {
	wasSent := remove(&q.sent, t)
	if !wasSent {
		return
	}
	q.moves++
	if t.round != q.round {
		return
	}
	q.taken++
	if q.taken >= q.width {
		q.width, q.taken = q.width+1, 0
	}
}

// refuse notes that the server has refused t's resend.
func (q *queue) refuse(t *Ticket, r Refusal, now time.Time) {
	remove(&q.sent, t)
	remove(&q.running, t)
	if t.round == q.round {
		q.endRound()
	}
	q.width, q.taken, q.limited = 1, 0, r.Limited

	pause := r.Wait
	if !t.ownSchedule {
		pause = max(pause, q.pause)
	}
	if until := now.Add(pause); until.After(q.pausedUntil) {
		q.pausedUntil = until
	}
	q.dismiss(TooLate, q.outlasts)
}

// endRound notes a round's first refusal. If none was taken since the last, it counts
// against those who wait by the user's own schedule, so that this keeps its end.
func (q *queue) endRound() {
	if q.moves == q.movesBeforeRound {
		q.dismiss(PassedOver, func(t *Ticket) bool { return t.ownSchedule })
	}
	q.round, q.movesBeforeRound = q.round+1, q.moves
	q.pause = min(max(2*q.pause, firstPause), maxPause)
}

// outlasts reports whether the pause ends too late for t.
func (q *queue) outlasts(t *Ticket) bool { return !t.latest.IsZero() && t.latest.Before(q.pausedUntil) }

// answered notes that the lane has had an answer.
func (q *queue) answered() {
	q.answers++
	q.answeredAt = time.Now()
	q.givenUp.set = false
}

// firstAttemptAnswered notes that the lane works for calls that have not failed.
// Its failures are then scattered ones, and no reason to hold resends back. A rate
// limit is different, for it serves some calls all the time.
//
// The window goes on: healthy calls must not keep hopeless resends alive.
func (q *queue) firstAttemptAnswered() {
	q.answered()
	if !q.limited {
		q.pause, q.pausedUntil = 0, time.Time{}
		q.dispatch()
	}
}

// stall notes that a whole window has passed with no resend taken.
func (q *queue) stall(now time.Time) {
	q.stalledAt, q.openedAt = now, now
	q.dismiss(Stalled, q.hasStalled)
}

// hasStalled reports whether a stall has ended t's wait. It does not end one that the
// server has asked for, nor the user's own schedule.
func (q *queue) hasStalled(t *Ticket) bool { return !t.ownSchedule && !q.stalledAt.Before(t.dueAt) }

// dismiss gives a verdict to the waiting tickets that match.
func (q *queue) dismiss(v Verdict, match func(*Ticket) bool) {
	q.waiting = slices.DeleteFunc(q.waiting, func(t *Ticket) bool {
		dismissed := match(t)
		if dismissed {
			t.turn <- v
		}
		return dismissed
	})
}

// noteFailure notes one more failure, and reports whether the lane is given up on. Any
// answer from the endpoint is a fresh start, unless the lane is rate limited.
func (q *queue) noteFailure(now time.Time) bool {
	if !q.limited && q.givenUpAnswers != q.admission.answers {
		q.givenUp.set = false
	}
	return q.givenUp.renew(now)
}

func remove(tickets *[]*Ticket, t *Ticket) (found bool) {
	i := slices.Index(*tickets, t)
	if i >= 0 {
		*tickets = slices.Delete(*tickets, i, i+1)
	}
	return i >= 0
}
