package endpoint

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"
)

// A Run counts the attempts that have met trouble, less those that an answer to a later request
// has ended. So a draining server's last answers do not shorten it. It goes by counts, since a
// clock may show the same time for a failure and for a request. The zero value is empty, and
// safe for concurrent use.
type Run struct {
	met, ended atomic.Int64
	answered   atomic.Int64 // answered is the highest mark of a request that has been answered.
}

// A Mark is how much trouble a run had met at some moment.
type Mark int64

// Mark returns the mark for a request that is about to be sent.
func (r *Run) Mark() Mark { return Mark(r.met.Load()) }

// Length returns how many count.
func (r *Run) Length() int64 { return r.met.Load() - r.ended.Load() }

// Add counts one more, and returns the mark that ends it.
func (r *Run) Add() Mark { return Mark(r.met.Add(1)) }

// LiftTo makes the run no shorter than length.
func (r *Run) LiftTo(length int64) { raise(&r.met, r.ended.Load()+length) }

// End ends all up to the mark of a request that has been answered.
func (r *Run) End(sent Mark) {
	raise(&r.answered, int64(sent))
	raise(&r.ended, int64(sent))
}

// TakeBack undoes the Add that returned added, unless an answer has ended that.
func (r *Run) TakeBack(added Mark) {
	for old := r.ended.Load(); r.answered.Load() < int64(added) && !r.ended.CompareAndSwap(old, min(old+1, r.met.Load())); {
		old = r.ended.Load()
	}
}

// raise makes v no less than floor.
func raise(v *atomic.Int64, floor int64) {
	for old := v.Load(); old < floor && !v.CompareAndSwap(old, floor); {
		old = v.Load()
	}
}

const (
	answersToHalve = 200
	maxDoublings   = 30
)

// A Threshold is the length of a run at which writes are held. It starts at 1, so a clean server
// is protected from its first failure. Each needless hold doubles it, so a server that fails a
// share of its requests is left alone until it fails many in a row. It halves again after
// every 200 answers. The zero value is ready, and safe for concurrent use.
type Threshold struct {
	doublings atomic.Int32 // Writers hold mu.

	mu      sync.Mutex
	answers int // answers counts those since it last changed.
}

// Value returns the threshold.
func (t *Threshold) Value() int64 { return 1 << t.doublings.Load() }

// Double makes the threshold twice what it was when a write was needlessly held. Many writes
// that were held together so double it once.
func (t *Threshold) Double(was int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.Value() < 2*was && t.doublings.Load() < maxDoublings {
		t.doublings.Add(1)
		t.answers = 0
	}
}

func (t *Threshold) noteAnswer() {
	if t.doublings.Load() == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answers++
	if t.answers >= answersToHalve && t.doublings.Load() > 0 {
		t.doublings.Add(-1)
		t.answers = 0
	}
}

// A Window is the time for which writes wait for a server that is in trouble. The zero value is
// closed, and safe for concurrent use.
type Window struct{ open atomic.Pointer[span] }

type span struct{ start, end time.Time }

// Open opens the window for d, unless it is open. It returns its end.
func (w *Window) Open(d time.Duration) time.Time {
	mine := &span{time.Now(), time.Now().Add(d)}
	w.open.CompareAndSwap(nil, mine)
	return cmp.Or(w.open.Load(), mine).end
}

// Age returns for how long the window has been open.
func (w *Window) Age() time.Duration {
	if open := w.open.Load(); open != nil {
		return time.Since(open.start)
	}
	return 0
}

// EndNow has the window over, however long it was to last.
func (w *Window) EndNow() { w.open.Store(&span{time.Now(), time.Now()}) }

// IsOver reports whether the window has ended without an answer.
func (w *Window) IsOver() bool {
	open := w.open.Load()
	return open != nil && !time.Now().Before(open.end)
}

// Close notes the answer to a request, which counts unless that was sent before the window opened.
func (w *Window) Close(sent time.Time) {
	if open := w.open.Load(); open != nil && !sent.Before(open.start) {
		w.open.CompareAndSwap(open, nil)
	}
}
