package test

import (
	"strconv"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestMayHaveRunCoversEveryWriteOfItsContext(t *testing.T) {
	for name, tc := range map[string]struct {
		first      func(*client) reply
		fault      mcptest.Fault
		mayHaveRun bool
	}{
		"a write that ran":          {(*client).write, pass, true},
		"a write that may have run": {(*client).write, page(500), true},
		"a write that did not":      {(*client).write, turnedAwayForAnHour, false},
		"a write that met a 401":    {(*client).write, loginChallenge, false},
		"a read":                    {(*client).read, pass, false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			outer, all := r.connect().tracked()
			r.Next(mcptest.Any, tc.fault, turnedAwayForAnHour)
			first, _ := outer.tracked()
			tc.first(first)
			second, latest := outer.tracked()
			second.tool("other", "k").didNotRun()

			assert.Equal(t, tc.mayHaveRun, all().MayHaveRun)
			assert.Equal(t, !tc.mayHaveRun, all().SafeToRetry())
			assert.Equal(t, 429, all().StatusCode)
			assert.True(t, latest().SafeToRetry())
		})
	}
	subtest(t, "a write that is under way", func(t *testing.T, r *rig) {
		c, outcome := r.connect().tracked()
		r.Next("tools/call", after(time.Second, pass), turnedAwayForAnHour)
		slow := start(c.write)
		c.write().didNotRun()
		assert.False(t, outcome().SafeToRetry())
		slow()
	})
}

func TestALaterRoundOfACallMayHaveRun(t *testing.T) {
	for field, params := range continuations {
		for name, fail := range map[string]func(*client){
			"turned away":   func(c *client) { c.Always("tools/call", turnedAwayForAnHour) },
			"no connection": func(c *client) { c.network.Down() },
			"held":          func(c *client) { c.afterA502().Always(mcptest.Any, page(502)) },
		} {
			subtest(t, field+"/"+name, func(t *testing.T, r *rig) {
				fail(r.client().stateless())
				c, outcome := r.client().stateless().tracked()
				c.call("tools/call", params).mayHaveRun()
				assert.True(t, outcome().MayHaveRun)
				assert.False(t, outcome().SafeToRetry())
			})
		}
		subtest(t, field+"/is still resent on proof", func(_ *testing.T, r *rig) {
			r.Next("tools/call", page(429))
			r.client().stateless().call("tools/call", params).succeeded()
		})
	}
}

func TestSafeToRetry(t *testing.T) {
	assert.False(t, resilientmcp.Outcome{}.SafeToRetry())
	for name, tc := range map[string]struct {
		fault mcptest.Fault
		call  func(*client) reply
		safe  bool
	}{
		"a success":                 {pass, (*client).write, false},
		"a tool's error":            {rpcError(200, "$id", -32603, "oops"), (*client).write, false},
		"a write that may have run": {page(502), (*client).write, false},
		"a write that was left":     {hang, (*client).write, false},
		"a write that did not run":  {page(429), (*client).write, true},
		"a read that did not run":   {page(429), (*client).read, true},
		"a read that got a 502":     {page(502), (*client).read, true},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c, outcome := r.connect().within(time.Minute).tracked()
			r.Always(mcptest.Any, tc.fault)
			tc.call(c)
			assert.Equal(t, tc.safe, outcome().SafeToRetry())
		})
	}
	subtest(t, "lost state, and then a read that did not run", func(t *testing.T, r *rig) {
		c := r.connect().withState()
		c.loseUnnoticed()
		c, outcome := c.tracked()
		c.write().lostState()
		r.Next("tools/list", turnedAwayForAnHour)
		c.list().failed()
		assert.False(t, outcome().SafeToRetry())
	})
}

func TestEventsAndReportsSayWhetherAWriteMayHaveRun(t *testing.T) {
	for mayHaveRun, fault := range map[bool]mcptest.Fault{true: page(502), false: turnedAwayForAnHour} {
		subtest(t, strconv.FormatBool(mayHaveRun), func(t *testing.T, r *rig) {
			reports := r.watch()
			c := r.connect()
			reports.take()
			r.Next("tools/call", fault)
			c.write().failed()
			assert.Equal(t, mayHaveRun, reports.takeOne(t).MayHaveRun)
			assert.Equal(t, mayHaveRun, r.observed(resilientmcp.EventFailure)[0].MayHaveRun)
		})
	}
}
