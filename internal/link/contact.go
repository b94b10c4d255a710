package link

import (
	"sync/atomic"
	"time"
)

// A contact knows when the server was last known to have a session. It goes by the wall clock,
// since the monotonic one may stand still while the machine sleeps.
type contact struct {
	heardAt atomic.Int64 // heardAt is in Unix nanoseconds.
	streams atomic.Int32
}

// note notes that the server has just shown that it has the session.
func (c *contact) note() {
	if c.streams.Load() == 0 { // Else the end of the stream will be later.
		c.heardAt.Store(time.Now().UnixNano())
	}
}

// noteStream notes an open listening stream, until closed is called.
func (c *contact) noteStream() (closed func()) {
	c.streams.Add(1)
	return func() {
		c.heardAt.Store(time.Now().UnixNano())
		c.streams.Add(-1)
	}
}

// quietUntil returns for how long there had been neither an answer nor an open stream at t.
func (c *contact) quietUntil(t time.Time) time.Duration {
	if c.streams.Load() > 0 {
		return 0
	}
	return time.Duration(t.UnixNano() - c.heardAt.Load())
}
