package test

import (
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnOutageIsToldWhenItBegins(t *testing.T) {
	for name, outage := range map[string]mcptest.Fault{"502": page(502), "a reset": drop, "a router's 404": text(404, "404 page not found")} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("resources/read", after(10*time.Second, pass))
			draining := start(c.read)
			elapse(time.Millisecond)
			r.outageFor(20*time.Second, outage)
			first, second := start(c.write), start(c.write)

			elapse(1900 * time.Millisecond)
			assert.Empty(t, r.observed(resilientmcp.EventDown))
			elapse(1700 * time.Millisecond)
			require.Len(t, r.observed(resilientmcp.EventDown), 1)
			require.Error(t, r.observed(resilientmcp.EventDown)[0].Err)
			assert.Contains(t, r.logged(), `level=WARN msg="resilientmcp: down"`)

			draining().succeeded()
			assert.Empty(t, r.observed(resilientmcp.EventUp))
			first()
			second().succeeded()
			assert.Len(t, r.observed(resilientmcp.EventDown), 1)
			assert.Len(t, r.observed(resilientmcp.EventUp), 1)
			assert.Contains(t, r.logged(), `level=INFO msg="resilientmcp: up"`)
		}, resilientmcp.WithRetryWindow(time.Minute))
	}
}

func TestWhatIsNoOutage(t *testing.T) {
	for name, faults := range map[string][]mcptest.Fault{
		"two failures":           times(2, page(502)),
		"failures among answers": {page(502), page(502), pass, page(502), page(502), pass},
		"failures among 500s":    {page(502), page(502), page(500), page(502), page(502)},
		"a rate limit":           times(6, page(429)),
		"a hang":                 times(6, hang),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.discovered()
			r.Next("resources/read", faults...)
			for range faults {
				c.within(50 * time.Millisecond).read()
				elapse(5 * time.Second)
			}
			c.read()
			assert.Empty(t, r.observed(resilientmcp.EventDown))
			assert.Empty(t, r.observed(resilientmcp.EventUp))
		})
	}
	subtest(t, "a lost session", func(t *testing.T, r *rig) {
		c := r.connect()
		r.forget()
		for range 5 {
			c.read()
			elapse(time.Second)
		}
		assert.Empty(t, r.observed(resilientmcp.EventDown))
	}, resilientmcp.WithoutSessionRecovery())
}

func TestAStreamThatOpensEndsARunOfTrouble(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.discovered()
		for range 3 {
			r.Next("subscriptions/listen", acknowledge(toolsFilter).Then(after(time.Hour, drop)), page(502))
		}
		r.Always("subscriptions/listen", acknowledge(toolsFilter).Then(hang))
		r.subscribeTo(toolsFilter)
		elapse(10 * time.Hour)
		assert.Empty(t, r.observed(resilientmcp.EventDown))
	})
}
