package standby

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// An outage lasts from the host's first answer in the server's place until the server
// has accepted the host's handshake. This file has what the host is told meanwhile.
type outage struct {
	owner     *Conn
	handshake wire.Message // the host's, or a probe in its name
	version   string       // that the host asked for
	result    []byte       // of the handshake, as the host was told it
	madeUp    bool         // result is ours, and the server has never given one

	ctx  context.Context // done once the outage is over, or dropped
	stop context.CancelFunc
	wake chan struct{} // asks for an attempt to connect

	mu      sync.Mutex
	told    map[list][]byte  // the results that the host got
	asked   bool             // the host has sent more than its handshake
	latest  *connection.Conn // of the latest attempt
	failure failure          // of the last attempt that has ended
	changed []string         // the capabilities whose lists differ, once the outage is over
}

// A failure is why an attempt did not end the outage.
type failure struct {
	count   int // of the attempts that have failed so far
	cause   string
	status  int
	refused bool // the server is there, so the stored answers no longer stand for it
}

// loginWait is how long a request waits for a user who is logging in.
const loginWait = time.Minute

func newOutage(owner *Conn, handshake wire.Message, result []byte, madeUp bool) *outage {
	o := &outage{
		owner: owner, handshake: handshake, version: owner.versionOf(handshake), result: promiseChanges(result), madeUp: madeUp,
		wake: make(chan struct{}, 1), told: map[list][]byte{}, failure: failure{cause: "the server has not answered"},
	}
	o.latest = owner.connection()
	o.ctx, o.stop = context.WithCancel(owner.ctx)
	return o
}

func (o *outage) isStateless() bool { return o.handshake.Method == mcp.Discover }

// isUnprobed reports whether a stateless host has got by without any answer to a probe.
func (o *outage) isUnprobed() bool { return o.isStateless() && !supports(o.result, o.version) }

// asker returns the connection that a question of the server's came by.
func (o *outage) asker() *connection.Conn {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.latest
}

func (o *outage) lastFailure() failure {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failure
}

// callInOutage answers request in the server's place, or has it wait for the server.
func (c *Conn) callInOutage(ctx context.Context, o *outage, request wire.Message, answer func(connection.Answer)) {
	o.noteRequest(request)
	if !o.lastFailure().refused {
		if result := o.standIn(request); result != nil {
			answer(resultFor(request, result))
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
	c.Call(ctx, request, answer)
}

// noteRequest lets a stateless host's first request have the user log in, as its probe may not.
func (o *outage) noteRequest(request wire.Message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.asked || request.IsHandshake() {
		return
	}
	o.asked = true
	if o.isStateless() && o.failure.status == http.StatusUnauthorized {
		o.hurry()
	}
}

func (o *outage) hurry() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// standIn returns the result for request, or nil if only the server can give one.
func (o *outage) standIn(request wire.Message) []byte {
	l, isList := listOf(request.Method)
	switch {
	case request.Method == mcp.Ping && o.isStateless():
		return []byte(`{"resultType":"complete"}`)
	case request.Method == mcp.Ping:
		return []byte(`{}`)
	case request.Method == mcp.Discover && supports(o.result, request.DeclaredVersion()):
		return o.result
	case !isList, request.Param("cursor").Str != "":
		return nil
	}
	var result []byte
	if !o.madeUp {
		result = o.owner.memory.list(l, o.version)
	}
	if result == nil && (o.madeUp || o.owner.options.Login.AwaitsUser()) {
		result = l.empty(o.isStateless())
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	if result == nil || o.ctx.Err() != nil {
		return nil
	}
	if earlier := o.told[l]; earlier != nil {
		return earlier // another copy may have stored a newer one, of which the host would not hear
	}
	o.told[l] = result
	return result
}

// await asks for attempts to connect, and returns nil once the outage is over. It gives
// up when one is refused, or at the end of the retry window.
func (o *outage) await(ctx context.Context) error {
	ctx, cancel := patience.Bound(ctx)
	defer cancel()
	start, before := time.Now(), o.lastFailure().count
	window := o.owner.options.Config.RetryWindow
	deadline := start.Add(window)
	for {
		o.hurry()
		select {
		case <-o.ctx.Done():
			return context.Cause(o.owner.ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(loginPoll):
		}
		last, loggingIn := o.lastFailure(), o.owner.options.Login.AwaitsUser()
		switch {
		case loggingIn && time.Since(start) >= max(loginWait, window):
			return errors.New("the user has not finished logging in, in the browser")
		case loggingIn:
			deadline = time.Now().Add(window)
		case last.refused && last.count > before, !time.Now().Before(deadline):
			return errors.New(last.cause)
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
	data := fault.Data{HTTPStatus: o.lastFailure().status, Advice: advice}
	return connection.Failure(request, request.Payload().Failure(reason, data))
}

// changes returns the capabilities whose lists the host must ask for again.
func (o *outage) changes() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.changed
}
