package session

import (
	"sync/atomic"
	"time"
)

// maxQuiet is how long a session may go unheard before a server may have reaped it.
const maxQuiet = 30 * time.Second

// A Contact knows when the server was last known to have a session. It goes by the wall clock,
// since the monotonic one may stand still while the machine sleeps. It is safe for concurrent use.
type Contact struct {
	heardAt atomic.Int64 // heardAt is in Unix nanoseconds.
	streams atomic.Int32
}

// Note notes that the server has just shown that it has the session.
func (c *Contact) Note() {
	if c.streams.Load() == 0 { // Else the end of the stream will be later.
		c.heardAt.Store(time.Now().UnixNano())
	}
}

// NoteStream notes an open listening stream, until closed is called.
func (c *Contact) NoteStream() (closed func()) {
	c.streams.Add(1)
	return func() {
		c.heardAt.Store(time.Now().UnixNano())
		c.streams.Add(-1)
	}
}

// IsStale reports whether there has been neither an answer nor an open stream for long.
func (c *Contact) IsStale() bool {
	return c.streams.Load() == 0 && time.Since(time.Unix(0, c.heardAt.Load())) >= maxQuiet
}
