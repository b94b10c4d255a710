package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

// waits are the ways in which a write can be waiting for the server.
var waits = map[string]struct {
	prepare    func(*client)
	mayHaveRun bool
}{
	"held":                    {func(c *client) { c.afterA502().Always(mcptest.Any, page(502)) }, false},
	"for a resend":            {func(c *client) { c.Always("tools/call", page(429).With("Retry-After", "20")) }, false},
	"for its look's recovery": {func(c *client) { c.afterA502().forget(); c.Always("initialize", hang) }, false},
	"for another's recovery":  {func(c *client) { c.forget(); c.Always("initialize", hang); start(c.read) }, false},
	"for its own recovery":    {func(c *client) { c.forget(); c.Always("initialize", hang) }, true},
	"for a check":             {func(c *client) { c.Next("tools/call", page(404)); c.onCheck(hang) }, true},
}

func TestShutdownEndsEveryWait(t *testing.T) {
	for name, tc := range waits {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			tc.prepare(c)
			write := start(c.write)
			elapse(500 * time.Millisecond)
			r.shutDown()
			got := write()
			assert.Equal(t, 500*time.Millisecond, got.took)
			assert.Equal(t, tc.mayHaveRun, got.failed().Get("data.mayHaveRun").Bool())

			sent := r.fromNow()
			elapse(0)
			assert.Empty(t, transportGoroutines())
			elapse(time.Minute)
			assert.Empty(t, sent())
		}, resilientmcp.WithRetryWindow(time.Minute))
	}
	subtest(t, "for a resume", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", stream("id: 1\nretry: 10000\ndata:\n\n").Then(drop))
		write := start(c.write)
		r.shutDown()
		got := write()
		got.mayHaveRun()
		assert.Zero(t, got.took)
		assert.Zero(t, r.count("GET"))
	})
	subtest(t, "for a reconnect", func(t *testing.T, r *rig) {
		listening := r.connect().listen()
		r.restart()
		r.shutDown()
		elapse(time.Minute)
		assert.Equal(t, 1, r.count("GET"))
		assert.True(t, listening.isOpen())
	})
}

func TestAWriteWaitsForNothingPastResendUntil(t *testing.T) {
	for name, tc := range waits {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			tc.prepare(c)
			got := c.in(resilientmcp.ResendUntil(c.ctx, time.Now().Add(time.Second))).write()
			assert.LessOrEqual(t, got.took, time.Second)
			assert.Equal(t, tc.mayHaveRun, got.failed().Get("data.mayHaveRun").Bool())
		})
	}
}

func TestShutdownLetsAttemptsGoOn(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", after(time.Minute, pass))
		slow := start(c.write)
		c.afterA502()
		r.shutDown()

		sent := r.fromNow()
		r.Next("resources/read", page(503))
		c.write().succeeded()
		c.read().failed()
		c.notify("notifications/cancelled", `{"requestId":99}`)
		slow().succeeded()
		c.delete()
		assert.Equal(t, []string{"tools/call", "resources/read", "notifications/cancelled", "DELETE"}, sent())
		assert.Empty(t, r.server.Sessions())
	})
}

func TestShutdownKeepsTheGuards(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect().withState().afterA502()
		c.loseUnnoticed()
		r.shutDown()
		c.write().lostState()
		tracked, outcome := c.tracked()
		tracked.tool("write", "first").failed()
		assert.ErrorIs(t, outcome().Err, resilientmcp.ErrRepeated)
	}, resilientmcp.WithRepeatGuard(time.Minute))
}

func TestShutdownLetsNoWriteOfAnotherTransportIntoAnOutage(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		inner := r.http
		outer := resilientmcp.NewTransport(inner.Transport)
		c := r.discovered().afterA502()
		r.outage(page(502))
		r.http = &http.Client{Transport: outer}
		first := start(c.write)
		r.http = inner
		second := start(c.write)
		elapse(time.Second)
		outer.Shutdown()
		first().didNotRun()
		second().succeeded()
	})
}

func TestASubscriptionAfterShutdownFailsAtItsFirstFault(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.discovered()
		r.shutDown()
		r.Always("subscriptions/listen", page(502))
		s := r.subscribeTo(toolsFilter)
		elapse(time.Hour)
		assert.False(t, s.isOpen())
	})
}
