package endpoint

import (
	"context"
	"slices"
	"time"
)

// A Ticket is one call's membership of a queue, from its first failure to its end.
// One goroutine at a time uses it.
type Ticket struct {
	queue  *queue
	signal chan struct{}
	news   News

	queued          bool
	queuedAt        time.Time
	movesWhenQueued int

	out     *time.Timer // out is not nil while the call's resend is under way.
	isScout bool

	// These are the counts of answers when the call joined, and of moves when it last asked.
	laneAnswers, endpointAnswers, moves int

	answersWhenRefused int // answersWhenRefused is the endpoint's count at the call's last refusal.
}

// News ends a ticket's wait.
type News uint8

// The news.
const (
	NoNews       News = iota // The context has ended.
	ScoutRefused             // The server has refused the one resend that went for all. The call keeps its place.
	Admitted
)

func (t *Ticket) wake(news News) {
	t.news = news
	select {
	case t.signal <- struct{}{}:
	default:
	}
}

func (t *Ticket) lock() (unlock func()) {
	t.queue.admission.mu.Lock()
	return t.queue.admission.mu.Unlock
}

// Wait waits for the call's turn.
func (t *Ticket) Wait(ctx context.Context) News {
	unlock := t.lock()
	if q := t.queue; !t.queued {
		t.queued, t.queuedAt, t.movesWhenQueued, t.news = true, time.Now(), q.moves, NoNews
		q.waiting = append(q.waiting, t)
		q.scout()
	}
	for t.news == NoNews && ctx.Err() == nil {
		unlock()
		select {
		case <-t.signal:
		case <-ctx.Done():
		}
		unlock = t.lock()
	}
	defer unlock()
	news := t.news
	t.queued, t.news = news != Admitted, NoNews
	return news
}

// settle takes the call out of the line, or its resend out of those under way, which it reports.
func (t *Ticket) settle() (wasUnderWay bool) {
	q := t.queue
	if t.queued {
		q.waiting = slices.DeleteFunc(q.waiting, func(other *Ticket) bool { return other == t })
	}
	if t.out == nil {
		return false
	}
	t.out.Stop()
	t.out = nil
	q.underWay--
	return true
}

// taken notes that the server has taken the call's resend.
func (t *Ticket) taken() {
	q := t.queue
	if t.settle() {
		q.moves++
		q.release()
	}
	q.scout()
}

// Refused notes that the call's resend has failed. It returns for how long the lane has had
// no answer.
func (t *Ticket) Refused(r Refusal) (failingFor time.Duration) {
	defer t.lock()()
	q, a := t.queue, t.queue.admission
	// One credential's limit may be about to pass, until a lane has spent a whole window on it.
	isShared := len(a.queued) > 1 || len(a.queues) > 1 && len(a.givenUp) > 0
	if r.Limited && isShared && t.answersWhenRefused == a.answers {
		a.debt.grow()
	}
	t.answersWhenRefused = a.answers
	wasUnderWay := t.settle()
	t.queued = false
	q.noteFailure(r)
	q.nextScout = time.Now().Add(min(r.Backoff, maxPause))
	if wasUnderWay && t.isScout {
		for _, other := range q.waiting {
			other.wake(ScoutRefused)
		}
	} else if wasUnderWay {
		q.excess++
	}
	q.scout()
	return time.Since(q.failingSince)
}

// Moved reports whether any resend has been taken since it was last asked.
func (t *Ticket) Moved() bool {
	defer t.lock()()
	last := t.moves
	t.moves = t.queue.moves
	return t.moves != last
}

// Exhausted notes that a whole retry window has passed in vain, and that r was the call's
// last failure.
func (t *Ticket) Exhausted(r Refusal) {
	defer t.lock()()
	t.queue.admission.giveUp(t, r)
}

// Answered notes that the server has answered the call.
func (t *Ticket) Answered() {
	defer t.lock()()
	t.queue.admission.noteAnswer(t.queue.lane)
	t.taken()
}

// Leave ends the membership.
func (t *Ticket) Leave() {
	defer t.lock()()
	q, a := t.queue, t.queue.admission
	t.settle()
	q.members--
	q.scout()
	if q.members == 0 {
		a.remove(q)
	}
}
