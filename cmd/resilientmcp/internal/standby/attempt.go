package standby

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/answers"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
)

// An attempt is one sending of the host's handshake, with the library's resends.
type attempt struct {
	conn   *connection.Conn
	began  time.Time
	faults *faults
	cancel context.CancelCauseFunc
	done   chan struct{}
	answer connection.Answer // set before done is closed
}

// begin starts an attempt, which may outlive the host's request.
func (c *Conn) begin(conn *connection.Conn, ask func(context.Context) connection.Answer) *attempt {
	ctx, faults := followFaults(c.ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	a := &attempt{conn: conn, began: time.Now(), faults: faults, cancel: cancel, done: make(chan struct{})}
	c.work.Go(func() {
		a.answer = ask(ctx)
		close(a.done)
	})
	return a
}

// abandon ends a, and any session that it has opened.
func (a *attempt) abandon() {
	a.cancel(nil)
	<-a.done
	a.conn.Close()
}

// shakeHands sends a handshake, and stores the server's answer.
func (c *Conn) shakeHands(ctx context.Context, conn *connection.Conn, handshake wire.Message) connection.Answer {
	key := answers.Key{Method: handshake.Method, Version: c.versionOf(handshake)}
	a := conn.Ask(ctx, handshake)
	if ctx.Err() == nil {
		c.memory.noteHandshake(key, a)
	}
	return a
}

// faults counts the failures after which the library has resent a request.
type faults struct {
	twice chan struct{} // closed at the second: one alone may be a stray

	mu   sync.Mutex
	last failure
}

func followFaults(ctx context.Context) (context.Context, *faults) {
	f := &faults{twice: make(chan struct{})}
	return relay.OnResend(ctx, f.note), f
}

func (f *faults) note(e resilientmcp.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.last = failure{count: f.last.count + 1, cause: strings.TrimPrefix(e.Err.Error(), "resilientmcp: "), status: e.StatusCode}
	if f.last.count == 2 {
		close(f.twice)
	}
}

// latest returns zero if there has been none.
func (f *faults) latest() failure {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.last
}

// awaitServer reports whether done was closed before the host had to be answered in the server's
// place. It asks canStandIn once the server is late or has failed twice, with the last status.
func (f *faults) awaitServer(done <-chan struct{}, canStandIn func(status int) bool) bool {
	late, failedTwice := time.After(serversTime), f.twice
	for {
		select {
		case <-done:
			return true
		case <-failedTwice:
			failedTwice = nil
		case <-late:
			late = time.After(poll)
		}
		if canStandIn(f.latest().status) {
			return false
		}
	}
}
