package endpoint

import (
	"sync"
	"sync/atomic"
	"time"
)

// An endpoint is down once it has met only trouble for so long, from so many requests.
const (
	downAfter    = 2 * time.Second
	downRequests = 3
)

// An Outage says when to tell an operator that the endpoint is down, and up again. Nothing else
// depends on it. The zero value is up, and safe for concurrent use.
type Outage struct {
	requests atomic.Int64 // requests counts those that have met trouble in a row. Writers hold mu.

	mu    sync.Mutex
	since time.Time
	down  bool
}

// NoteTrouble reports whether the endpoint has just gone down.
func (o *Outage) NoteTrouble() (wentDown bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	requests := o.requests.Add(1)
	if requests == 1 {
		o.since = time.Now()
	}
	wentDown = !o.down && requests >= downRequests && time.Since(o.since) >= downAfter
	o.down = o.down || wentDown
	return wentDown
}

// NoteResponse notes that a request which was sent then has met no trouble. It reports whether
// the endpoint has just come up, which takes an answer.
func (o *Outage) NoteResponse(sent time.Time, isAnswer bool) (cameUp bool) {
	if o.requests.Load() == 0 {
		return false
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if sent.Before(o.since) || o.down && !isAnswer {
		return false
	}
	cameUp, o.down = o.down, false
	o.requests.Store(0)
	return cameUp
}
