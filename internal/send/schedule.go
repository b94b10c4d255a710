package send

import (
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// maxHandshakeWait caps a handshake's backoff, because mcp-go leaves its probe after 5 s.
const maxHandshakeWait = 1900 * time.Millisecond

// The default waits are 1.5 s at most, so that an attempt follows a 3 s outage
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

// A schedule spaces the tries that follow a failure, and ends them with the retry
// window.
type schedule struct {
	policy       *Policy
	forHandshake bool

	waits     backoff.BackOff // waits is nil until the first failure.
	isUsers   bool            // The waits are the user's, and have their own end.
	stopped   bool            // The waits have come to their end.
	windowEnd time.Time
	spent     time.Duration // spent says how much of the window went into failed recoveries before it opened.
}

func newSchedule(policy *Policy, kind request.Kind) schedule {
	return schedule{policy: policy, forHandshake: kind == request.Handshake}
}

// A pause is the wait before one try.
type pause struct {
	backoff time.Duration // backoff is the schedule's.
	wait    time.Duration // wait is that, or longer if the server has asked.
	first   bool
	tooMany bool // The schedule has ended, so there is to be no try.
}

// next returns the pause after f, which lasts no less than atLeast.
func (s *schedule) next(f *fault.Failure, atLeast time.Duration) pause {
	p, now := pause{first: s.waits == nil}, time.Now()
	if p.first {
		s.start(now.Add(f.RetryAfter() - s.spent))
	}
	next := s.waits.NextBackOff()
	s.stopped = s.stopped || next == backoff.Stop
	p.tooMany = s.stopped || !s.isUsers && now.Add(next).After(s.windowEnd)
	p.backoff = max(next, 0)
	if s.forHandshake {
		p.backoff = min(p.backoff, maxHandshakeWait)
	}
	p.wait = p.backoff
	if atLeast > 0 {
		// Clients that were told the same time should not all return at once.
		p.wait = max(p.backoff, atLeast+min(p.backoff/4, 250*time.Millisecond))
	}
	return p
}

func (s *schedule) start(opens time.Time) {
	if s.policy.NewBackOff != nil {
		s.waits = s.policy.NewBackOff()
	}
	s.isUsers = s.waits != nil
	if !s.isUsers {
		s.waits = defaultBackOff()
	}
	s.waits.Reset()
	s.windowEnd = opens.Add(s.policy.RetryWindow)
}

// charge counts d against a window that has yet to open.
func (s *schedule) charge(d time.Duration) { s.spent += d }
