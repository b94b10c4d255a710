package bridge

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func runWith(t *testing.T, change func(*upstream.Config), test func(*rig)) {
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t)
		change(&r.config)
		r.start(r.stdout)
		r.connect()
		test(r)
	})
}

func TestStatelessToolsGoOnInANewSession(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		runWith(t, func(c *upstream.Config) { c.StatelessTools = stateless }, func(r *rig) {
			r.send(toolCall(1))
			r.next()
			r.server.Forget()
			r.send(`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`)
			time.Sleep(time.Minute)
			r.stdout.take()
			r.send(toolCall(3))
			assert.Equal(t, !stateless, r.next().Get("error.data.stateLost").Bool())
		})
	}
}

func TestRepeatGuardRefusesTheSameCall(t *testing.T) {
	runWith(t, func(c *upstream.Config) { c.RepeatGuard = time.Minute }, func(r *rig) {
		r.Next("tools/call", mcptest.ErrorPage(502))
		for range 2 {
			r.send(toolCall(1))
			assert.True(t, r.next().Get("error.data.mayHaveRun").Bool())
		}
		assert.Len(t, r.Seen("tools/call"), 1)
	})
}

func TestHeldCallIsLogged(t *testing.T) {
	runWith(t, func(c *upstream.Config) { c.Verbose = true }, func(r *rig) {
		r.Next("tools/call", mcptest.ErrorPage(502))
		for id := range 2 {
			r.send(toolCall(id))
			r.next()
		}
		assert.Contains(t, strings.Join(r.logs.take(), ""), "resilientmcp: hold")
	})
}
