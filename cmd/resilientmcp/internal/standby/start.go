package standby

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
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

	// loginPoll is how often a handshake that is still unanswered asks whether it waits for the user.
	loginPoll = 100 * time.Millisecond
)

// An attempt is one sending of the host's handshake.
type attempt struct {
	conn   *connection.Conn
	cancel context.CancelCauseFunc
	done   chan struct{}
	answer connection.Answer // set before done is closed
}

// begin starts an attempt, which may outlive the host's request.
func (c *Conn) begin(conn *connection.Conn, ask func(context.Context) connection.Answer) *attempt {
	ctx, cancel := context.WithCancelCause(c.ctx)
	a := &attempt{conn: conn, cancel: cancel, done: make(chan struct{})}
	c.work.Go(func() {
		a.answer = ask(ctx)
		close(a.done)
	})
	return a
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

// try sends the host's handshake. It returns when that has ended, or when the server is
// late and canStandIn says that the host need not wait for it.
func (c *Conn) try(ctx context.Context, handshake wire.Message, canStandIn func() bool) (first *attempt, ended bool) {
	live := c.connection()
	first = c.begin(live, func(ctx context.Context) connection.Answer { return c.shakeHands(ctx, live, handshake) })
	defer context.AfterFunc(ctx, func() { first.cancel(context.Cause(ctx)) })()
	for wait := serversTime; ; wait = loginPoll {
		select {
		case <-first.done:
			return first, true
		case <-time.After(wait):
		}
		if canStandIn() {
			return first, false
		}
	}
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

	// After a probe that failed, a stored answer would be a guess at the server's era.
	load := sync.OnceValue(func() []byte {
		if probeFailed {
			return nil
		}
		return c.memory.initializeResult(version)
	})
	first, ended := c.try(ctx, request, func() bool { return load() != nil || c.options.Login.AwaitsUser() })
	if ended {
		end := endingOf(first.answer)
		if end == accepted {
			c.noteInitialized()
			return first.answer
		}
		standsIn := end.isTrouble() && load() != nil || c.options.Login.AwaitsUser()
		if !standsIn || ctx.Err() != nil {
			return first.answer
		}
	}

	result, made := load(), false
	if result == nil {
		result, made = ownResult(cmp.Or(c.options.Config.ProtocolVersion, version), c.options.Config.Name), true
	}
	o := newOutage(c, request, result, made)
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
	load := sync.OnceValues(func() (answers.Answer, bool) { return c.memory.load(key) })
	isStored := func() bool { _, found := load(); return found }

	first, ended := c.try(ctx, request, isStored)
	end := away
	if ended {
		end = endingOf(first.answer)
	}
	mayLogIn := end == needsLogin && c.options.Login.CanAskUser()
	standsIn := (end.isTrouble() || mayLogIn) && ctx.Err() == nil && isStored()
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
		stored, _ := load()
		return c.standInForProbe(request, stored, first)
	case mayLogIn:
		// The host goes on to initialize, which has the user log in.
		return connection.Failure(request, wire.MethodNotFound)
	case end == accepted:
		c.heard.Store(true)
	}
	return first.answer
}

func (c *Conn) standInForProbe(request wire.Message, stored answers.Answer, first *attempt) connection.Answer {
	switch {
	case stored.Error != nil:
		return errorFor(request, stored.Error)
	case !supports(stored.Result, request.DeclaredVersion()):
		return resultFor(request, stored.Result) // the host goes on with another handshake
	}
	o := newOutage(c, request, stored.Result, false)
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
	var replaced atomic.Bool
	sent, cancel := context.WithCancel(ctx)
	defer cancel()
	standIn := sync.OnceFunc(func() {
		if !c.heard.Load() && ctx.Err() == nil && c.canStandIn(request) {
			replaced.Store(true)
			cancel()
		}
	})
	late := time.AfterFunc(serversTime, standIn)
	c.relay(sent, live, request, func(a connection.Answer) {
		if !late.Stop() || endingOf(a).isTrouble() {
			standIn()
		}
		if !replaced.Load() {
			answer(a)
		}
	})
	if replaced.Load() {
		c.Call(ctx, request, answer)
	}
}

// canStandIn reports whether the store can answer a stateless request, and if so begins an outage.
func (c *Conn) canStandIn(request wire.Message) bool {
	version := request.DeclaredVersion()
	probe, _ := c.memory.load(answers.Key{Method: mcp.Discover, Version: version})
	l, isList := listOf(request.Method)
	hasList := isList && c.memory.list(l, version) != nil
	result := probe.Result
	switch {
	case result == nil && hasList:
		result = []byte(`{}`) // this host has never sent a probe
	case !supports(result, version), isList && !hasList && !c.options.Login.AwaitsUser():
		return false
	}
	c.beginOutage(newOutage(c, newRequest(mcp.Discover, request, nil), result, false), nil)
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
	c.outage = o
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
