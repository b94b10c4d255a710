package standby

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file has what the host is told during an outage, and how long each request waits.

const (
	// Many hosts use only their first list of tools. So that waits for the live one: until slowListWait
	// after the handshake was answered, or for loginListWait if only a login can bring any.
	slowListWait  = 4 * time.Second
	loginListWait = 20 * time.Second

	// coldStartWait is how long a call waits for a handshake that has not failed, unless --retry-window is given.
	coldStartWait = 30 * time.Second

	// loginWait is how long it waits for a user who is logging in.
	loginWait = time.Minute
)

var errLoggingIn = errors.New("the user has not finished logging in, in the browser")

// callInOutage answers request in the server's place, or has it wait for the server.
func (c *Conn) callInOutage(ctx context.Context, o *outage, request wire.Message, answer func(connection.Answer)) {
	if o.isFirstList(request) {
		if live := o.awaitLiveTools(ctx); live != nil {
			answer(resultFor(request, live))
			return
		}
	}
	refused := o.standing().refused
	o.noteRequest(request)
	if !refused {
		if a, answered := o.standIn(request); answered {
			answer(a)
			return
		}
		if request.Method == mcp.SubscriptionsListen && request.IsStateless() {
			c.hold(ctx, o, request, answer)
			return
		}
	}
	err := o.await(ctx)
	if err != nil {
		answer(o.notSent(request, err))
		return
	}
	c.route(ctx, request, answer)
}

// awaitLiveTools returns the server's own list, or nil if the host's first request cannot wait for it.
func (o *outage) awaitLiveTools(ctx context.Context) []byte {
	ctx, cancel := patience.Bound(ctx)
	defer cancel()
	began, isStored := time.Now(), o.storedList(toolList) != nil
	for needsLogin := !o.basis.exists(); ; {
		s, loggingIn := o.standing(), o.owner.options.Login.AwaitsUser()
		needsLogin = needsLogin || loggingIn

		o.mu.Lock()
		if needsLogin && !isStored {
			o.firstListDue = began.Add(loginListWait)
		}
		live, left := o.fresh[toolList], time.Until(o.firstListDue)
		if live != nil {
			o.told[toolList] = live
		}
		o.mu.Unlock()

		isHopeless := s.refused || (isStored || !needsLogin) && (s.failing || loggingIn)
		if live != nil || isHopeless || left <= 0 || ctx.Err() != nil || o.ctx.Err() != nil {
			return live
		}
		select {
		case <-time.After(min(poll, left)):
		case <-o.ctx.Done():
		case <-ctx.Done():
		}
	}
}

// standIn answers request, unless it is to wait for the server.
func (o *outage) standIn(request wire.Message) (_ connection.Answer, answered bool) {
	l, isList := listOf(request.Method)
	switch {
	case request.Method == mcp.Ping && o.isStateless():
		return resultFor(request, []byte(`{"resultType":"complete"}`)), true
	case request.Method == mcp.Ping:
		return resultFor(request, []byte(`{}`)), true
	case request.Method == mcp.Discover && supports(o.result, request.DeclaredVersion()):
		return resultFor(request, o.result), true
	case !isList, request.Param("cursor").Str != "":
		return connection.Answer{}, false
	}

	result := o.storedList(l)
	switch {
	case result != nil:
		result = o.tell(l, result)
		if result != nil && l == toolList {
			o.owner.guard.noteStored(result)
		}
	case !o.basis.exists(), o.owner.options.Login.AwaitsUser():
		result = o.tell(l, l.empty(o.isStateless()))
	case l != toolList:
		// A host may ask for several lists in a row, so no other waits. It hears when there is one.
		isTold := o.tell(l, l.empty(o.isStateless())) != nil
		return o.notSent(request, errors.New(o.standing().cause)), isTold
	}
	if result == nil {
		return connection.Answer{}, false
	}
	return resultFor(request, result), true
}

// storedList returns nil if there is none, or if the handshake that the host was told is not the server's.
func (o *outage) storedList(l list) []byte {
	if !o.basis.exists() {
		return nil
	}
	return o.owner.memory.list(l, o.version).Result
}

// tell returns the result to give the host for l, and notes it. It returns nil if the outage is over.
func (o *outage) tell(l list, result []byte) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ctx.Err() != nil {
		return nil
	}
	if o.told[l] == nil { // Another copy may have stored a newer one since, of which the host would not hear.
		o.told[l] = result
	}
	return o.told[l]
}

// await asks for attempts to connect, and returns nil once the outage is over. It gives up when
// one of those is refused, or at the end of the retry window. A cold start has longer, and so has a login.
func (o *outage) await(ctx context.Context) error {
	waits, cancel := patience.Bound(ctx)
	defer cancel()
	config, begunBefore := o.owner.options.Config, o.standing().begun
	began := time.Now()
	for opened := began; ; {
		o.hurry()
		select {
		case <-o.ctx.Done():
			return context.Cause(o.owner.ctx)
		case <-waits.Done():
		case <-time.After(poll):
		}
		s, loggingIn := o.standing(), o.owner.options.Login.AwaitsUser()
		limit := config.RetryWindow
		if s.underWay {
			limit = config.WindowOr(coldStartWait)
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case loggingIn && (waits.Err() != nil || time.Since(began) >= max(loginWait, config.RetryWindow)):
			return errLoggingIn
		case loggingIn:
			opened = time.Now()
		case waits.Err() != nil:
			return fmt.Errorf("%s (%s)", s.cause, patience.Advice)
		case s.refused && s.count > begunBefore, time.Since(opened) >= limit:
			return errors.New(s.cause)
		}
	}
}

// notSent returns the error for a request that the outage has kept from the server.
func (o *outage) notSent(request wire.Message, cause error) connection.Answer {
	reason, advice := wire.SplitAdvice(cause.Error())
	reason = "there is no connection to the server yet (" + reason + ")"
	if !request.IsWrite() {
		reason += "; it did not run." // nor has any call, which a framework might take this to speak of
	}
	data := fault.Data{HTTPStatus: o.standing().status, Advice: advice}
	return connection.Failure(request, request.Payload().Failure(reason, data))
}
