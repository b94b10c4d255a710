package bridge

import "time"

const (
	burstSize = 32
	burstTime = 50 * time.Millisecond
)

// A pace lets the first replies to a flood of requests show whether the host reads,
// before the whole flood has been sent. After burstSize requests, the next waits until
// one of them is answered, but for burstTime at most: slow calls stop nothing.
// It belongs to the goroutine that reads the input.
type pace struct {
	burst chan struct{} // has a token for each of the burst's requests that is unanswered
}

// admit returns when the next request may go. answered is for when it has its answer.
func (p *pace) admit() (answered func()) {
	if p.burst == nil {
		p.burst = make(chan struct{}, burstSize)
	}
	select {
	case p.burst <- struct{}{}:
	default:
		select {
		case p.burst <- struct{}{}:
		case <-time.After(burstTime):
			p.burst = nil
			return p.admit()
		}
	}
	burst := p.burst
	return func() { <-burst }
}
