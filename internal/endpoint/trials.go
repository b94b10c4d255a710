package endpoint

import (
	"sync"
	"time"
)

const (
	trialInterval = time.Minute
	trialAfter    = 10 // writes that would fail unsent
)

// Trials decides when a write goes although its looks have failed for a whole window, for a
// server may fail those alone. In a real outage such a write is left in doubt, so they are rare.
// A status of zero stands for a network error. The zero value is ready, and safe for concurrent use.
type Trials struct {
	mu          sync.Mutex
	failedWrite *int // failedWrite is the status of the last write that met trouble since a look was answered.
	excused     *int // excused is the status of looks in spite of which a write was served.
	confirmed   bool // confirmed is true if the last trial has met trouble too.
	unsent      int
	last        time.Time
}

// Claim reports whether a write is to go, although its looks have failed with status. That is the
// tenth, or with eager the first if writes have been failing in another way.
func (t *Trials) Claim(status int, eager bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unsent++
	differs := eager && t.failedWrite != nil && *t.failedWrite != status
	if !differs && t.unsent < trialAfter || time.Since(t.last) < trialInterval {
		return false
	}
	t.unsent, t.last = 0, time.Now()
	return true
}

// NoteTrial notes whether the write that has claimed a trial for that status was served.
func (t *Trials) NoteTrial(status int, served bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.confirmed = !served
	if served {
		t.excused = &status
	}
}

// Confirms reports whether a trial has shown that writes fail with that status too.
func (t *Trials) Confirms(status int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.confirmed && t.failedWrite != nil && *t.failedWrite == status
}

// Excuses reports whether the server is known to serve writes while its looks get that status.
func (t *Trials) Excuses(status int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.excused != nil && *t.excused == status
}

// NoteFailedWrite notes that a write has met trouble.
func (t *Trials) NoteFailedWrite(status int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failedWrite = &status
	if t.excused != nil && *t.excused == status {
		t.excused = nil
	}
}

// NoteAnsweredLook notes that looks work.
func (t *Trials) NoteAnsweredLook() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failedWrite, t.excused, t.confirmed, t.unsent = nil, nil, false, 0
}
