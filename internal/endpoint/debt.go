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
// credentials share. Resends would keep such a limit shut for all. So it grows with each resend
// that gets a 429 while several credentials wait and nobody is answered. Each answer pays off a little.
type debt struct {
	amount int
	grewAt time.Time
}

func (d *debt) owed() int {
	if time.Since(d.grewAt) >= debtMemory {
		return 0
	}
	return d.amount
}

// isTooHigh reports whether a call's first 429 is to get no resend.
func (d *debt) isTooHigh() bool { return d.owed() > debtLimit }

func (d *debt) grow()       { d.amount, d.grewAt = min(d.owed()+debtPerRefusal, maxDebt), time.Now() }
func (d *debt) noteAnswer() { d.amount = max(d.amount-1, 0) }
