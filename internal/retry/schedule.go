package retry

import (
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp/internal/fault"
)

// maxHandshakeWait caps a handshake's backoff, because mcp-go leaves its probe after 5 s.
const maxHandshakeWait = 1900 * time.Millisecond

// defaultBackOff waits 1.5 s at most, so that an attempt follows a 3 s outage
// before mcp-go gives up on its probe.
func defaultBackOff() backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(150*time.Millisecond),
		backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(0.25),
		backoff.WithMaxInterval(1200*time.Millisecond),
		backoff.WithMaxElapsedTime(0),
	)
}

// A Schedule spaces the tries that follow a failure, and ends them with the retry
// window.
type Schedule struct {
	policy       *Policy
	forHandshake bool

	waits     backoff.BackOff // waits is nil until the first failure.
	isUsers   bool            // The waits are the user's, and have their own end.
	stopped   bool            // The waits have come to their end.
	windowEnd time.Time
	due       time.Time     // due is when the last backoff ends. The next starts no sooner.
	spent     time.Duration // spent says how much of the window went into failed recoveries before it opened.
}

// NewSchedule returns a schedule whose window has yet to open.
func NewSchedule(policy *Policy) *Schedule { return &Schedule{policy: policy} }

// A Pause is the wait before one try.
type Pause struct {
	Backoff time.Duration // Backoff is the schedule's.
	Wait    time.Duration // Wait is that, or longer if the server has asked.
	TooMany bool          // The schedule has ended, so there is to be no try.
	Stopped bool          // That is because the BackOff has said so.
}

// Next returns the pause after f, which lasts no less than atLeast.
func (s *Schedule) Next(f *fault.Failure, atLeast time.Duration) Pause {
	var p Pause
	now := time.Now()
	if s.waits == nil {
		s.start(now.Add(f.RetryAfter - s.spent))
	}
	next := s.waits.NextBackOff()
	s.stopped = s.stopped || next == backoff.Stop
	p.Stopped = s.stopped && !s.due.After(now)
	p.TooMany = p.Stopped || !s.isUsers && now.Add(next).After(s.windowEnd)
	p.Backoff = max(next, 0)
	if s.forHandshake {
		p.Backoff = min(p.Backoff, maxHandshakeWait)
	}
	p.Wait = p.Backoff + max(s.due.Sub(now), 0)
	s.due = now.Add(p.Wait)
	if atLeast > 0 {
		// Clients that were told the same time should not all return at once.
		p.Wait = max(p.Wait, atLeast+min(p.Backoff/4, 250*time.Millisecond))
	}
	return p
}

func (s *Schedule) start(opens time.Time) {
	if s.policy.NewBackOff != nil {
		s.waits = s.policy.NewBackOff()
	}
	s.isUsers = s.waits != nil
	if !s.isUsers {
		s.waits = defaultBackOff()
	}
	s.waits.Reset()
	s.windowEnd = opens.Add(s.policy.Window)
}

// HasOwnEnd reports whether the waits are the user's, which the window does not end.
func (s *Schedule) HasOwnEnd() bool { return s.isUsers }

// outlasts reports whether trouble that has gone on for d would have ended the schedule.
func (s *Schedule) outlasts(d time.Duration) bool { return !s.isUsers && d > s.policy.Window }

// Charge counts d against a window that has yet to open.
func (s *Schedule) Charge(d time.Duration) { s.spent += d }
