package login

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// This file decides what a refused request leads to: a login, or the advice to make one.
// That is done above the resilientmcp transport, so its own requests lead to neither,
// and none of its time limits applies to the user.

// A refusal is a 401 or a 403, and what it was given to.
type refusal struct {
	challenge
	login    *record // whose token was sent, or nil
	byHeader bool    // the request had an Authorization that is no login's
}

// key is the same for refusals that one login would mend.
func (r *refusal) key() string { return fmt.Sprint(r.status, r.scopes) }

// A tracker follows one request through its context.
type tracker struct {
	transport  *Transport
	mayAskUser bool
	last       atomic.Pointer[refusal]

	// Only the request's own goroutine uses these.
	attempt *attempt // that it has waited for
	failure error    // of the login that it called for
}

type trackerKey struct{}

// ForRequest returns the context for one request, and for its resend. If mayAskUser
// is set, [Transport.LogInAfter] may have the user log in for it.
func (t *Transport) ForRequest(ctx context.Context, mayAskUser bool) context.Context {
	return context.WithValue(ctx, trackerKey{}, &tracker{transport: t, mayAskUser: mayAskUser})
}

// trackerOf returns nil if ctx is not from [Transport.ForRequest].
func trackerOf(ctx context.Context) *tracker {
	tr, _ := ctx.Value(trackerKey{}).(*tracker)
	return tr
}

func noteRefusal(ctx context.Context, r *refusal) {
	if tr := trackerOf(ctx); tr != nil {
		tr.last.Store(r)
	}
}

// refusalOf returns the refusal behind the status that ctx's request got, if that is about a login.
func refusalOf(ctx context.Context, status int) (*tracker, *refusal) {
	tr := trackerOf(ctx)
	if tr == nil {
		return nil, nil
	}
	r := tr.last.Load()
	if r == nil || r.status != status || status == http.StatusForbidden && !r.wantsScopes {
		return nil, nil
	}
	return tr, r
}

// An Answer is what became of a request.
type Answer struct {
	Request    wire.Payload
	Status     int
	MayHaveRun bool
}

// mayHaveWritten reports whether sending the request again could repeat a side effect.
func (a Answer) mayHaveWritten() bool { return a.MayHaveRun && a.Request.MayWrite() }

// LogInAfter makes the login that a's request calls for, if it calls for one, and waits
// up to 60 s for the user. It reports whether to send the request again, which it does once at most.
// ctx is the request's, from [Transport.ForRequest].
func (t *Transport) LogInAfter(ctx context.Context, a Answer) (resend bool) {
	tr, r := t.refusalBehind(ctx, a)
	if r == nil || t.prompter == nil {
		return false
	}
	if tr.attempt != nil {
		t.prompter.noteRefusedAgain(tr.attempt, r)
		return false
	}
	o := t.optionsAfter(r)
	// With no user to ask, a probe may have its login too.
	mayLogIn := tr.mayAskUser || t.options.ClientCredentials && a.Request.Method() == mcp.Discover
	if !mayLogIn || !t.canLogIn(o, r) || !t.callsForLogin(ctx, r, a) {
		return false
	}
	tr.attempt, tr.failure = t.prompter.logIn(ctx, o, r)
	return tr.failure == nil && !a.mayHaveWritten() && (r.present || !a.Request.MayWrite())
}

// refusalBehind is refusalOf, but also sees through the fallback from a probe that was
// refused. A server of the stateless protocol alone may say 400 to initialize before it
// looks for a token, and would then never get its login.
func (t *Transport) refusalBehind(ctx context.Context, a Answer) (*tracker, *refusal) {
	tr, r := refusalOf(ctx, a.Status)
	switch {
	case a.Request.Method() == mcp.Discover:
		t.refusedProbe.Store(r)
	case a.Request.Method() == mcp.Initialize && a.Status == http.StatusBadRequest:
		return trackerOf(ctx), t.refusedProbe.Swap(nil)
	}
	return tr, r
}

// callsForLogin reports whether a new login may mend r.
func (t *Transport) callsForLogin(ctx context.Context, r *refusal, a Answer) bool {
	switch {
	case r.byHeader:
		return false
	case r.wantsScopes:
		return true
	case r.login == nil:
		return r.bearer || !r.present && t.refusedHandshake(a) && t.offersLoginInMetadata(ctx, r)
	}
	// A write that may have run has not been tried with the renewed token.
	return t.keeper.isDead(r.login) || r.bearer && !a.mayHaveWritten()
}

// refusedHandshake reports whether a is for a handshake, or follows a probe that was refused too.
func (t *Transport) refusedHandshake(a Answer) bool {
	return a.Request.IsHandshake() || t.refusedProbe.Load() != nil
}

// offersLoginInMetadata reports whether a server that sends no challenge has OAuth all the same.
// If the user has given a credential, the refusal is taken to be about that.
func (t *Transport) offersLoginInMetadata(ctx context.Context, r *refusal) bool {
	o := t.options
	if o.HeaderCommand != "" || slices.ContainsFunc(slices.Collect(maps.Keys(o.Header)), mcp.IsCredential) {
		return false
	}
	// The request's own context would have these taken for attempts to send it.
	lookup, cancel := context.WithTimeout(context.Background(), challengeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	declared, _, _ := findResource(lookup, o, r.challenge)
	return declared.present()
}

// optionsAfter returns the options for the login that follows r.
func (t *Transport) optionsAfter(r *refusal) Options {
	o := t.options
	o.ClientCredentials = o.ClientCredentials || r.login != nil && r.login.isMachine()
	return o
}

// canLogIn reports whether this process can make the login with o that follows r.
func (t *Transport) canLogIn(o Options, r *refusal) bool {
	if !o.ClientCredentials {
		return o.ShowPage != nil && !o.remembering(r.login).Device
	}
	// A machine's dead login has been tried with these very credentials.
	return r.wantsScopes || r.login == nil || o.ClientSecret != "" && o.ClientSecret != r.login.ClientSecret
}

// CanAskUser reports whether a request that needs a login would have the user give one.
func (t *Transport) CanAskUser() bool {
	r := &refusal{login: t.storedLogin()}
	o := t.optionsAfter(r)
	authorized := o.Header.Get("Authorization") != "" || t.command.givesAuthorization()
	return t.prompter != nil && !authorized && !o.ClientCredentials && t.canLogIn(o, r)
}

// AwaitsUser reports whether the user is now giving a login, to this process or another.
func (t *Transport) AwaitsUser() bool { return t.prompter != nil && t.prompter.awaitsUser() }

// Options returns those for the next login: t's own, with the settings of the stored one.
func (t *Transport) Options() Options {
	login := t.storedLogin()
	return t.optionsAfter(&refusal{login: login}).remembering(login)
}

func (t *Transport) adviceAfter(r *refusal) string {
	o := t.optionsAfter(r).remembering(r.login)
	if r.wantsScopes && r.login != nil {
		o.Scopes = union(r.login.Scopes, o.Scopes)
	}
	if r.wantsScopes {
		o.Scopes = union(o.Scopes, r.scopes)
	}
	return o.Advice()
}

// AdviceAfter says what helps after the status that ctx's request got. It returns
// nothing if that is no matter of logging in, or ctx is not from [Transport.ForRequest].
func AdviceAfter(ctx context.Context, status int) string {
	tr, r := refusalOf(ctx, status)
	if r == nil {
		return ""
	}
	t := tr.transport
	advice := t.adviceAfter(r)
	now := t.storedLogin()
	switch {
	case r.byHeader:
		return headerRefused + advice
	case errors.Is(tr.failure, errStillWaiting):
		return "The login is waiting in the browser: finish it there, and try again. If no page is open, log in from a terminal. " + advice
	case tr.failure != nil:
		return "The login failed: " + redact.URLs(tr.failure.Error()) + ". " + advice
	case now != nil && (r.login == nil || !now.sameToken(r.login)):
		return "There is a new token since, so the next request may work. If not, log in again. " + advice
	case r.wantsScopes:
		return "It wants more scopes than the login has. " + advice
	}
	return advice
}
