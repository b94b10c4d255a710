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

// An Admission decides when the resends to one endpoint may go. First attempts
// never wait. A call that has failed joins the queue for its [Lane].
//
// Once a whole retry window has passed in vain, the lane is given up on, or after
// an outage the whole endpoint. Calls then get one attempt each until one is answered.
type Admission struct {
	troubled atomic.Bool // troubled is false while an answer has nothing to change.

	mu      sync.Mutex // mu guards the queues and their tickets too.
	queues  map[Lane]*queue
	answers int  // answers counts those that came while troubled.
	outage  mark // outage is set while the whole endpoint is given up on.
	sweptAt time.Time
}

// A Lane holds the calls that a rate limit or a fault is likely to treat alike.
type Lane struct {
	Credentials  Digest
	Method, Tool string

	// Own is true of the transport's own requests. A check or a recovery serves many
	// calls, and must not wait behind them.
	Own bool
}

// A mark says that resends have been given up on. It holds until an answer clears
// it, or the failures stop.
type mark struct {
	set         bool
	lastFailure time.Time
}

func (m *mark) holds(now time.Time) bool { return m.set && now.Sub(m.lastFailure) <= outageMemory }

// renew notes one more failure, and reports whether the mark holds.
func (m *mark) renew(now time.Time) bool {
	*m = mark{m.holds(now), now}
	return m.set
}

// Troubled reports whether [Admission.Answered] has any use for an answer.
func (a *Admission) Troubled() bool { return a.troubled.Load() }

// Join gives a call that has failed for the first time its ticket. It returns nil
// if the call gets no resend.
func (a *Admission) Join(lane Lane, r Refusal) *Ticket {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	a.sweep(now)

	q := a.queues[lane]
	givenUp := a.outage.holds(now)
	if !r.Limited { // A rate limit is no sign that the outage goes on.
		a.outage.renew(now)
	}
	if !givenUp && q != nil {
		givenUp = q.noteFailure(now)
	}
	if givenUp {
		return nil
	}
	if q == nil {
		q = &queue{admission: a, lane: lane}
		if a.queues == nil {
			a.queues = map[Lane]*queue{}
		}
		a.queues[lane] = q
	}
	q.takeUnrefused(now)
	if q.allTaken() {
		q.open(now.Add(r.RetryAfter))
	}
	q.members++
	q.limited = q.limited || r.Limited
	a.troubled.Store(true)
	t := &Ticket{queue: q, ownSchedule: r.OwnSchedule, laneAnswers: q.answers, endpointAnswers: a.answers}
	t.beginWait(r, now)
	t.opensAt = q.answeredAt
	if r.RetryAfter > 0 {
		t.opensAt = t.dueAt
	}
	return t
}

// Answered notes that the endpoint has answered a call that holds no ticket.
func (a *Admission) Answered(lane Lane) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.noteAnswer()
	if q := a.queues[lane]; q != nil {
		q.firstAttemptAnswered()
		a.drop(q)
	}
	a.sweep(time.Now())
}

func (a *Admission) noteAnswer() {
	a.answers++
	a.outage.set = false
}

// drop forgets q if it has no more to say.
func (a *Admission) drop(q *queue) {
	if q.members == 0 && !q.givenUp.set {
		delete(a.queues, q.lane)
	}
	a.updateTroubled()
}

// sweep forgets, now and then, the lanes that were given up on long ago.
func (a *Admission) sweep(now time.Time) {
	if now.Sub(a.sweptAt) > outageMemory {
		a.sweptAt = now
		maps.DeleteFunc(a.queues, func(_ Lane, q *queue) bool { return q.members == 0 && !q.givenUp.holds(now) })
	}
	a.updateTroubled()
}

func (a *Admission) updateTroubled() { a.troubled.Store(len(a.queues) > 0 || a.outage.set) }
