package health

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// LookTimeout is how long an attempt of a look may go unanswered. The server may be slow, or
// serve one request at a time, so the writes then go.
const LookTimeout = 2 * time.Second

// recheckInterval is how soon a held write notices that another request has ended the sign.
const recheckInterval = 250 * time.Millisecond

// maxAsks bounds the attempts at one harmless request that follow each other without a wait.
const maxAsks = 8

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
	q, leave := k.join(ForLook, nil, k.runLook)
	defer leave()
	for {
		select {
		case <-q.done:
			return k.afterLook(q.failures[0]), q.answered
		case <-time.After(recheckInterval):
			if q.trouble.Load() != nil && !InTrouble(k.Endpoint, k.Session) {
				return nil, false
			}
		case <-halfway:
			if q.trouble.Load() == nil {
				return nil, false
			}
		case <-lastChance:
			if trouble := q.trouble.Load(); trouble != nil {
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
func (k *Keeper) runLook(q *inquiry) []*fault.Failure {
	trouble := k.askUntilServed(q)
	switch {
	case q.answered:
		k.trouble().Trials.NoteAnsweredLook()
	case trouble != nil && !trouble.IsChallenge():
		k.trouble().GiveUp()
	}
	return []*fault.Failure{trouble}
}

// askUntilServed returns nil once the server is there, and else the last trouble.
func (k *Keeper) askUntilServed(q *inquiry) *fault.Failure {
	ctx, began, checker := k.Template.Context(), time.Now(), k.NewChecker()
	var retrier *retry.Retrier
	for {
		sent, trouble := checker.lookOnce(ctx, q.trouble.Store)
		if retrier == nil && trouble != nil {
			lane := sent.Lane
			lane.Method = mcp.ListTools
			retrier = retry.New(k.Retry, sent.Request, sent.Record, &k.Endpoint.Admission, lane, time.Time{})
			retrier.Charge(time.Since(began))
			defer retrier.Leave()
		}
		if trouble == nil || !trouble.IsUnrecovered() && k.trouble().Trials.FailsLooksAlone(trouble.Status()) {
			q.answered = sent.Failure == nil
			if retrier != nil && q.answered {
				retrier.Answered()
			}
			return nil
		}
		// It lasts a window even with no write left, so that writes with short deadlines spend one together.
		if k.trouble().IsGivenUp() || q.waiters.Load() == 0 && time.Since(began) > k.Retry.Window {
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
// last that it sent, and the trouble that this has met, which it also gives to met.
func (c *Checker) lookOnce(ctx context.Context, met func(*fault.Failure)) (sent Result, trouble *fault.Failure) {
	second := mcp.Ping
	if mcp.IsStateless(c.keeper.Template.Header) {
		second = mcp.Discover
	}
	for _, method := range []string{mcp.ListTools, second} {
		var replaced bool
		sent, replaced = c.askSession(ctx, method, met)
		f := sent.Failure
		switch {
		case f == nil, replaced, f.Cause() == fault.CauseAborted:
			return sent, nil
		case f.Cause() == fault.CauseLost && !c.keeper.canRecover(): // The client must see the loss.
			return sent, nil
		case f.IsUnrecovered():
			met(f)
			return sent, f
		case f.IsTrouble():
			met(f)
			trouble = f
		case f.Status() == http.StatusInternalServerError:
			trouble = nil
		default:
			return sent, nil
		}
	}
	return sent, trouble
}

// askSession sends a harmless request as a client would, so that a loss is recovered from. It
// reports whether the session has been replaced. Unless nil, met is told of each sign of trouble.
func (c *Checker) askSession(ctx context.Context, method string, met func(*fault.Failure)) (sent Result, replaced bool) {
	k := c.keeper
	for range maxAsks {
		g, err := k.settle(ctx)
		if err != nil {
			return Result{Failure: fault.Interrupted(err)}, false
		}
		sent = k.ask(ctx, ForLook, g, method)
		f := sent.Failure
		if f == nil {
			break
		}
		if f.Suspicion() != fault.NoSuspicion {
			if met != nil {
				met(f)
			}
			sent.Failure = c.Resolve(ctx, Suspect{Failure: f, Generation: g, Request: sent.Request, Record: sent.Record, Resendable: true})
			if g != nil && k.Session.Current() != g {
				return sent, true
			}
		}
		if sent.Failure.Retry() != fault.Immediate {
			break
		}
	}
	return sent, false
}

// settle returns the current generation once any recovery is over, or nil without a session.
func (k *Keeper) settle(ctx context.Context) (*session.Generation, error) {
	if k.Session == nil {
		return nil, nil
	}
	return k.Session.Settle(ctx)
}

// RecoverIfLost asks the session of a listening stream whether it lives, and has it
// recovered if not. It reports whether generation g has answered.
func (k *Keeper) RecoverIfLost(ctx context.Context, g *session.Generation) (lives bool) {
	checker := &Checker{keeper: k, trigger: session.ForListening}
	// Ping is the cheapest question, but some servers answer it without a session.
	for _, method := range slices.Compact([]string{mcp.Ping, k.Session.Handshake.CheckMethod}) {
		sent, _ := checker.askSession(ctx, method, nil)
		if sent.Failure != nil || k.Session.Current() != g {
			return false
		}
	}
	return true
}
