package standby

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/answers"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// This file decides who answers the host's first requests: the server, or the store.

const (
	// serversTime is how long the server has to answer them. The host has its answer within 3 s.
	serversTime = 2500 * time.Millisecond

	// poll is how often a request that waits looks at what it waits for, such as the user's login.
	poll = 100 * time.Millisecond
)

// try sends the host's handshake. It returns when that has ended, or when the server is late
// or failing, and canStandIn says that the host need not wait for it.
func (c *Conn) try(ctx context.Context, handshake wire.Message, canStandIn func(status int) bool) (first *attempt, ended bool) {
	live := c.connection()
	first = c.begin(live, func(ctx context.Context) connection.Answer { return c.shakeHands(ctx, live, handshake) })
	defer context.AfterFunc(ctx, func() { first.cancel(context.Cause(ctx)) })()
	return first, first.faults.awaitServer(first.done, canStandIn)
}

func (c *Conn) initialize(ctx context.Context, request wire.Message) connection.Answer {
	c.endOutage()
	version := request.Param("protocolVersion").Str
	c.mu.Lock()
	probed, probeFailed := c.probed, c.probeFailed
	c.offered, c.probed, c.probeFailed = version, false, false
	c.mu.Unlock()
	failure, failedElsewhere := c.memory.takeFailedProbe(request.ClientInfo())
	if failedElsewhere && !probed && c.forbidsFallback() {
		return errorFor(request, failure)
	}

	// After a probe that failed, a stored answer would be a guess at the server's protocol.
	load := sync.OnceValue(func() stored {
		if probeFailed {
			return stored{}
		}
		return c.memory.initializeResult(version)
	})
	loggingIn := c.options.Login.AwaitsUser
	first, ended := c.try(ctx, request, func(status int) bool { return load().standsInFor(status) || loggingIn() })
	if ended {
		end := endingOf(first.answer)
		if end == accepted {
			c.noteInitialized()
			return first.answer
		}
		standsIn := end.isTrouble() && load().standsInFor(first.answer.Reply.Status()) || loggingIn()
		if !standsIn || ctx.Err() != nil {
			return first.answer
		}
	}

	told := load()
	if !told.exists() {
		told.Result = ownResult(cmp.Or(c.options.Config.ProtocolVersion, version), c.options.Config.Name)
	}
	o := newOutage(c, request, told)
	c.beginOutage(o, first)
	return resultFor(request, o.result)
}

func (c *Conn) noteInitialized() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.initialized = true
	c.heard.Store(true)
}

func (c *Conn) probe(ctx context.Context, request wire.Message) connection.Answer {
	key := answers.Key{Method: mcp.Discover, Version: request.DeclaredVersion()}
	load := sync.OnceValue(func() stored { return c.memory.load(key) })

	first, ended := c.try(ctx, request, func(status int) bool { return load().standsInFor(status) })
	end, status := away, 0
	if ended {
		end, status = endingOf(first.answer), first.answer.Reply.Status()
	}
	mayLogIn := end == needsLogin && c.options.Login.CanAskUser()
	standsIn := !ended || (end.isTrouble() || mayLogIn) && ctx.Err() == nil && load().standsInFor(status)
	failed := end == away && ctx.Err() == nil && !standsIn && c.forbidsFallback()
	c.mu.Lock()
	c.probed, c.probeFailed = true, failed
	c.mu.Unlock()

	client := request.ClientInfo()
	if failed {
		c.memory.noteFailedProbe(client, first.answer)
		return first.answer
	}
	c.memory.forgetFailedProbe(client)
	switch {
	case standsIn:
		return c.standInForProbe(request, load(), first)
	case mayLogIn:
		// The host goes on to initialize, which has the user log in.
		return connection.Failure(request, wire.MethodNotFound)
	case end == accepted:
		c.heard.Store(true)
	}
	return first.answer
}

func (c *Conn) standInForProbe(request wire.Message, probe stored, first *attempt) connection.Answer {
	switch {
	case probe.Error != nil:
		return errorFor(request, probe.Error)
	case !supports(probe.Result, request.DeclaredVersion()):
		return resultFor(request, probe.Result) // the host goes on with another handshake
	}
	o := newOutage(c, request, probe)
	c.beginOutage(o, first)
	return resultFor(request, o.result)
}

// forbidsFallback reports whether an initialize must fail after a probe that met an outage.
func (c *Conn) forbidsFallback() bool {
	return !c.options.Config.ProtocolFallback && c.options.Config.ProtocolVersion == ""
}

// startWithoutProbe serves a stateless host's first list or subscription. Such a host
// need send no probe, or may have sent it to another process.
func (c *Conn) startWithoutProbe(ctx context.Context, live *connection.Conn, request wire.Message, answer func(connection.Answer)) {
	sent, faults := followFaults(ctx)
	sent, cancel := context.WithCancel(sent)
	defer cancel()
	var a connection.Answer
	answered := make(chan struct{})
	go c.relay(sent, live, request, func(got connection.Answer) {
		a = got.Clone()
		close(answered)
	})

	standsIn := false
	decide := func(status int) (decided bool) {
		heard := c.heard.Load()
		standsIn = !heard && ctx.Err() == nil && c.beginStatelessOutage(request, status)
		return standsIn || heard
	}
	if faults.awaitServer(answered, decide) && endingOf(a).isTrouble() {
		decide(a.Reply.Status())
	}
	if standsIn {
		cancel()
		c.route(ctx, request, answer)
		return
	}
	<-answered
	answer(a)
}

// beginStatelessOutage begins one if the store can answer a stateless request that has got status, or none.
func (c *Conn) beginStatelessOutage(request wire.Message, status int) bool {
	version := request.DeclaredVersion()
	probe := c.memory.load(answers.Key{Method: mcp.Discover, Version: version})
	var items stored
	l, isList := listOf(request.Method)
	if isList {
		items = c.memory.list(l, version)
	}
	switch {
	case probe.Result == nil && items.exists():
		probe = stored{answers.Answer{Result: []byte(`{}`)}, items.saved} // this host has never sent a probe
	case !supports(probe.Result, version), isList && !items.exists() && !c.options.Login.AwaitsUser():
		return false
	}
	if !probe.standsInFor(status) {
		return false
	}
	c.beginOutage(newOutage(c, newRequest(mcp.Discover, request, nil), probe), nil)
	return true
}

// beginOutage has o connect, unless another outage does so already. first may be nil.
func (c *Conn) beginOutage(o *outage, first *attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outage != nil {
		o.stop()
		return
	}
	c.outage, o.attempt = o, first
	c.options.Client.Logger.Warn("resilientmcp: the server is not ready; answering in its place, and connecting meanwhile")
	c.work.Go(func() { o.connect(first) })
}

// endOutage drops any outage, for the host begins anew.
func (c *Conn) endOutage() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outage != nil {
		c.outage.stop()
		c.outage, c.live = nil, c.newConnection()
	}
}

// goLive ends o with the connection that it has made, and reports false if o has been dropped.
func (c *Conn) goLive(o *outage, conn *connection.Conn, lacking map[string]bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if o.ctx.Err() != nil {
		return false
	}
	c.live, c.outage, c.lacking = conn, nil, lacking
	c.initialized, c.early = !o.isStateless(), !o.isStateless()
	c.heard.Store(true)
	return true
}
