package endpoint

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// outageMemory is how long without a failure it takes for an old outage to say
// nothing about a new one.
const outageMemory = 30 * time.Second

// An Admission decides when clients' resends to one endpoint may go, so that they do not feed an
// outage. First attempts never wait. A call that has failed joins the queue for its [Lane].
//
// Once a whole retry window has passed in vain, the lane is given up on, or after
// an outage the whole endpoint. Calls then get one attempt each until one is answered.
type Admission struct {
	troubled atomic.Bool // troubled is false while an answer has nothing to change.

	mu      sync.Mutex // mu guards the queues and their tickets too.
	queues  map[Lane]*queue
	queued  map[Digest]int // queued counts the queues of each credential.
	debt    debt
	answers int // answers counts those that came while troubled.

	givenUp map[Lane]surrender
	outage  surrender // outage holds while the whole endpoint is given up on.
	sweptAt time.Time
}

// A Lane holds the calls that a rate limit or a fault is likely to treat alike.
type Lane struct {
	Credentials  Digest
	Method, Tool string
}

// A Refusal is a failed attempt, as far as a queue cares.
type Refusal struct {
	Backoff    time.Duration // Backoff is the call's own next wait, without Retry-After.
	RetryAfter time.Duration
	Limited    bool // Limited is true if it is a rate limit, and so about one credential.
	Outage     bool // Outage is true if it says that the whole endpoint is out of reach.
}

// A surrender says that resends have been given up on. It holds until an answer clears
// it, or the failures stop. The zero value does not hold.
type surrender struct {
	lastFailure time.Time
	answers     int  // answers is the Admission's count at that time.
	limited     bool // Only an answer in the same lane clears it.
}

func (a *Admission) holds(s surrender) bool {
	return (s.limited || s.answers == a.answers) && time.Since(s.lastFailure) <= outageMemory
}

// Troubled reports whether [Admission.Answered] has any use for an answer.
func (a *Admission) Troubled() bool { return a.troubled.Load() }

// Join gives a call that has failed for the first time its ticket. It returns nil if the call
// gets no resend: its lane has been given up on or has a backlog of more than maxDelay, or
// resends have only been adding to a rate limit's count.
func (a *Admission) Join(lane Lane, r Refusal, maxDelay time.Duration) *Ticket {
	a.mu.Lock()
	defer a.mu.Unlock()
	q := a.queues[lane]
	switch {
	case a.holds(a.outage):
		if !r.Limited { // A rate limit is no sign that the outage goes on.
			a.outage.lastFailure = time.Now()
		}
		return nil
	case a.holds(a.givenUp[lane]):
		a.givenUp[lane] = surrender{time.Now(), a.answers, r.Limited}
		return nil
	case r.Limited && a.debt.withholdsResend(), q != nil && q.delay() > maxDelay:
		return nil
	}

	if a.queues == nil {
		a.queues, a.queued, a.givenUp = map[Lane]*queue{}, map[Digest]int{}, map[Lane]surrender{}
	}
	if q == nil {
		q = &queue{admission: a, lane: lane}
		a.queues[lane] = q
		a.queued[lane.Credentials]++
	}
	q.members++
	q.noteFailure(r)
	a.troubled.Store(true)
	return &Ticket{
		queue: q, signal: make(chan struct{}, 1),
		laneAnswers: q.answers, moves: q.moves, endpointAnswers: a.answers, answersWhenRefused: a.answers,
	}
}

// Answered notes that the endpoint has answered a call that holds no ticket.
func (a *Admission) Answered(lane Lane) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.noteAnswer(lane)
	if q := a.queues[lane]; q != nil {
		q.release()
	}
}

// noteAnswer makes any answer a fresh start, but for another lane that is rate limited.
func (a *Admission) noteAnswer(lane Lane) {
	a.answers++
	a.debt.noteAnswer()
	delete(a.givenUp, lane)
	if q := a.queues[lane]; q != nil {
		q.answers++
		q.failingSince = time.Time{}
	}
	a.tidy()
}

// giveUp notes that t's call has spent its resends. If others were answered meanwhile,
// the fault is that call's alone, though a rate limit serves some all the time.
func (a *Admission) giveUp(t *Ticket, r Refusal) {
	q := t.queue
	if t.laneAnswers != q.answers && (!r.Limited || t.moves != q.moves) {
		return
	}
	a.givenUp[q.lane] = surrender{time.Now(), a.answers, r.Limited}
	if r.Outage && t.endpointAnswers == a.answers {
		a.outage = surrender{lastFailure: time.Now(), answers: a.answers}
	}
}

// remove drops a queue that has no member left.
func (a *Admission) remove(q *queue) {
	delete(a.queues, q.lane)
	a.queued[q.lane.Credentials]--
	if a.queued[q.lane.Credentials] == 0 {
		delete(a.queued, q.lane.Credentials)
	}
	a.tidy()
}

// tidy drops the surrenders that no longer hold. It does so seldom, for there may be many.
func (a *Admission) tidy() {
	if time.Since(a.sweptAt) > outageMemory {
		a.sweptAt = time.Now()
		maps.DeleteFunc(a.givenUp, func(_ Lane, s surrender) bool { return !a.holds(s) })
	}
	a.troubled.Store(len(a.queues)+len(a.givenUp) > 0 || a.holds(a.outage) || a.debt.owed() > 0)
}
