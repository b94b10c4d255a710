package login

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// refusalMemory is how long a refused login is not presented again.
const refusalMemory = 30 * time.Second

// errDead says that only a new login can bring a token.
var errDead = errors.New("the login has ended")

// ErrNotRenewed says that the login's token could not be renewed, for a reason that may pass.
var ErrNotRenewed = errors.New("the login could not be renewed just now")

// A keeper holds this process's view of one stored login, and renews it.
type keeper struct {
	store *store
	oauth *http.Client

	renewals singleflight.Group // by the access token that is being replaced

	// unsaved is full from the moment a token is asked for until it is stored.
	unsaved chan struct{}

	mu        sync.Mutex
	cached    *record
	cachedAs  fs.FileInfo // of the file that cached was read from
	refused   *record     // the login that the token endpoint refused last
	refusedAt time.Time
}

func newKeeper(s *store, oauth *http.Client) *keeper {
	return &keeper{store: s, oauth: oauth, unsaved: make(chan struct{}, 1)}
}

// current returns the stored login, or nil if there is none. It reads the file
// only when that has changed.
func (k *keeper) current() (*record, error) {
	info, err := os.Stat(k.store.path) //nolint:gosec // The user chooses the directory, and the name is a hash.
	if err != nil {
		// A home that cannot be entered, as in many containers, holds no login either.
		return nil, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.cached != nil && unchanged(k.cachedAs, info) {
		return k.cached, nil
	}
	k.cached, err = k.store.load()
	k.cachedAs = info
	return k.cached, err
}

func unchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && before.ModTime().Equal(now.ModTime()) && before.Size() == now.Size()
}

// A renewal is the login that takes the place of a stale one.
type renewal struct {
	login *record
	fresh bool // the token was issued for this renewal, and not found in the store
}

// renew returns the login that follows stale, or errDead. Concurrent callers
// share one renewal, which goes on when ctx ends: the old refresh token may be
// spent by then, and the new one must reach the store.
func (k *keeper) renew(ctx context.Context, stale *record) (renewal, error) {
	shared := k.renewals.DoChan(stale.AccessToken, func() (any, error) {
		// Not even ctx's values apply: its trace would take this for the MCP request.
		return k.replace(context.Background(), stale)
	})
	select {
	case result := <-shared:
		return result.Val.(renewal), result.Err
	case <-ctx.Done():
		return renewal{}, fmt.Errorf("%w: that was still under way when the request ended (%w)", ErrNotRenewed, ctx.Err())
	}
}

// replace renews stale under the store's lock, unless another process already has.
func (k *keeper) replace(ctx context.Context, stale *record) (renewal, error) {
	unlock, stored, err := k.store.lockAndLoad(ctx)
	if err != nil {
		return renewal{}, err
	}
	defer unlock()

	switch {
	case stored == nil:
		return renewal{}, errDead
	case !stored.sameToken(stale) && !stored.due():
		return renewal{login: stored}, nil
	case !stored.renewable() || k.wasRefused(stored):
		return renewal{}, errDead
	}

	k.unsaved <- struct{}{}
	defer func() { <-k.unsaved }()
	// A refresh token may work only once, so it is not spent unless the next can be kept.
	err = k.store.save(stored)
	if err != nil {
		return renewal{}, fmt.Errorf("%w, and is kept: %s", ErrNotRenewed, err.Error())
	}
	token, err := fetchToken(ctx, k.oauth, stored)
	if isRefusal(err) {
		k.noteRefusal(stored)
		return renewal{}, errDead
	}
	if err != nil {
		// The cause is not wrapped, or it would pass for the MCP server's failure.
		return renewal{}, fmt.Errorf("%w, and is kept: %s", ErrNotRenewed, describe(err))
	}
	renewed := stored.withToken(token)
	err = k.store.save(renewed)
	if err != nil {
		return renewal{}, err
	}
	return renewal{login: renewed, fresh: true}, nil
}

func (k *keeper) noteRefusal(r *record) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.refused, k.refusedAt = r, time.Now()
}

func (k *keeper) wasRefused(r *record) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.refused != nil && k.refused.sameToken(r) && time.Since(k.refusedAt) < refusalMemory
}

// wait returns once no token is on its way to the store, or ctx has ended.
func (k *keeper) wait(ctx context.Context) {
	select {
	case k.unsaved <- struct{}{}:
		<-k.unsaved
	case <-ctx.Done():
	}
}
