package test

import (
	"fmt"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestAConnectionThatIsAboutToCloseTakesNoWrite(t *testing.T) {
	const ms = time.Millisecond
	for _, tc := range []struct {
		keepAlive       string
		roundTrip, idle time.Duration
		reused          bool
	}{
		{"timeout=5", 0, 3900 * ms, true},
		{"timeout=5", 0, 4100 * ms, false},
		{"timeout=5", 0, 20000 * ms, false},
		{"timeout=5", 500 * ms, 3400 * ms, true},
		{"timeout=5", 500 * ms, 3600 * ms, false},
		{"timeout=20, max=100", 0, 5000 * ms, true},
		{"max=100, Timeout=20", 0, 19500 * ms, false},
		{"timeout=1", 0, 10 * ms, true},
		{"timeout=soon", 0, 5000 * ms, false},
		{"", 0, 3900 * ms, true},
		{"", 0, 4100 * ms, false},
		{"", 0, 6900 * ms, false},
		{"", 0, 7100 * ms, true},
	} {
		for stack, use := range stacks {
			subtest(t, fmt.Sprint(tc, "/", stack), func(t *testing.T, r *rig) {
				use(r, r.network.Transport())
				r.Always(mcptest.Any, after(tc.roundTrip, pass.With("Keep-Alive", tc.keepAlive)))
				c, outcome := r.connect().tracked()
				elapse(tc.idle)
				assert.Equal(t, tc.roundTrip, c.write().succeeded().took)
				assert.Equal(t, tc.reused, r.last("tools/call").Connection() == 1)
				assert.Equal(t, 1, r.count("tools/call"))
				assert.Equal(t, 1, outcome().Attempts)
				assert.Empty(t, r.observed(resilientmcp.EventResend))
			})
		}
	}
}

func TestAWriteAvoidsAConnectionThatGunicornIsAboutToClose(t *testing.T) {
	for _, tc := range []struct {
		server, keepAlive string
		idle              time.Duration
		reused            bool
	}{
		{"gunicorn", "", 1400 * time.Millisecond, true},
		{"gunicorn", "", 1600 * time.Millisecond, false},
		{"Uvicorn/0.40", "", 2400 * time.Millisecond, false},
		{"uvicorn", "", 2600 * time.Millisecond, true},
		{"uvicorn", "", 5 * time.Second, false},
		{"uvicorn", "timeout=20", 2 * time.Second, true},
		{"nginx", "", 2 * time.Second, true},
	} {
		subtest(t, fmt.Sprint(tc), func(t *testing.T, r *rig) {
			r.Always(mcptest.Any, pass.With("Server", tc.server).With("Keep-Alive", tc.keepAlive))
			c := r.connect()
			elapse(tc.idle)
			c.write().succeeded()
			assert.Equal(t, tc.reused, r.last("tools/call").Connection() == 1)
		})
	}
}

func TestAWritePassesOverAWholePoolThatIsAboutToClose(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("resources/read", after(time.Second, pass))
		together(90, c.read)
		elapse(5 * time.Second)
		c.write().succeeded()
		assert.Equal(t, 91, r.last("tools/call").Connection())
		assert.Equal(t, 1, r.takeRuns("k"))
	})
}

func TestWhatMayTakeAnIdleConnectionAtAnyTime(t *testing.T) {
	subtest(t, "a read", func(t *testing.T, r *rig) {
		c := r.connect()
		elapse(5 * time.Second)
		c.read().succeeded()
		assert.Equal(t, 1, r.network.Dials())
	})
	subtest(t, "a write over HTTP/2", func(t *testing.T, r *rig) {
		r.wrap(r.network.HTTP2Transport())
		c := r.connect()
		elapse(5 * time.Second)
		c.write().succeeded()
		assert.Equal(t, 1, r.network.Dials())
	})
}

func TestAnAttemptTimeoutLeavesOtherHostsConnectionsAlone(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		other := r.client().at("http://other.test/mcp").connect()
		r.Next("tools/call", hang)
		r.connect().write().mayHaveRun()
		other.read().succeeded()
		assert.Equal(t, 1, r.last("resources/read").Connection())
	}, resilientmcp.WithAttemptTimeout(time.Second))
}
