// Package standby owns how stdio starts while the server is away. It lies above a
// connection, and stores the server's answers to the handshake and to the lists. When
// a later start finds no server, it gives the host those, and goes on connecting. It then
// keeps any call that counts on a stored list from a tool that has changed.
//
// A normal start asks the server for nothing that the host did not. A handshake that is
// answered here declares listChanged, so that the host can hear of each list that differs.
//
// It never guesses a server's protocol:
//   - The refusal of a probe is stored like any answer. A plain 404 or a 403 may be a
//     gateway's, and replaces no stored result.
//   - With nothing stored, a probe that needs a login is refused as by a server of the
//     session protocol. The initialize that follows has the user log in.
//   - With nothing stored, a probe that meets an outage fails, and so does that host's next
//     initialize. This holds across processes, since the TypeScript client 2.6.0 probes in a second one.
package standby

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/answers"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/inflight"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// closeTime bounds the wait for the attempts to connect, each of which deletes its own session.
const closeTime = 2 * time.Second

// A Login is what a start needs to know of logging in. A [relay.Client] is one.
type Login interface {
	// CanAskUser reports whether a request that needs a login would have the user give one.
	CanAskUser() bool

	// AwaitsUser reports whether the user is now giving a login.
	AwaitsUser() bool
}

// Options are what a Conn is made from.
type Options struct {
	Client *relay.Client
	Login  Login
	Store  answers.Store
	Probes answers.Store // notes a failed probe for the host's next process. It may be Store
	Config upstream.Config
}

// A Conn is a [connection.Conn] that can stand in for a server which is away at the start.
type Conn struct {
	options Options
	toHost  func(wire.Message)
	ctx     context.Context
	stop    context.CancelFunc
	memory  memory
	guard   guard
	work    inflight.Group // in the background, which Close waits for

	// heard is set once the server has answered the host, which ends the start.
	heard atomic.Bool

	mu           sync.Mutex
	live         *connection.Conn
	outage       *outage         // nil unless the host has been answered in the server's place
	offered      string          // the version in the host's initialize
	initialized  bool            // the server has accepted that request
	probed       bool            // the host has sent this process a probe
	probeFailed  bool            // and got an outage's error for it
	early        bool            // notifications/initialized has been sent ahead of the host's
	lacking      map[string]bool // the methods of the lists that the host was promised, and the server does not have
	acknowledged map[string]bool // the subscriptions whose acknowledgement the host has had from us, by id
}

// New returns a Conn that has sent nothing yet. receive is as for [connection.New].
func New(ctx context.Context, o Options, receive func(wire.Message)) *Conn {
	c := &Conn{options: o, toHost: receive, acknowledged: map[string]bool{}}
	c.memory = memory{store: o.Store, probes: o.Probes, logger: o.Client.Logger, paging: map[answers.Key]*wire.Pages{}}
	c.guard.fetching = make(chan struct{}, 1)
	c.ctx, c.stop = context.WithCancel(ctx)
	c.live = c.newConnection()
	return c
}

func (c *Conn) newConnection() *connection.Conn {
	return connection.New(c.ctx, c.options.Client, c.receive)
}

// connection returns the one in use, or in an outage the one that was tried first.
func (c *Conn) connection() *connection.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.live
}

// currentOutage returns nil if there is none.
func (c *Conn) currentOutage() *outage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.outage
}

// Expect is [connection.Conn.Expect].
func (c *Conn) Expect(request wire.Message) { c.connection().Expect(request) }

// Call is [connection.Conn.Call].
func (c *Conn) Call(ctx context.Context, request wire.Message, answer func(connection.Answer)) {
	if r := c.guard.relianceOf(request); r != nil {
		failure, admitted := c.admit(ctx, request, r)
		if !admitted {
			answer(failure)
			return
		}
	}
	c.route(ctx, request, answer)
}

// route has request answered: by the server, or in its place.
func (c *Conn) route(ctx context.Context, request wire.Message, answer func(connection.Answer)) {
	c.mu.Lock()
	live, o, initialized, lacking := c.live, c.outage, c.initialized, c.lacking[request.Method]
	if request.Method == mcp.Initialize {
		c.early = false
	}
	c.mu.Unlock()
	starting := o == nil && !c.heard.Load()
	l, isList := listOf(request.Method)

	switch {
	case request.Method == mcp.Initialize && !initialized:
		answer(c.initialize(ctx, request))
	case request.Method == mcp.Discover && starting:
		answer(c.probe(ctx, request))
	case o != nil:
		c.callInOutage(ctx, o, request, answer)
	case lacking:
		answer(resultFor(request, l.empty(request.IsStateless())))
	case starting && (isList || request.Method == mcp.SubscriptionsListen) && request.IsStateless():
		c.startWithoutProbe(ctx, live, request, answer)
	default:
		c.relay(ctx, live, request, answer)
	}
}

// relay has the server answer request, and stores the answer if it is a list.
func (c *Conn) relay(ctx context.Context, live *connection.Conn, request wire.Message, answer func(connection.Answer)) {
	l, isList := listOf(request.Method)
	noteLive := c.guard.expectLive()
	live.Call(ctx, request, func(a connection.Answer) {
		defer answer(a)
		result := a.Response.ResultObject()
		if result == nil {
			return
		}
		c.heard.Store(true)
		if !isList {
			return
		}
		whole := c.memory.notePage(l, c.versionOf(request), request, a.Response)
		if l == toolList {
			c.guard.noteRelisted(result)
			noteLive(whole)
		}
	})
}

// versionOf returns the protocol version that the host has asked for.
func (c *Conn) versionOf(request wire.Message) string {
	if request.Method == mcp.Discover || request.IsStateless() {
		return request.DeclaredVersion()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.offered
}

// Send is [connection.Conn.Send]. A notification is dropped while there is no
// server to tell, for it can concern nothing that one has seen.
func (c *Conn) Send(ctx context.Context, m wire.Message) error {
	c.mu.Lock()
	live, o, sent := c.live, c.outage, c.early && m.Method == mcp.Initialized
	c.mu.Unlock()
	switch {
	case o != nil && m.Method == "":
		return o.asker().Send(ctx, m)
	case o != nil, sent:
		return nil
	}
	return live.Send(ctx, m)
}

// receive passes on the server's messages, but for a second acknowledgement of a subscription.
func (c *Conn) receive(m wire.Message) {
	c.heard.Store(true)
	if m.Method == mcp.ToolsChanged {
		c.guard.noteChange()
	}
	if m.Method == mcp.Acknowledged && c.takeAcknowledged(subscriptionOf(m)) {
		return
	}
	c.toHost(m)
}

// Close stops connecting, and closes the connection.
func (c *Conn) Close() {
	c.stop()
	var closing sync.WaitGroup
	closing.Go(func() { c.work.Wait(context.Background(), closeTime) })
	c.connection().Close()
	c.options.Probes.Prune()
	closing.Wait()
}

func resultFor(request wire.Message, result []byte) connection.Answer {
	return connection.Answer{Response: wire.NewMessage(jsonrpc.NewResult(request.ID, result))}
}

func errorFor(request wire.Message, member []byte) connection.Answer {
	return connection.Answer{Response: wire.NewMessage(jsonrpc.NewError(request.ID, member)), Failed: true}
}
