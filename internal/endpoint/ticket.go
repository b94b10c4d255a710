package endpoint

import (
	"context"
	"time"
)

// A Ticket is one call's membership of a queue, from its first failure to its end.
// One goroutine at a time uses it.
type Ticket struct {
	queue       *queue
	ownSchedule bool

	// The call's refusals stall the queue no sooner than a window after opensAt. That is
	// the lane's last answer before the call joined, or the end of its first Retry-After.
	opensAt time.Time

	// These are the counts of answers when the call joined.
	laneAnswers, endpointAnswers int

	// These describe the wait for one resend.
	dueAt  time.Time // dueAt is when the wait began, or when the server's Retry-After ends.
	moves  int       // moves is the queue's count of taken resends when the wait began.
	latest time.Time
	turn   chan Verdict

	// These describe the resend that is out.
	sentAt time.Time
	round  int
}

// A Refusal is a failed attempt, as far as a queue cares.
type Refusal struct {
	Wait       time.Duration // Wait is the call's own, with any Retry-After.
	Backoff    time.Duration // Backoff is that wait without Retry-After.
	RetryAfter time.Duration
	Window     time.Duration

	Limited     bool // Limited is true if it is a rate limit, and so about one credential.
	Outage      bool // Outage is true if it says that the whole endpoint is out of reach.
	OwnSchedule bool // The user has set the waits, so the queue adds no pause of its own.
}

// A Verdict ends a ticket's wait.
type Verdict uint8

// The verdicts.
const (
	Admitted   Verdict = iota
	Stalled            // A whole window has passed with no resend taken.
	PassedOver         // Another resend was refused in place of this one, whose schedule is the user's.
	TooLate            // The resend could not go in time, or the context has ended.
)

// Refused notes that the call's resend has failed, and that it means to try again. It
// reports whether the call is to fail, because that has stalled the queue.
func (t *Ticket) Refused(r Refusal) (stalled bool) {
	q := t.queue
	q.admission.mu.Lock()
	defer q.admission.mu.Unlock()
	now := time.Now()

	q.takeUnrefused(now)
	movedAt := q.movedAt(t)
	if movedAt.Before(t.opensAt) {
		movedAt = t.opensAt
	}
	t.beginWait(r, now)
	q.refuse(t, r, now)
	stalled = !t.ownSchedule && now.Add(r.Backoff).Sub(movedAt) > r.Window
	if stalled {
		q.stall(now)
	}
	// If others were answered meanwhile, the lane works. A rate limit serves some all the time.
	if stalled && (t.laneAnswers == q.answers || r.Limited) {
		t.giveUp(r, now)
	}
	q.dispatch()
	return stalled
}

func (t *Ticket) beginWait(r Refusal, now time.Time) {
	t.dueAt, t.moves = now.Add(r.RetryAfter), t.queue.moves
}

// Exhausted notes that the call has used up its resends. If others were answered
// meanwhile, the fault is that call's alone.
func (t *Ticket) Exhausted(r Refusal) {
	q := t.queue
	q.admission.mu.Lock()
	defer q.admission.mu.Unlock()
	if t.laneAnswers == q.answers {
		t.giveUp(r, time.Now())
	}
}

func (t *Ticket) giveUp(r Refusal, now time.Time) {
	q, a := t.queue, t.queue.admission
	q.givenUp, q.givenUpAnswers, q.limited = mark{true, now}, a.answers, r.Limited
	if r.Outage && t.endpointAnswers == a.answers {
		a.outage = mark{true, now}
	}
}

// Wait waits for the call's turn, unless that cannot come by latest. A zero time
// is no bound. It also reports whether the queue has moved since the refusal.
func (t *Ticket) Wait(ctx context.Context, latest time.Time) (_ Verdict, moved bool) {
	if deadline, ok := ctx.Deadline(); !latest.IsZero() && (!ok || latest.Before(deadline)) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, latest)
		defer cancel()
	}
	t.enqueue(latest)
	verdict := TooLate
	select {
	case verdict = <-t.turn:
	case <-ctx.Done():
	}

	q := t.queue
	q.admission.mu.Lock()
	defer q.admission.mu.Unlock()
	return verdict, t.moves != q.moves
}

func (t *Ticket) enqueue(latest time.Time) {
	q := t.queue
	q.admission.mu.Lock()
	defer q.admission.mu.Unlock()
	t.latest, t.turn = latest, make(chan Verdict, 1)
	switch {
	case q.hasStalled(t):
		t.turn <- Stalled
	case q.outlasts(t):
		t.turn <- TooLate
	default:
		q.waiting = append(q.waiting, t)
		q.dispatch()
	}
}

// Answered notes that the server has answered the call.
func (t *Ticket) Answered() {
	q, a := t.queue, t.queue.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	a.noteAnswer()
	q.answered()
	q.openedAt = time.Now()
	q.markTaken(t)
}

// Leave ends the membership.
func (t *Ticket) Leave() {
	q, a := t.queue, t.queue.admission
	a.mu.Lock()
	defer a.mu.Unlock()
	remove(&q.waiting, t)
	remove(&q.sent, t)
	remove(&q.running, t)
	q.members--
	q.dispatch()
	a.drop(q)
}
