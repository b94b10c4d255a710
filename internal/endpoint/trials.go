package endpoint

import (
	"sync/atomic"
	"time"
)

// trialInterval is how often a write goes although its looks fail.
const trialInterval = time.Minute

// Trials decides when a write goes although its looks fail, for a server may fail those alone.
// The zero value is ready, and safe for concurrent use.
type Trials struct {
	failedWrite atomic.Pointer[failedWrite] // failedWrite is nil unless the last write has failed.
	servedTrial atomic.Pointer[failedWrite] // servedTrial is one that was answered, until a look is too.
}

type failedWrite struct {
	status  int
	at      time.Time
	isTrial bool // It is yet to be seen whether it fails, and status is that of its looks.
}

// NoteFailedWrite notes the status with which a write has failed, which is zero if it got none.
func (t *Trials) NoteFailedWrite(status int) {
	t.failedWrite.Store(&failedWrite{status: status, at: time.Now()})
}

// NoteAnsweredWrite notes that a write has been answered.
func (t *Trials) NoteAnsweredWrite() {
	last := t.failedWrite.Load()
	if last == nil {
		return
	}
	t.failedWrite.Store(nil)
	if last.isTrial {
		t.servedTrial.Store(last)
	}
}

// NoteAnsweredLook notes that a look has been answered.
func (t *Trials) NoteAnsweredLook() { t.servedTrial.Store(nil) }

// FailsLooksAlone reports whether the server has been seen to serve writes while its looks got
// that status, and has served the last write too.
func (t *Trials) FailsLooksAlone(status int) bool {
	trial := t.servedTrial.Load()
	return trial != nil && trial.status == status && t.failedWrite.Load() == nil
}

// Claim reports whether a write may go although its looks have failed with status.
// One may, unless the last write lately failed in the same way.
func (t *Trials) Claim(status int) bool {
	last := t.failedWrite.Load()
	if last != nil && last.status == status && time.Since(last.at) < trialInterval {
		return false
	}
	return t.failedWrite.CompareAndSwap(last, &failedWrite{status: status, at: time.Now(), isTrial: true})
}

// ClaimRarely is Claim where the looks are hard to doubt.
// A write goes only once none has for long.
func (t *Trials) ClaimRarely(status int) bool {
	last := t.failedWrite.Load()
	if last != nil && time.Since(last.at) < trialInterval {
		return false
	}
	return t.failedWrite.CompareAndSwap(last, &failedWrite{status: status, at: time.Now()}) && last != nil
}
