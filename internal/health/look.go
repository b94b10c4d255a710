package health

import (
	"context"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// LookTimeout is how long an attempt of a look may go unanswered. The server may be slow, or
// serve one request at a time, so the writes then go.
const LookTimeout = 2 * time.Second

// recheckInterval is how soon a held write notices that another request has ended the sign.
const recheckInterval = 250 * time.Millisecond

// Look holds a write back while a harmless request goes first. It returns nil when the write
// may go, and else the failure of a write that has not been sent.
func (k *Keeper) Look(ctx context.Context) *fault.Failure {
	var halfway, lastChance <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok {
		halfway = time.After(time.Until(deadline) / 2)
	}
	if latest := retry.Latest(ctx, retry.Until(ctx)); !latest.IsZero() {
		lastChance = time.After(time.Until(latest))
	}
	f, answered := k.awaitLook(ctx, halfway, lastChance)
	if answered && InTrouble(k.Endpoint, k.Session) { // That look was sent before the latest sign.
		f, _ = k.awaitLook(ctx, halfway, lastChance)
	}
	return f
}

// awaitLook waits for one look, and reports whether the server has answered that.
func (k *Keeper) awaitLook(ctx context.Context, halfway, lastChance <-chan time.Time) (_ *fault.Failure, answered bool) {
	shared, leave := k.join(forLook, nil, k.runLook)
	defer leave()
	for {
		select {
		case <-shared.done:
			return k.afterLook(shared.failures[0]), shared.answered
		case <-time.After(recheckInterval):
			if shared.trouble.Load() != nil && !InTrouble(k.Endpoint, k.Session) {
				return nil, false
			}
		case <-halfway:
			if shared.trouble.Load() == nil {
				return nil, false
			}
		case <-lastChance:
			if trouble := shared.trouble.Load(); trouble != nil {
				return fault.OfLook(trouble), false
			}
			return nil, false
		case <-ctx.Done():
			return fault.Interrupted(ctx.Err()), false
		}
	}
}

// trouble returns the state of the session, or without one of the endpoint.
func (k *Keeper) trouble() *endpoint.Trouble {
	if k.Session == nil {
		return troubleOf(k.Endpoint, nil)
	}
	return troubleOf(k.Endpoint, k.Session.Current())
}

// afterLook returns what a look that has ended in f means for one write.
func (k *Keeper) afterLook(f *fault.Failure) *fault.Failure {
	if f == nil {
		return nil
	}
	trials := &k.trouble().Trials
	claim := trials.Claim
	if f.IsUnrecovered() { // The session is known to be lost.
		claim = trials.ClaimRarely
	}
	if !f.IsChallenge() && claim(f.Status()) {
		return nil
	}
	return fault.OfLook(f)
}

// runLook is the work of a look. Its one failure is nil if writes may go.
func (k *Keeper) runLook(shared *flight) []*fault.Failure {
	trouble := k.askUntilServed(shared)
	switch {
	case shared.answered:
		k.trouble().Trials.NoteAnsweredLook()
	case trouble != nil && !trouble.IsChallenge():
		k.trouble().GiveUp()
	}
	return []*fault.Failure{trouble}
}

// askUntilServed returns nil once the server is there, and else the last trouble.
func (k *Keeper) askUntilServed(shared *flight) *fault.Failure {
	ctx, began, checker := k.Template.Context(), time.Now(), k.NewChecker()
	var retrier *retry.Retrier
	for {
		sent, trouble := k.lookOnce(ctx, checker, shared.trouble.Store)
		if retrier == nil && trouble != nil {
			lane := endpoint.Lane{Credentials: sent.Credentials(), Method: mcp.ListTools, Own: true}
			retrier = retry.New(&k.Policy.Retry, sent.Request, &sent.Record, &k.Endpoint.Admission, lane, time.Time{})
			retrier.Charge(time.Since(began))
			defer retrier.Leave()
		}
		failsAlone := trouble != nil && !trouble.IsUnrecovered() && k.trouble().Trials.FailsLooksAlone(trouble.Status())
		if trouble == nil || failsAlone {
			shared.answered = sent.failure == nil
			if retrier != nil && shared.answered {
				retrier.Answered()
			}
			return nil
		}
		// A look lasts a window even with no write left, so that writes with short
		// deadlines spend one together.
		abandoned := shared.waiters.Load() == 0 && time.Since(began) > k.Policy.Retry.Window
		if k.trouble().IsGivenUp() || abandoned {
			return trouble
		}
		err := retrier.Wait(ctx, trouble)
		switch {
		case err != nil:
			return trouble
		case !InTrouble(k.Endpoint, k.Session): // Another request has been answered.
			return nil
		}
	}
}

// lookOnce sends one pair of looks, since a live server may fail either method. It returns the
// last that it sent, and the trouble that this has met, which it also gives to onTrouble.
func (k *Keeper) lookOnce(ctx context.Context, checker *Checker, onTrouble func(*fault.Failure)) (sent *ownCall, trouble *fault.Failure) {
	second := mcp.Ping
	if mcp.IsStateless(k.Template.Header) {
		second = mcp.Discover
	}
	for _, method := range []string{mcp.ListTools, second} {
		var replaced bool
		sent, replaced = checker.askSession(ctx, method, onTrouble)
		f := sent.failure
		switch {
		case f == nil, replaced, f.Cause() == fault.CauseAborted:
			return sent, nil
		case f.Cause() == fault.CauseLost && !k.canRecover(): // The client must see the loss.
			return sent, nil
		case f.IsUnrecovered():
			onTrouble(f)
			return sent, f
		case f.IsTrouble():
			onTrouble(f)
			trouble = f
		case f.Status() == http.StatusInternalServerError:
			trouble = nil
		default:
			return sent, nil
		}
	}
	return sent, trouble
}
