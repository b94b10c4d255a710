package stream

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/send"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

const (
	// loginWait keeps a client whose new token is refused from reconnecting at once.
	loginWait = 2 * time.Second

	// replayWait is how long a resumed GET may bring nothing. A server that can replay
	// does so at once, and others leave such a stream deaf for good.
	replayWait = 5 * time.Second

	// So many refusals of a resumed GET in a row may be about its event id, and never pass.
	maxCursorRefusals = 4
)

var errSessionClosed = errors.New("the session is closed")

// A listener is the source of the client's GET stream.
type listener struct {
	loop
	session      *session.Session // session is a private one if the call has none.
	reconnecting bool             // The client has had a stream, and must see no error status.

	generation *session.Generation
	answered   <-chan struct{}    // answered is closed by the first answer since the connection began.
	release    context.CancelFunc // release ends the context that prepare last returned.

	// parked is a cursor that is not in use, but may be again: a plain GET is being
	// tried in its place, or a new generation that recovery may yet drop.
	parked session.Cursor

	// Until replayUntil, a plain GET in place of a resumed one may send old events again.
	replayUntil time.Time

	mu   sync.Mutex     // mu orders writes, which timers and the session make too.
	seen session.Cursor // seen is how far the client has been brought.
}

// Listen serves a GET for the listening stream.
func Listen(c *send.Call, d Delivery) (*http.Response, error) {
	l := &listener{loop: newLoop(c, d), session: c.Binding.Session, release: func() {}, seen: c.Binding.Cursor}
	if l.session == nil {
		l.session = session.New(session.Handshake{}, session.NewGeneration(0, "", nil))
	}
	l.memory, l.reconnecting = l.session.Listening.Recall()
	l.reconnecting = l.reconnecting || mcp.Header(c.Request.HTTP.Header, mcp.HeaderLastEvent) != ""
	l.memory.Worked = l.memory.Worked || c.Binding.Cursor.ID != ""
	hadListener := c.Endpoint.NoteListener()
	mayBeReconnecting := hadListener && c.Binding.Session == nil

	return l.start(l, func() {
		detach := l.session.Listening.Attach(l.writeOutbox)
		defer detach()
		if deadline, ok := l.ctx.Deadline(); ok {
			left := time.Until(deadline)
			timer := time.AfterFunc(left-min(left/2, time.Second), l.sendKeepAlive)
			defer timer.Stop()
		} else if l.reconnecting || mayBeReconnecting {
			// Without a deadline the end of this stream cannot be foreseen, so the
			// client gets its new event id now.
			go l.sendKeepAlive()
		}
		l.run(l)
		l.release()
	})
}

func (l *listener) prepare() (context.Context, error) {
	for l.ctx.Err() == nil {
		l.release()
		generation, changed := l.session.Listen()
		if generation == nil {
			l.open()
			l.sendKeepAlive()
			return nil, errSessionClosed
		}
		l.moveTo(generation)

		ctx, cancel := context.WithCancel(l.ctx)
		stop := context.AfterFunc(changed, cancel)
		l.release = func() {
			stop()
			cancel()
		}
		if !generation.StreamRefused.Load() && !l.call.Policy.POSTOnly {
			l.answered = l.session.Listening.Answers.Next()
			return ctx, nil
		}
		l.session.Listening.Tried(generation)
		l.open()
		<-ctx.Done()
	}
	return nil, l.ctx.Err()
}

// moveTo makes g the generation to listen to.
func (l *listener) moveTo(g *session.Generation) {
	binding := &l.call.Binding
	if l.generation != nil && l.generation != g {
		l.memory = session.StreamMemory{Worked: l.memory.Worked, Failures: l.memory.Failures}
		l.movedSession = true
		l.remember()
	}
	l.generation = g
	if binding.Session != nil {
		binding.Generation = g
	}
	if binding.Cursor.Generation != g.N {
		next := session.Cursor{Generation: g.N}
		if l.parked.Generation == g.N {
			next = l.parked
		}
		l.parked, binding.Cursor = binding.Cursor, next
	}
}

func (l *listener) connected() {
	if l.triesPlain() {
		l.parked, l.memory.CursorRefusals = session.Cursor{}, 0
		l.replayUntil = time.Now().Add(replayWait)
	}
	l.memory.Worked = true
	l.remember()
	l.session.Listening.Tried(l.generation)
}

func (l *listener) remember() { l.session.Listening.Remember(l.memory) }

// triesPlain reports whether a plain GET stands in for a resumed one that brought nothing.
func (l *listener) triesPlain() bool {
	return l.parked.ID != "" && l.parked.Generation == l.generation.N
}

// SilenceLimit implements [send.Stream]. A server that has asked to be polled has
// shown that it can resume.
func (l *listener) SilenceLimit() time.Duration {
	if l.call.Binding.Cursor.ID == "" || l.memory.NeedsCursor || l.memory.Retry > 0 {
		return 0
	}
	return replayWait
}

// Message implements [send.Stream]. A go-sdk server with an event store sends old events
// again on a plain GET, and the client must not be asked a question twice.
func (l *listener) Message(eventID, method string, msg []byte) []byte {
	seen := false
	if !mcp.ConcernsSession(method) { // A second copy of those does no harm.
		seen = l.generation.History.Note(eventID, msg)
	}
	if seen && time.Now().Before(l.replayUntil) {
		l.memory.NeedsCursor = true // The server keeps its events, so it can resume.
		l.remember()
		return nil
	}
	l.conn.spoke = true
	return msg
}

// Response implements [send.Stream]. No request awaits one here.
func (l *listener) Response(value []byte, _ bool) []byte { return value }

func (l *listener) judge(ctx context.Context, f *fault.Failure) step {
	c, binding := l.call, &l.call.Binding
	l.session.Listening.Tried(l.generation)
	s := situation{worked: l.memory.Worked, resumed: binding.Cursor.ID != "", triedPlain: l.triesPlain()}
	if s.resumed {
		s.cursorIsUseless = l.judgeCursor(f)
	}
	reaction := react(f, s)
	if s.triedPlain && (f.RefusesStream() || l.memory.CursorRefusals > 0) {
		// A plain GET fares no better, so the cursor may yet bring what was missed.
		binding.Cursor, l.parked = l.parked, session.Cursor{}
	}
	if !l.reconnecting && (reaction == handBack || f.Cause == fault.CauseAborted) {
		delivered := l.offer(l.delivery.Fail(f))
		if delivered {
			return stepEnd
		}
	}
	l.open()

	switch reaction {
	case handBack:
		l.handBack(ctx, f)
		return stepEnd
	case tryPlain:
		l.parked = binding.Cursor
		binding.DropCursor()
		return stepReconnectNow // The server may be healthy, and nothing will replay the gap.
	case backToCursor:
		l.memory.NeedsCursor = true
		return stepReconnectNow
	case dropCursor:
		binding.DropCursor()
		l.memory.NeedsCursor = false
		l.write(nil)
	case checkSession:
		if l.mayRecover() {
			c.Link.RecoverIfLost(ctx, l.generation)
		}
	case awaitSession:
		if !l.awaitSession(ctx, f) {
			return l.neutralize(f)
		}
	case neutralize:
		return l.neutralize(f)
	}
	if ctx.Err() != nil {
		return stepPrepare
	}
	return stepReconnect
}

// judgeCursor notes how a resumed GET has ended, and reports whether to try a plain one.
func (l *listener) judgeCursor(f *fault.Failure) (useless bool) {
	notSSE := errors.Is(f.Flaw, reply.ErrNotSSE)
	hasNoBody := notSSE && (f.Status == http.StatusNoContent || mcp.Header(f.Header, "Content-Length") == "0")
	endedEmpty := hasNoBody || f.IsOrderlyEnd() || f.IsIdleCut(time.Since(l.conn.began))
	aboutSession := f.Suspicion == fault.KnownRefusal || f.MentionsSession()
	refused := (f.RefusesStream() || notSSE || f.IsCut) && !aboutSession
	switch {
	case l.conn.spoke, l.conn.positioned, l.memory.NeedsCursor, !endedEmpty && !refused:
		l.memory.CursorRefusals = 0
		return false
	case endedEmpty:
		l.memory.CursorRefusals = 0
		return l.SilenceLimit() > 0
	}
	l.memory.CursorRefusals++
	return l.memory.CursorRefusals >= maxCursorRefusals
}

func (l *listener) neutralize(f *fault.Failure) step {
	l.generation.StreamRefused.Store(true)
	l.call.Record.Emit(report.EventNeutralize, f, 0)
	return stepPrepare
}

// handBack ends the client's stream, so that it comes back with a request of its own.
func (l *listener) handBack(ctx context.Context, f *fault.Failure) {
	// Hidden reconnects have the old token. The client's own will have a new one.
	var wait time.Duration
	if l.call.Record.Attempts() == 1 {
		wait = max(nextWait(&l.memory, l.conn, f), loginWait)
	}
	l.remember()
	l.call.Record.Emit(report.EventReconnect, f, wait)
	_ = l.pause(ctx, wait)
	l.sendKeepAlive()
}

// mayRecover reports whether the stream alone justifies a new session. Only
// subscriptions do: servers must be able to reap idle sessions.
func (l *listener) mayRecover() bool {
	_, subscriptions := l.session.Settings()
	return len(subscriptions) > 0 && l.call.Link.CanRecover()
}

// awaitSession waits until a GET that met a lost session is worth repeating, and
// reports false if it never will be.
func (l *listener) awaitSession(ctx context.Context, f *fault.Failure) bool {
	if l.mayRecover() {
		return !l.call.Link.RecoverIfLost(ctx, l.generation) || l.memory.Worked
	}
	// Other words may be a router's, in a redeploy that the session outlives.
	if l.memory.Worked && l.call.Binding.Session != nil && f.MentionsSession() {
		select {
		case <-l.answered:
		case <-ctx.Done():
		}
	}
	return l.memory.Worked
}

// write sends what the session owes the client and then events, and notes how far
// they bring it.
func (l *listener) write(events []byte) {
	l.writeOutbox()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.feed.write(events)
	l.seen = l.call.Binding.Cursor
}

func (l *listener) writeOutbox() {
	<-l.opened
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	msgs := l.session.Listening.TakeOutbox()
	if len(msgs) > 0 {
		l.feed.write(reply.AsEvents(msgs...))
	}
}

// sendKeepAlive gives the client a new event id before its stream ends: go-sdk ends
// the session after five streams that bring none.
func (l *listener) sendKeepAlive() {
	<-l.opened
	l.mu.Lock()
	defer l.mu.Unlock()
	l.feed.write(reply.KeepAlive(l.seen.EventID()))
}
