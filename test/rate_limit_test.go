package test

import (
	"strconv"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestResendsStopBehindALimitThatTheyKeepShut(t *testing.T) {
	// shut has the users' calls and all their resends refused for a while.
	shut := func(r *rig, users int) {
		r.Always(mcptest.Any, page(429))
		var clients []*client
		for i := range 10 {
			clients = append(clients, r.user(i%users).within(3*time.Second))
		}
		writeInEach(clients)
		r.Mend()
	}
	subtest(t, "until answers have paid for them", func(t *testing.T, r *rig) {
		shut(r, 10)
		c := r.user("new")
		assert.False(t, c.isResentAfterA429())
		assert.Len(t, r.observed(resilientmcp.EventBudgetSpent), 1)
		r.Next("resources/read", page(503))
		c.read().succeeded()
		for range 100 {
			c.read()
		}
		assert.True(t, c.isResentAfterA429())
	})
	subtest(t, "or 30 s have passed", func(t *testing.T, r *rig) {
		shut(r, 10)
		elapse(30 * time.Second)
		assert.True(t, r.user("new").isResentAfterA429())
	})
	subtest(t, "and not while it stays shut", func(t *testing.T, r *rig) {
		shut(r, 10)
		for range 3 {
			elapse(20 * time.Second)
			assert.False(t, r.user("new").isResentAfterA429())
		}
	})
	subtest(t, "as one user's tools do, once a whole window has passed in vain", func(t *testing.T, r *rig) {
		c := r.user("one")
		r.Always(mcptest.Any, page(429))
		var calls []func() reply
		for i := range 10 {
			calls = append(calls, start(func() reply { return c.tool(strconv.Itoa(i), "k") }))
			elapse(time.Second)
		}
		for _, call := range calls {
			call().didNotRun()
		}
		r.Mend()
		assert.False(t, c.isResentAfterA429())
	})
	subtest(t, "but not behind one user's own limit", func(t *testing.T, r *rig) {
		shut(r, 1)
		assert.True(t, r.user("new").isResentAfterA429())
	})
}
