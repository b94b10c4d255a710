package resilientmcp

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// 50 reads need some 300 resends to ride out 3 s.
	budgetSize = 500

	// What an answer earns for each second since the last one. Time alone earns
	// nothing, so an endpoint that only fails gets no more than budgetSize.
	budgetPerSecond = 50

	// After this long with no failure, an old outage says nothing about a new one.
	budgetMemory = 30 * time.Second
)

// A budget keeps one endpoint's resends from feeding its outage. The zero budget
// is full.
type budget struct {
	strained atomic.Bool // false while answers have nothing to change

	mu          sync.Mutex
	spent       int
	down        bool // an outage has outlasted a request's resends
	answers     int  // counts those that came while strained
	lastAnswer  time.Time
	lastFailure time.Time
}

// A loan is what one call has taken from a budget.
type loan struct {
	taken   bool
	resends int
	answers int // the budget's count at the first resend
}

// lend reports whether a failed call may be resent.
func (b *budget) lend(l *loan, free bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if !b.strained.Swap(true) {
		b.lastAnswer = now
	}
	if now.Sub(b.lastFailure) > budgetMemory {
		b.spent, b.down = 0, false
	}
	b.lastFailure = now
	if b.down || !free && b.spent >= budgetSize {
		return false
	}
	if !l.taken {
		l.taken, l.answers = true, b.answers
	}
	if !free {
		b.spent++
		l.resends++
	}
	return true
}

// outlasted notes that a call has used up its resends. If the endpoint answered
// others meanwhile, the fault is that call's alone.
func (b *budget) outlasted(l loan) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l.taken && l.answers == b.answers {
		b.down, b.lastFailure = true, time.Now()
	}
}

// answered notes that the endpoint has answered a call, which repays its loan.
func (b *budget) answered(l loan) {
	if !b.strained.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	earned := int(min(now.Sub(b.lastAnswer), budgetMemory).Seconds() * budgetPerSecond)
	b.spent = max(0, b.spent-l.resends-1-earned)
	b.down, b.lastAnswer = false, now
	b.answers++
	b.strained.Store(b.spent > 0)
}

// creditEndpoint notes that the endpoint has answered c.
func (c *call) creditEndpoint() {
	if c.endpoint == nil {
		return
	}
	var l loan
	if c.retry != nil {
		l, c.retry.loan = c.retry.loan, loan{}
	}
	c.endpoint.budget.answered(l)
}
