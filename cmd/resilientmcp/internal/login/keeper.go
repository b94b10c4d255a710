package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/resilientmcp/resilientmcp/internal/retry"
)

const (
	// refusalMemory is how long a refused login is not presented again.
	refusalMemory = 30 * time.Second

	// failurePause lies between a failure and the next try. For a renewal ahead of
	// time it doubles with each failure.
	failurePause = time.Second
)

// errDead says that only a new login can bring a token.
var errDead = errors.New("the login has ended")

// ErrNotRenewed says that the login's token could not be renewed, for a reason that may pass.
var ErrNotRenewed = errors.New("the login could not be renewed just now")

// A keeper holds this process's view of one stored login, and renews it.
type keeper struct {
	options Options
	store   *store
	saver   *saver
	life    context.Context // ends when the process is about to

	renewals singleflight.Group // by the access token that is being replaced

	mu      sync.Mutex
	failure failure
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
	return &keeper{options: o, store: s, life: life, saver: newSaver(life, o.Logger)}
}

// current returns the login, or nil if there is none.
func (k *keeper) current() (*record, error) {
	if login := k.saver.inMemory(); login != nil {
		return login, nil
	}
	return k.store.find()
}

// credential returns the credential with which a request starts, or nil if there is no login.
func (k *keeper) credential(ctx context.Context) (*credential, error) {
	login, err := k.current()
	if login == nil {
		return nil, err
	}
	if login.ended() {
		next, err := k.renewCredential(ctx, login)
		// A dead login is sent too: the server's refusal says how to log in again.
		if !errors.Is(err, errDead) {
			return next, err
		}
	} else if login.due() {
		k.renewAhead(login)
	}
	return k.credentialOf(renewal{login: login}), nil
}

func (k *keeper) renewCredential(ctx context.Context, stale *record) (*credential, error) {
	next, err := k.renew(ctx, stale)
	if err != nil {
		return nil, err
	}
	return k.credentialOf(next), nil
}

func (k *keeper) credentialOf(r renewal) *credential {
	c := &credential{header: http.Header{"Authorization": {"Bearer " + r.login.AccessToken}}, login: r.login}
	if !r.fresh {
		c.renew = func(ctx context.Context) (*credential, error) { return k.renewCredential(ctx, r.login) }
	}
	return c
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
		return renewal{}, fmt.Errorf("%w: that was still under way when the request ended (%w)", ErrNotRenewed, context.Cause(ctx))
	}
}

func (k *keeper) start(stale *record) <-chan singleflight.Result {
	return k.renewals.DoChan(stale.AccessToken, func() (any, error) {
		if last := k.lastFailure(stale); !last.dead {
			_ = retry.Sleep(k.life, time.Until(last.at.Add(failurePause)))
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
	held, err := k.saver.acquire(k.store.file(stale.fileName()))
	if err != nil {
		return renewal{}, err
	}
	defer k.saver.release(held)

	stored := held.login
	switch {
	case !k.store.accepts(stored), !k.store.hasParamsOf(stored):
		return k.successor()
	case !stored.sameToken(stale) && !stored.due():
		return renewal{login: stored}, nil
	case k.isDead(stored):
		return renewal{}, errDead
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
	k.saver.keep(held, renewed)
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
