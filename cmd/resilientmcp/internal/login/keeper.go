package login

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	// refusalMemory is how long a refused login is not presented again.
	refusalMemory = 30 * time.Second

	// failurePause lies between a failure and the next try. For a renewal ahead of
	// time it doubles with each failure.
	failurePause = time.Second

	resavePause = 500 * time.Millisecond
)

// errDead says that only a new login can bring a token.
var errDead = errors.New("the login has ended")

// ErrNotRenewed says that the login's token could not be renewed, for a reason that may pass.
var ErrNotRenewed = errors.New("the login could not be renewed just now")

// A keeper holds this process's view of one stored login, and renews it.
type keeper struct {
	options Options
	store   *store
	life    context.Context // ends when the process is about to

	renewals singleflight.Group // by the access token that is being replaced

	// busy is full while a renewal or a save is under way.
	busy chan struct{}

	mu      sync.Mutex
	unsaved *lease // of a renewed login that could not be saved
	failure failure
}

// A lease is a login whose file this process has locked.
type lease struct {
	login  *record
	file   file
	unlock func()
}

// A failure is what became of the last renewals of one token.
type failure struct {
	login *record // nil if there was none
	at    time.Time
	count int
	dead  bool
}

// A renewal is the login that takes the place of a stale one.
type renewal struct {
	login *record
	fresh bool // the token was issued for this renewal, and not found in the store
}

func newKeeper(life context.Context, o Options, s *store) *keeper {
	return &keeper{options: o, store: s, life: life, busy: make(chan struct{}, 1)}
}

// current returns the login, or nil if there is none.
func (k *keeper) current() (*record, error) {
	if held := k.unsavedLease(); held != nil {
		return held.login, nil
	}
	return k.store.find()
}

// isDead reports whether login is known to be past renewing.
func (k *keeper) isDead(login *record) bool {
	last := k.lastFailure(login)
	return !login.renewable() || last.dead && time.Since(last.at) < refusalMemory
}

// renewAhead starts to renew a login whose token still works, unless that has just failed.
func (k *keeper) renewAhead(login *record) {
	last := k.lastFailure(login)
	if !k.isDead(login) && time.Since(last.at) >= failurePause<<min(last.count, 5) {
		k.start(login)
	}
}

// renew returns the login that follows stale, or errDead. Concurrent callers
// share one renewal, which goes on when ctx ends: the old refresh token may be
// spent by then, and the new one must reach the store.
func (k *keeper) renew(ctx context.Context, stale *record) (renewal, error) {
	select {
	case result := <-k.start(stale):
		return result.Val.(renewal), result.Err
	case <-ctx.Done():
		return renewal{}, fmt.Errorf("%w: that was still under way when the request ended (%w)", ErrNotRenewed, ctx.Err())
	}
}

func (k *keeper) start(stale *record) <-chan singleflight.Result {
	return k.renewals.DoChan(stale.AccessToken, func() (any, error) {
		if last := k.lastFailure(stale); !last.dead {
			_ = sleep(k.life, time.Until(last.at.Add(failurePause)))
		}
		next, err := k.replace(stale)
		if err == nil || errors.Is(err, errDead) {
			return next, err
		}
		// A provider that is gone for good looks like one that is down.
		replaced := providerWasReplaced(k.life, k.options, stale)
		k.noteFailure(stale, replaced)
		if replaced {
			return next, errDead
		}
		// The cause is not wrapped, or it would pass for the MCP server's failure.
		return next, fmt.Errorf("%w, and is kept: %s", ErrNotRenewed, describe(err))
	})
}

// replace renews stale under its file's lock, unless another process already has.
func (k *keeper) replace(stale *record) (renewal, error) {
	if !k.enter(k.life) {
		return renewal{}, errors.New("the command is ending")
	}
	defer k.leave()
	held, err := k.lease(stale)
	if err != nil {
		return renewal{}, err
	}
	defer k.release(held)

	stored := held.login
	switch {
	case !k.store.accepts(stored):
		return k.successor()
	case !stored.sameToken(stale) && !stored.due():
		return renewal{login: stored}, nil
	case k.isDead(stored):
		return renewal{}, errDead
	}
	if held != k.unsavedLease() {
		// A refresh token may work only once, so it is not spent if the next surely cannot be kept.
		err = held.file.save(stored)
		if err != nil {
			return renewal{}, err
		}
	}
	// No request's context applies: its trace would take this for the MCP request.
	renewed, err := renewToken(context.Background(), k.options.unguardedClient(), stored)
	if isRefusal(err) {
		k.noteFailure(stored, true)
		return renewal{}, errDead
	}
	if err != nil {
		return renewal{}, err
	}
	k.keep(held, renewed)
	return renewal{login: renewed, fresh: true}, nil
}

// successor returns the login that serves now that another's file has lost it.
func (k *keeper) successor() (renewal, error) {
	login, err := k.store.find()
	if login == nil && err == nil {
		err = errDead
	}
	return renewal{login: login}, err
}

// enter waits until k is not busy, and makes it so. It fails if ctx ends first.
func (k *keeper) enter(ctx context.Context) bool {
	select {
	case k.busy <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (k *keeper) leave() { <-k.busy }

// lease locks stale's file and reads it again, unless this process has kept it locked.
func (k *keeper) lease(stale *record) (*lease, error) {
	if held := k.unsavedLease(); held != nil {
		return held, nil
	}
	f := k.store.file(stale.fileName())
	unlock, stored, err := f.lockAndLoad(k.life)
	if err != nil {
		return nil, err
	}
	return &lease{stored, f, unlock}, nil
}

// release unlocks held's file, unless that lacks the newest refresh token:
// another process would present the spent one, which may end the login.
func (k *keeper) release(held *lease) {
	if k.unsavedLease() == nil {
		held.unlock()
	}
}

// keep saves renewed, or else holds it in memory until it can be saved.
func (k *keeper) keep(held *lease, renewed *record) {
	wasUnsaved := k.unsavedLease() != nil
	err := held.file.save(renewed)
	if err == nil {
		k.setUnsaved(nil)
		return
	}
	k.setUnsaved(&lease{renewed, held.file, held.unlock})
	if !wasUnsaved {
		k.options.Logger.Warn("the renewed login is kept in memory until it can be saved", "error", err)
		go k.saveWhenPossible()
	}
}

func (k *keeper) saveWhenPossible() {
	for sleep(k.life, resavePause) == nil && k.enter(k.life) {
		err := k.saveUnsaved()
		k.leave()
		if err == nil {
			return
		}
	}
}

// saveUnsaved saves the login that is only in memory, if there is one. The caller has entered.
func (k *keeper) saveUnsaved() error {
	held := k.unsavedLease()
	if held == nil {
		return nil
	}
	err := errors.Join(held.file.makeDirectory(), held.file.save(held.login))
	if err != nil {
		return err
	}
	k.setUnsaved(nil)
	held.unlock()
	return nil
}

// close returns once no token is on its way to the store, or ctx has ended. No renewal begins after it.
func (k *keeper) close(ctx context.Context) {
	if !k.enter(ctx) {
		return
	}
	err := k.saveUnsaved()
	for err != nil && sleep(ctx, resavePause) == nil {
		err = k.saveUnsaved()
	}
	if err != nil {
		k.options.Logger.Warn("the renewed login could not be saved, so you may have to log in again", "error", err)
	}
}

func (k *keeper) unsavedLease() *lease {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.unsaved
}

func (k *keeper) setUnsaved(held *lease) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unsaved = held
}

func (k *keeper) noteFailure(login *record, dead bool) {
	count := k.lastFailure(login).count + 1
	k.mu.Lock()
	defer k.mu.Unlock()
	k.failure = failure{login, time.Now(), count, dead}
}

// lastFailure returns zero if no renewal of login's token has failed.
func (k *keeper) lastFailure(login *record) failure {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.failure.login == nil || !k.failure.login.sameToken(login) {
		return failure{}
	}
	return k.failure
}

// sleep returns ctx's error if that ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
