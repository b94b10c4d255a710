package endpoint

import "time"

// A debt is counted in answers.
const (
	debtPerRefusal = 10
	debtLimit      = 10 * debtPerRefusal
	maxDebt        = 20 * debtPerRefusal
	debtMemory     = 30 * time.Second
)

// A debt finds a rate limit that counts the requests which it refuses, and that several
// credentials or tools share. Resends would keep such a limit shut for all. So it grows with each resend
// that gets a 429 while several of them wait and nobody is answered. Each answer pays off a little.
type debt struct {
	amount    int
	refusedAt time.Time
}

func (d *debt) owed() int {
	if time.Since(d.refusedAt) >= debtMemory {
		return 0
	}
	return d.amount
}

// withholdsResend reports whether a call's first 429 gets no resend. The debt then stays, for a
// limit by the minute outlasts its memory, and the next resends would shut that again.
func (d *debt) withholdsResend() bool {
	if d.owed() <= debtLimit {
		return false
	}
	d.refusedAt = time.Now()
	return true
}

func (d *debt) grow()       { d.amount, d.refusedAt = min(d.owed()+debtPerRefusal, maxDebt), time.Now() }
func (d *debt) noteAnswer() { d.amount = max(d.amount-1, 0) }
