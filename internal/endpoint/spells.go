package endpoint

import (
	"sync/atomic"
	"time"
)

const (
	// minQuiet is the least time for which a server is taken to keep an idle session.
	minQuiet = 30 * time.Second

	// spellMemory is how long the record lasts without an answer. The server may have restarted.
	spellMemory = 10 * time.Minute
)

// Spells knows the longest quiet spell that a session at the endpoint has outlived. It goes by
// the wall clock, since the monotonic one may stand still while the machine sleeps. The zero
// value knows none, and is safe for concurrent use.
type Spells struct {
	outlived atomic.Int64 // outlived is that spell and a quarter more, or zero.
	keptAt   atomic.Int64 // keptAt is the latest answer or spell, in Unix nanoseconds.
}

// IsRisky reports whether the server may have dropped a session that has been quiet for so long.
func (s *Spells) IsRisky(quiet time.Duration) bool {
	return quiet >= minQuiet && (s.isStale() || quiet > time.Duration(s.outlived.Load()))
}

// NoteOutlived notes that a session was still there after such a spell.
func (s *Spells) NoteOutlived(quiet time.Duration) {
	if outlived := quiet + quiet/4; outlived >= minQuiet {
		s.keep()
		raise(&s.outlived, int64(outlived))
	}
}

// Forget drops the record, as the loss of a session requires.
func (s *Spells) Forget() { s.outlived.Store(0) }

func (s *Spells) noteAnswer() {
	if s.outlived.Load() > 0 {
		s.keep()
	}
}

func (s *Spells) keep() {
	if s.isStale() {
		s.Forget()
	}
	s.keptAt.Store(time.Now().UnixNano())
}

func (s *Spells) isStale() bool { return time.Since(time.Unix(0, s.keptAt.Load())) >= spellMemory }
