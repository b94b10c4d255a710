package login

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const (
	turnPoll = 100 * time.Millisecond

	// quietTime is how long a login that came to nothing is not offered again.
	quietTime = 10 * time.Minute
)

// A declinedError ends a login that the user has denied or ignored, or that the
// provider has refused. Another page would only end the same way.
type declinedError struct{ error }

func (e declinedError) Unwrap() error { return e.error }

// A turn is the right to ask the user for one login. One process has it at a time,
// and the system frees it if that process dies.
type turn struct {
	file  file
	lock  *flock.Flock
	flags string // a digest; a login with other flags or another secret may fare better
}

// A decline is how a process tells the others of a declinedError.
type decline struct {
	At     time.Time `json:"at"`
	Flags  string    `json:"flags"`
	Reason string    `json:"reason"`
}

func newTurn(s *store, o Options) *turn {
	return &turn{file: s.exact, lock: flock.New(s.exact.sibling(".page")), flags: digest(o.loginCommand()+o.ClientSecret, 16)}
}

func (t *turn) tryTake() bool {
	_ = t.file.makeDirectory() // if it fails, so does the lock
	taken, _ := t.lock.TryLock()
	return taken
}

// take waits for the turn, as long as another process's login can last.
func (t *turn) take(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*userTimeout+time.Minute)
	defer cancel()
	_, err := t.lock.TryLockContext(ctx, turnPoll)
	if err != nil {
		return fmt.Errorf("taking the turn to log in: %w", err)
	}
	return nil
}

func (t *turn) release() { _ = t.lock.Unlock() }

func (t *turn) declinePath() string { return t.file.sibling(".declined") }

// conclude notes how a login ended. If it cannot, the user merely sees another page.
func (t *turn) conclude(err error) {
	if err == nil {
		t.forgetDecline()
	}
	if errors.As(err, new(declinedError)) {
		data, _ := json.Marshal(decline{time.Now(), t.flags, err.Error()}) // cannot fail
		_ = os.WriteFile(t.declinePath(), data, 0o600)
	}
}

func (t *turn) forgetDecline() { _ = os.Remove(t.declinePath()) }

// declined returns the reason for which this login is not to be offered now, or nil.
func (t *turn) declined() error {
	data, _ := os.ReadFile(t.declinePath())
	var last decline
	err := json.Unmarshal(data, &last)
	if err != nil || last.Flags != t.flags || time.Since(last.At).Abs() >= quietTime {
		return nil
	}
	return errors.New(printable(last.Reason))
}
