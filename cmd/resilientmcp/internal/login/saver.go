package login

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/retry"
)

const resavePause = 500 * time.Millisecond

// A saver sees renewed logins into the store. One that cannot be saved stays in memory
// with its file locked, since another process would present the spent refresh token.
type saver struct {
	life   context.Context // ends when the process is about to
	logger *slog.Logger

	busy    chan struct{}         // is full while a lease is in use
	unsaved atomic.Pointer[lease] // changes only while busy is full
}

// A lease is a login whose file this process has locked.
type lease struct {
	login  *record // nil if the file has none
	file   file
	unlock func()
}

func newSaver(life context.Context, logger *slog.Logger) *saver {
	return &saver{life: life, logger: logger, busy: make(chan struct{}, 1)}
}

// inMemory returns the login that could not be saved, or nil.
func (s *saver) inMemory() *record {
	if held := s.unsaved.Load(); held != nil {
		return held.login
	}
	return nil
}

// acquire locks f and reads it, unless a newer login is in memory. The caller must call release.
func (s *saver) acquire(f file) (*lease, error) {
	if !s.enter(s.life) {
		return nil, errors.New("the command is ending")
	}
	if held := s.unsaved.Load(); held != nil {
		return held, nil
	}
	unlock, stored, err := f.lockAndLoad(s.life)
	if err != nil {
		s.leave()
		return nil, err
	}
	return &lease{stored, f, unlock}, nil
}

func (s *saver) release(held *lease) {
	if s.unsaved.Load() == nil {
		held.unlock()
	}
	s.leave()
}

// keep saves renewed, or else holds it in memory until it can be saved.
func (s *saver) keep(held *lease, renewed *record) {
	err := held.file.save(renewed)
	if err == nil {
		s.unsaved.Store(nil)
		return
	}
	if s.unsaved.Swap(&lease{renewed, held.file, held.unlock}) == nil {
		s.logger.Warn("the renewed login is kept in memory until it can be saved", "error", err)
		go s.saveWhenPossible()
	}
}

func (s *saver) saveWhenPossible() {
	for retry.Sleep(s.life, resavePause) == nil && s.enter(s.life) {
		err := s.saveUnsaved()
		s.leave()
		if err == nil {
			return
		}
	}
}

// saveUnsaved saves the login that is only in memory, if there is one. The caller has entered.
func (s *saver) saveUnsaved() error {
	held := s.unsaved.Load()
	if held == nil {
		return nil
	}
	err := cmp.Or(held.file.makeDirectory(), held.file.save(held.login))
	if err != nil {
		return err
	}
	s.unsaved.Store(nil)
	held.unlock()
	return nil
}

// close returns once no token is on its way to the store, or ctx has ended. No lease begins after it.
func (s *saver) close(ctx context.Context) {
	if !s.enter(ctx) {
		return
	}
	err := s.saveUnsaved()
	for err != nil && retry.Sleep(ctx, resavePause) == nil {
		err = s.saveUnsaved()
	}
	if err != nil {
		s.logger.Warn("the renewed login could not be saved, so you may have to log in again", "error", err)
	}
}

// enter waits until s is not busy, and makes it so. It fails if ctx ends first.
func (s *saver) enter(ctx context.Context) bool {
	select {
	case s.busy <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *saver) leave() { <-s.busy }
