// Package broadcast wakes any number of goroutines when something next happens.
package broadcast

import "sync/atomic"

// A Signal costs one load while nobody waits. The zero value is ready, and safe for concurrent use.
type Signal struct{ next atomic.Pointer[chan struct{}] }

// Next returns a channel that the next Fire closes.
func (s *Signal) Next() <-chan struct{} {
	for {
		if next := s.next.Load(); next != nil {
			return *next
		}
		next := make(chan struct{})
		s.next.CompareAndSwap(nil, &next)
	}
}

// Fire wakes all that wait.
func (s *Signal) Fire() {
	if next := s.next.Load(); next != nil && s.next.CompareAndSwap(next, nil) {
		close(*next)
	}
}
