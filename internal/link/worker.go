package link

import (
	"context"
	"slices"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/broadcast"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A worker is a link's one goroutine, which runs only while it has work. It does one job at a
// time, and between jobs it looks for the writes that are held. Its work serves many calls, and
// so outlives any of them. The zero value is ready, and safe for concurrent use.
type worker struct {
	mu      sync.Mutex
	running bool
	jobs    []*job // The first may be under way.
	look    *look  // look is nil unless a write waits, or has just left.

	// wake ends a look's pause, for a job or because its last write has left.
	wake broadcast.Signal
}

// A job is work that calls wait for.
type job struct {
	topic
	run      func() []*fault.Failure
	failures []*fault.Failure // failures is what run has returned, once done is closed.
	done     chan struct{}
}

// A topic says which calls can share a job.
type topic struct {
	kind       jobKind
	generation *session.Generation
}

type jobKind uint8

const (
	checkDoubt jobKind = iota
	checkRefusal
	recoverSession
)

func newJob(kind jobKind, g *session.Generation, run func() []*fault.Failure) *job {
	return &job{topic: topic{kind, g}, run: run, done: make(chan struct{})}
}

// submit returns the job to wait for, which is j unless one on its topic is due or under way.
func (w *worker) submit(j *job) *job {
	w.mu.Lock()
	defer w.mu.Unlock()
	if i := slices.IndexFunc(w.jobs, func(other *job) bool { return other.topic == j.topic }); i >= 0 {
		return w.jobs[i]
	}
	w.add(j)
	return j
}

// add needs the lock.
func (w *worker) add(j *job) {
	w.jobs = append(w.jobs, j)
	w.wake.Fire()
	w.start()
}

// joinLook returns the look for a write to wait for, which it makes with start if there is none.
// The write must call leave when it stops waiting.
func (w *worker) joinLook(start func() *look) (_ *look, leave func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.look == nil || w.look.isOver() {
		w.look = start()
	}
	shared := w.look
	shared.writes++
	w.start()
	return shared, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		shared.writes--
		if shared.writes == 0 {
			w.wake.Fire()
		}
	}
}

// start needs the lock.
func (w *worker) start() {
	if !w.running {
		w.running = true
		go w.work()
	}
}

func (w *worker) work() {
	for {
		wake := w.wake.Next()
		switch j, look := w.next(); {
		case j != nil:
			w.runJobs()
		case look != nil:
			look.advance(wake)
		default:
			return
		}
	}
}

// next returns what there is to do. If that is nothing, the goroutine must end.
func (w *worker) next() (*job, *look) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.look != nil && (w.look.writes == 0 || w.look.isOver()) {
		w.look = nil
	}
	if len(w.jobs) > 0 {
		return w.jobs[0], nil
	}
	w.jobs, w.running = nil, w.look != nil
	return nil, w.look
}

// runJobs does the jobs that are due. Only the worker's goroutine may call it.
func (w *worker) runJobs() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.jobs) > 0 {
		j := w.jobs[0]
		w.mu.Unlock()
		j.failures = j.run()
		w.mu.Lock()
		w.jobs = slices.Delete(w.jobs, 0, 1)
		close(j.done)
	}
}

func (w *worker) isBusy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.running
}

// wait returns the job's failures once it is done. An error is the context's.
func (j *job) wait(ctx context.Context) ([]*fault.Failure, error) {
	select {
	case <-j.done:
		return j.failures, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
