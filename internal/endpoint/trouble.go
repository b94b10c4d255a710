package endpoint

import "sync/atomic"

// Trouble says whether an endpoint or a session has shown a sign of trouble that no later
// request has refuted. It counts signs, since a clock may show the same time for a sign and
// for a request. The zero value has none, and is safe for concurrent use.
type Trouble struct {
	signs   atomic.Uint64
	refuted atomic.Uint64 // refuted is the count of signs when the latest answered request was sent.

	givenUpAt atomic.Pointer[uint64] // givenUpAt is refuted as it was when a look last ended in trouble.

	Trials Trials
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
