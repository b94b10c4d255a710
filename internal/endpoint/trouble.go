package endpoint

import (
	"sync/atomic"
	"time"
)

// trialInterval is how often a write goes although its looks fail.
const trialInterval = time.Minute

// Trouble says whether an endpoint or a session has shown a sign of trouble that no later
// request has refuted. That is a comparison of two times, which count signs, since a clock may
// show the same for both. The zero value has none, and is safe for concurrent use.
type Trouble struct {
	signs   atomic.Uint64
	refuted atomic.Uint64 // refuted is the count of signs when the latest answered request was sent.

	givenUpAt   atomic.Pointer[uint64]      // givenUpAt is refuted as it was when a look last ended in trouble.
	failedWrite atomic.Pointer[failedWrite] // failedWrite is nil unless the last write has failed.
	servedTrial atomic.Pointer[failedWrite] // servedTrial is one that was answered, until a look is too.
}

type failedWrite struct {
	status  int
	at      time.Time
	isTrial bool // It is yet to be seen whether it fails, and status is that of its looks.
}

// A SignCount is how many signs there had been at some moment.
type SignCount uint64

// Note notes a sign.
func (t *Trouble) Note() { t.signs.Add(1) }

// Count returns the signs so far.
func (t *Trouble) Count() SignCount { return SignCount(t.signs.Load()) }

// Refute ends the signs that there had been when a request was sent, which has now been answered.
func (t *Trouble) Refute(seen SignCount) {
	for old := t.refuted.Load(); old < uint64(seen) && !t.refuted.CompareAndSwap(old, uint64(seen)); {
		old = t.refuted.Load()
	}
}

// Holds reports whether a sign stands.
func (t *Trouble) Holds() bool { return t.signs.Load() > t.refuted.Load() }

// GiveUp notes that a look has met trouble to its end.
func (t *Trouble) GiveUp() {
	refuted := t.refuted.Load()
	t.givenUpAt.Store(&refuted)
}

// IsGivenUp reports whether no request has been answered since [Trouble.GiveUp].
func (t *Trouble) IsGivenUp() bool {
	at := t.givenUpAt.Load()
	return at != nil && *at == t.refuted.Load()
}

// NoteFailedWrite notes the status with which a write has failed, which is zero if it got none.
func (t *Trouble) NoteFailedWrite(status int) {
	t.failedWrite.Store(&failedWrite{status: status, at: time.Now()})
}

// NoteAnsweredWrite notes that a write has been answered.
func (t *Trouble) NoteAnsweredWrite() {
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
func (t *Trouble) NoteAnsweredLook() { t.servedTrial.Store(nil) }

// FailsLooksAlone reports whether the server has been seen to serve writes while its looks got
// that status, and has served the last write too.
func (t *Trouble) FailsLooksAlone(status int) bool {
	trial := t.servedTrial.Load()
	return trial != nil && trial.status == status && t.failedWrite.Load() == nil
}

// ClaimTrial reports whether a write may go although its looks have failed with status, for
// a server may fail those alone. One may, unless the last write lately failed in the same way.
func (t *Trouble) ClaimTrial(status int) bool {
	last := t.failedWrite.Load()
	if last != nil && last.status == status && time.Since(last.at) < trialInterval {
		return false
	}
	return t.failedWrite.CompareAndSwap(last, &failedWrite{status: status, at: time.Now(), isTrial: true})
}

// ClaimRareTrial is ClaimTrial where the looks are hard to doubt. A write goes only once none has for long.
func (t *Trouble) ClaimRareTrial(status int) bool {
	last := t.failedWrite.Load()
	if last != nil && time.Since(last.at) < trialInterval {
		return false
	}
	return t.failedWrite.CompareAndSwap(last, &failedWrite{status: status, at: time.Now()}) && last != nil
}
