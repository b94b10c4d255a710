package bridge

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

var pythonsInitialize = strings.Replace(initialize, `"name":"host"`, `"name":"mcp"`, 1)

func (r *rig) connectAsPython() {
	r.send(pythonsInitialize, initialized)
	require.True(r.t, r.next().Get("result").Exists())
}

// requireFailsUnrun sends a tool call, which must fail within 4 s and never run.
func (r *rig) requireFailsUnrun() {
	r.t.Helper()
	start := time.Now()
	r.send(toolCall(1))
	failure := r.next().Get("error")
	assert.LessOrEqual(r.t, time.Since(start), 4*time.Second)
	assert.Contains(r.t, failure.Get("message").Str, "it did not run")
	assert.NotContains(r.t, failure.Get("message").Str, "--retry-window")
	assert.Equal(r.t, "false", failure.Get("data.mayHaveRun").Raw)
	time.Sleep(time.Minute)
	assert.Zero(r.t, r.server.TakeRuns("k1"))
}

func TestPythonsWriteDoesNotOutwaitTheHandshake(t *testing.T) {
	run(t, func(r *rig) {
		r.Next("initialize", mcptest.After(6*time.Second, mcptest.Pass))
		r.send(pythonsInitialize)
		r.requireFailsUnrun()
		assert.Contains(t, strings.Join(r.logs.take(), ""), "--retry-window")
	})
}

func TestPythonsWriteDoesNotOutwaitARetryAfter(t *testing.T) {
	run(t, func(r *rig) {
		r.connectAsPython()
		r.Next("tools/call", mcptest.ErrorPage(429).With("Retry-After", "6"))
		r.requireFailsUnrun()
	})
}

func TestPythonsWriteDoesNotOutwaitALookOrARecovery(t *testing.T) {
	for _, isLost := range []bool{false, true} {
		run(t, func(r *rig) {
			r.connectAsPython()
			time.Sleep(time.Second)
			r.network.Down()
			time.Sleep(time.Millisecond) // the end of each connection is seen
			if isLost {
				r.server.Forget()
				r.Always("initialize", mcptest.After(6*time.Second, mcptest.Pass))
				r.network.Up()
			}
			time.AfterFunc(6*time.Second, r.network.Up)
			r.requireFailsUnrun()
		})
	}
}

func TestPythonsWriteDoesNotOutwaitALoginOrARenewal(t *testing.T) {
	for _, hasLogin := range []bool{false, true} {
		runAsMachine(t, func(r *rig) {
			if hasLogin {
				r.Next("initialize", unauthorized)
			}
			r.connectAsPython()
			r.tokenDelay.Store(int64(6 * time.Second))
			r.Next("tools/call", unauthorized)
			r.requireFailsUnrun()
			r.send(toolCall(2))
			assert.Equal(t, "k2", r.next().Get("result.key").Str)
		})
	}
}

func TestPythonsWriteDoesNotOutwaitAConnection(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.dialsEachTime = true
		r.start(r.stdout)
		r.connectAsPython()
		time.Sleep(time.Second)
		r.dialDelay.Store(int64(6 * time.Second))
		r.requireFailsUnrun()
		r.dialDelay.Store(0)
	})
}

func TestPythonsWriteThatWasSentIsNotCut(t *testing.T) {
	run(t, func(r *rig) {
		r.connectAsPython()
		r.Next("tools/call", mcptest.After(time.Minute, mcptest.Pass))
		r.send(toolCall(1))
		assert.Equal(t, "k1", r.next().Get("result.key").Str)
	})
}

func TestOtherWritesWaitOutARetryAfter(t *testing.T) {
	for handshake, windowGiven := range map[string]bool{initialize: false, pythonsInitialize: true} {
		bubble.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.config.RetryWindowGiven = windowGiven
			r.start(r.stdout)
			r.send(handshake, initialized)
			r.next()
			r.Next("tools/call", mcptest.ErrorPage(429).With("Retry-After", "6"))
			r.send(toolCall(1))
			assert.Equal(t, "k1", r.next().Get("result.key").Str)
		})
	}
}

func TestOnlyPythonsFirstListIsBounded(t *testing.T) {
	run(t, func(r *rig) {
		r.connectAsPython()
		for _, isAnswered := range []bool{false, true} {
			r.Next("tools/list", mcptest.ErrorPage(429).With("Retry-After", "6"))
			r.send(listTools)
			assert.Equal(t, isAnswered, r.next().Get("result").Exists())
		}
	})
}
