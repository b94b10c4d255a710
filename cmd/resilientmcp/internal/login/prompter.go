package login

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

const (
	// userWait is how long a request waits for the user. The login goes on after that.
	userWait = 60 * time.Second

	// consentWait is how long it waits, at least, for the round that may follow a stored login.
	consentWait = time.Second
)

var (
	errStillWaiting = errors.New("the user has not finished the login")
	errFutile       = errors.New("the server refused the last one too")
)

// A prompter makes the logins that requests call for, one at a time among all the
// processes that share them.
type prompter struct {
	store *store
	life  context.Context

	mu      sync.Mutex
	pending *attempt
	setback map[string]setback // by the refusal's key
}

// An attempt is one try at a login, which all requests that meet it wait for.
type attempt struct {
	cause      *refusal
	awaitsUser atomic.Bool

	// These are set when done is closed.
	done chan struct{}
	made bool // by this process
	err  error
}

// A setback is a reason to try no login for a while, which concerns only this process.
type setback struct {
	at  time.Time
	err error
}

func newPrompter(life context.Context, s *store) *prompter {
	return &prompter{store: s, life: life, setback: map[string]setback{}}
}

// logIn waits for a login that follows the one that r refused. The attempt is nil if none was made.
func (p *prompter) logIn(ctx context.Context, o Options, r *refusal) (*attempt, error) {
	a, err := p.join(o, r)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, userWait)
	defer cancel()
	ctx, cancel = patience.Bound(ctx)
	defer cancel()
	for stored := false; !stored; {
		stored = p.newLogin(r) != nil
		select {
		case <-a.done:
			return a, a.err
		case <-ctx.Done():
			return a, errStillWaiting
		case <-time.After(consentWait):
		}
	}
	return a, nil
}

// join returns the attempt that is under way, which it starts if there is none.
func (p *prompter) join(o Options, r *refusal) (*attempt, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending != nil {
		return p.pending, nil
	}
	if last := p.setback[r.key()]; time.Since(last.at) < quietTime {
		return nil, last.err
	}
	a := &attempt{cause: r, done: make(chan struct{})}
	p.pending = a
	go func() {
		a.err = p.run(a, o)
		if errors.Is(a.err, errNoBrowser) {
			p.noteSetback(r, a.err)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.pending = nil
		close(a.done)
	}()
	return a, nil
}

// run waits for any other process's login, and makes one if that has brought none.
func (p *prompter) run(a *attempt, o Options) error {
	err := p.store.exact.checkWritable()
	if err != nil {
		return err
	}
	turn := newTurn(p.store, o)
	if !turn.tryTake() {
		a.awaitsUser.Store(!o.ClientCredentials)
		err = turn.take(p.life)
		if err != nil {
			return err
		}
	}
	defer turn.release()
	if p.newLogin(a.cause) != nil {
		return nil
	}
	_, err = p.store.find()
	if errors.Is(err, errOtherParams) { // another copy's user was first
		return err
	}
	err = turn.declined()
	if err != nil {
		return err
	}

	show := o.ShowPage
	o.ShowPage = func(page Page) error {
		a.awaitsUser.Store(true)
		o.Logger.Warn("the server asks for a login, so its page is opened in a browser")
		return show(page)
	}
	f, err := newFlow(p.life, o, p.store)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(p.life)
	defer cancel()
	go func() {
		p.awaitOtherLogin(ctx, a.cause, f.id)
		cancel()
	}()
	err = f.run(ctx, a.cause.challenge)
	if err != nil && p.newLogin(a.cause) != nil {
		return nil
	}
	a.made = err == nil
	turn.conclude(err)
	return err
}

// awaitOtherLogin returns when ctx ends, or the user has logged in from a terminal instead.
func (p *prompter) awaitOtherLogin(ctx context.Context, r *refusal, ownID string) {
	for retry.Sleep(ctx, turnPoll) == nil {
		if login := p.newLogin(r); login != nil && login.ID != ownID {
			return
		}
	}
}

// newLogin returns the login that has been stored since r, or nil.
func (p *prompter) newLogin(r *refusal) *record {
	login, _ := p.store.find()
	if !login.follows(r.login) {
		return nil
	}
	return login
}

// noteRefusedAgain keeps a server that no login satisfies from opening a page for every request.
func (p *prompter) noteRefusedAgain(a *attempt, r *refusal) {
	select {
	case <-a.done:
		if a.made && a.cause.key() == r.key() {
			p.noteSetback(r, errFutile)
		}
	default:
	}
}

func (p *prompter) noteSetback(r *refusal, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setback[r.key()] = setback{time.Now(), err}
}

func (p *prompter) underWay() *attempt {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pending
}

func (p *prompter) awaitsUser() bool {
	a := p.underWay()
	return a != nil && a.awaitsUser.Load()
}

// close returns once the attempt that the end of life has cut short is over, or ctx has ended.
func (p *prompter) close(ctx context.Context) {
	a := p.underWay()
	if a == nil {
		return
	}
	select {
	case <-a.done:
	case <-ctx.Done():
	}
}
