package resilientmcp

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// A client whose fresh token is refused would come straight back with it.
const loginWait = 2 * time.Second

var errNotSSE = errors.New("a response that is not SSE")

// listenState is what a session's listening streams hand on to each other, for
// http.Client.Timeout ends each of them.
type listenState struct {
	worked    bool
	pace      pace
	notBefore time.Time
}

// A listener keeps the client's GET stream supplied.
type listener struct {
	*feed
	listenState
	session      *session // a private one if the call has none
	reconnecting bool     // the client has had a stream, and must see no error status
	connected    *generation

	mu   sync.Mutex // orders writes
	seen cursor     // what the client has been sent
}

// listen serves a GET for the listening stream.
func (c *call) listen() (*http.Response, error) {
	lastEvent := first(c.req.Header, headerLastEvent)
	c.cursor = parseEventID(lastEvent)
	if resp := c.resumeAbandoned(); resp != nil {
		return resp, nil
	}
	l := &listener{session: c.session, seen: c.cursor}
	if l.session == nil {
		l.session = newSession("", "", "")
	}
	l.listenState, l.reconnecting = l.session.loadListening()
	l.reconnecting = l.reconnecting || lastEvent != ""
	l.worked = l.worked || c.cursor.id != ""
	return c.openFeed(l.run)
}

func (l *listener) run(fd *feed) {
	l.feed = fd
	if deadline, ok := fd.ctx.Deadline(); ok {
		left := time.Until(deadline)
		defer time.AfterFunc(left-min(left/2, time.Second), l.showProgress).Stop()
	}
	for contextError(fd.ctx) == nil {
		_ = l.c.enterSession(fd.ctx) // fails only with the context
		gen, _, closed := l.session.state()
		if closed {
			l.open()
			l.showProgress()
			return
		}
		if !l.serve(gen) {
			return
		}
		if l.connected == gen && gen.ended.Err() != nil {
			l.listenState = listenState{worked: true} // the outage is over
		}
		l.session.saveListening(l.listenState)
	}
}

// serve listens to one generation of the session until that ends. It reports
// false if the client's stream is to end instead.
func (l *listener) serve(gen *generation) bool {
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	defer context.AfterFunc(gen.ended, cancel)()

	for _, method := range l.session.takeAnnouncements() {
		l.open()
		l.send(asEvents(newMessage("", method, "")))
	}
	for !gen.refused.Load() && !l.c.t.isPOSTOnly(l.c.req.URL) {
		if wait := time.Until(l.notBefore); wait > 0 {
			if l.open(); sleep(ctx, wait) != nil {
				return true
			}
		}
		answered, start := l.session.nextAnswer(), time.Now()
		f := l.connect(ctx, gen)
		if f == nil {
			return false
		}
		if contextError(ctx) != nil {
			return true
		}
		if !l.handle(ctx, gen, l.c.stamp(f), time.Since(start), answered) {
			return false
		}
	}
	l.open()
	<-ctx.Done()
	return true
}

// connect relays one upstream connection, and returns what ended it. It returns
// nil if no other is to follow.
func (l *listener) connect(ctx context.Context, gen *generation) *failure {
	x, f := l.c.attempt(ctx)
	if f != nil {
		return f
	}
	if x.framed {
		l.worked, l.connected = true, gen
		l.session.saveListening(l.listenState)
	}
	resumed := l.c.cursor.id != ""
	f = l.relay(x, func(events []byte) {
		if x.keepAlive(); resumed && !x.isSSE {
			x.expire(replayWait, errNoReplay)
		}
		l.send(events)
	})
	if x.finite {
		return nil
	}
	if x.expiredWith(errNoReplay) {
		f = silentStream()
		f.final = true
	}
	return f
}

// A listenStep is what follows a failed or ended connection.
type listenStep uint8

const (
	stepReconnect  listenStep = iota
	stepStartOver             // reconnect without Last-Event-ID
	stepNeutralize            // ask this generation no more
	stepHandBack              // only the client can log in, or follow a redirect
	stepAwaitSession
)

func nextListenStep(f *failure, worked, resumed bool) listenStep {
	refusal := f.status/100 == 4 && f.status != http.StatusRequestTimeout && f.status != http.StatusConflict &&
		f.status != http.StatusTooManyRequests || f.status == http.StatusNotImplemented || errors.Is(f.flaw, errNotSSE)
	switch {
	case isChallenge(f.status, f.header), f.status/100 == 3 && !worked:
		return stepHandBack
	case f.status == http.StatusMethodNotAllowed:
		return stepNeutralize
	case f.cause == causeLost:
		return stepAwaitSession
	case resumed && (f.status == http.StatusBadRequest || f.status == http.StatusInternalServerError),
		f.cause == causeReply && f.final: // a replay would fail in the same way
		return stepStartOver
	case refusal && !worked:
		return stepNeutralize
	}
	return stepReconnect
}

// handle acts on the end of a connection. It reports false if the client's
// stream is to end.
func (l *listener) handle(ctx context.Context, gen *generation, f *failure, lasted time.Duration, answered <-chan struct{}) bool {
	c := l.c
	step := nextListenStep(f, l.worked, c.cursor.id != "")
	if !l.reconnecting && (step == stepHandBack || f.cause == causeAborted) {
		if resp, err := c.deliverFailure(f); l.offer(head{resp, err}) {
			return false
		}
	}
	l.open()
	wait := l.pace.next(f, lasted, c.serverRetry)

	switch step {
	case stepHandBack:
		// Hidden reconnects have the old token. The client's own will have a new one.
		if c.attempts > 1 {
			wait = 0
		} else {
			wait = max(wait, loginWait)
		}
		l.session.saveListening(l.listenState)
		c.emit(EventReconnect, f, wait)
		sleep(ctx, wait)
		l.showProgress()
		return false
	case stepAwaitSession:
		if !l.awaitSession(ctx, answered) {
			step = stepNeutralize
		} else if ctx.Err() != nil {
			l.notBefore = time.Now().Add(min(wait, time.Second))
			return true
		}
	case stepStartOver:
		c.cursor.id = ""
		if l.send(nil); errors.Is(f.flaw, errNoReplay) {
			wait = 0 // the server may be healthy, and nothing will replay the gap
		}
	}
	if step == stepNeutralize {
		gen.refused.Store(true)
		c.emit(EventNeutralize, f, 0)
		return true
	}
	l.notBefore = time.Now().Add(wait)
	l.session.saveListening(l.listenState)
	c.emit(EventReconnect, f, wait)
	return true
}

// awaitSession waits until a GET that met a lost session is worth repeating, and
// reports false if it never will be. Only subscriptions justify recovering an
// idle session: servers must be able to reap the rest.
func (l *listener) awaitSession(ctx context.Context, answered <-chan struct{}) bool {
	c := l.c
	if _, subscriptions := l.session.settings(); len(subscriptions) > 0 && c.recoverable() {
		ping := c.newOwnCall(l.ctx, methodPing, "")
		ping.session, ping.gen = c.session, c.gen
		return ping.run() != nil || ping.gen != c.gen || l.worked
	}
	if l.worked && c.session != nil {
		select {
		case <-answered:
		case <-ctx.Done():
		}
	}
	return l.worked
}

// checkListening is readReply for the listening stream.
func (c *call) checkListening(x *exchange) *failure {
	if x.framed = x.label == typeSSE && x.resp.StatusCode != http.StatusNoContent; !x.framed {
		return c.broken(x, errNotSSE)
	}
	return nil
}

// send writes events, and notes how far they bring the client.
func (l *listener) send(events []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.write(events)
	l.seen = l.c.cursor
}

// showProgress gives the client a new event id before its stream ends: go-sdk
// ends the session after five streams that bring none.
func (l *listener) showProgress() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.write(eventsLike(&sse.Event{ID: l.seen.eventID(), HasID: true}, nil))
}
