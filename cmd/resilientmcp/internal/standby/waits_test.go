package standby

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// storeOldTool leaves a store whose one tool the server no longer has.
func (r *rig) storeOldTool() {
	r.Next("tools/list", result(`{"tools":[{"name":"old"}]}`))
	r.usedYesterday(initialize, listTools, listPrompts)
}

func TestServerThatFailsTwiceIsStoodInForAtOnce(t *testing.T) {
	for name, fail := range map[string]func(*rig){
		"refused": func(r *rig) { r.network.Down() },
		"dropped": func(r *rig) { r.Always(mcptest.Any, mcptest.Drop) },
		"503":     func(r *rig) { r.Always(mcptest.Any, mcptest.ErrorPage(503)) },
		"429":     func(r *rig) { r.Always(mcptest.Any, mcptest.ErrorPage(429)) },
		"a page":  func(r *rig) { r.Always(mcptest.Any, mcptest.ErrorPage(200)) },
		"404":     func(r *rig) { r.Always(mcptest.Any, mcptest.ErrorPage(404)) },
	} {
		run(t, func(r *rig) {
			r.storeOldTool()
			fail(r)
			h, start := r.start(), time.Now()
			h.connect()
			assert.Equal(t, `["old"]`, toolNames(h.ask(listTools)), name)
			assert.Less(t, time.Since(start), 500*time.Millisecond, name)
		})
	}
}

func TestStatelessServerThatRefusesConnectionsIsStoodInForAtOnce(t *testing.T) {
	for _, requests := range [][]string{{probe, modern("tools/list", "")}, {modern("tools/list", "")}} {
		run(t, func(r *rig) {
			r.serveStateless("old")
			r.usedYesterday(requests...)
			r.network.Down()
			h, start := r.start(), time.Now()
			for _, request := range requests {
				assert.True(t, h.ask(request).Get("result").Exists())
			}
			assert.Less(t, time.Since(start), 500*time.Millisecond)
		})
	}
}

func TestFirstListWaitsForASlowServersOwn(t *testing.T) {
	run(t, func(r *rig) {
		r.storeOldTool()
		r.coldUntil(6 * time.Second)
		h := r.start()
		_, took := h.timed(initialize)
		assert.Equal(t, serversTime, took)
		_, took = h.timed(listPrompts)
		assert.Zero(t, took, "no other list waits")
		assert.Equal(t, `["read","write"]`, toolNames(h.ask(listTools)))
	})
}

func TestFirstListWaitsUntilFourSecondsAfterTheHandshake(t *testing.T) {
	for _, slow := range []string{mcptest.Any, "tools/list"} {
		run(t, func(r *rig) {
			r.storeOldTool()
			r.Next("initialize", mcptest.After(3*time.Second, mcptest.Pass))
			r.Always(slow, mcptest.After(20*time.Second, mcptest.Pass))
			h := r.start()
			h.connect()
			time.Sleep(time.Second)
			tools, took := h.timed(listTools)
			assert.Equal(t, `["old"]`, toolNames(tools))
			assert.Equal(t, 3*time.Second, took)
			_, took = h.timed(listTools)
			assert.Zero(t, took, "the second does not wait")
			assert.Contains(t, h.heard(time.Minute), toolsChanged)
		})
	}
}

func TestListThatIsNotStoredFailsAtOnceAndIsAnnouncedLater(t *testing.T) {
	run(t, func(r *rig) {
		r.usedYesterday(initialize, listTools)
		r.Always("prompts/list", result(`{"prompts":[{"name":"p"}]}`))
		r.coldUntil(10 * time.Second)
		h := r.start()
		h.connect()
		prompts, took := h.timed(listPrompts)
		assertNotRun(t, prompts, "has not answered")
		assert.Zero(t, took)
		assert.Equal(t, []string{"notifications/prompts/list_changed"}, h.heard(time.Minute))
	})
}

// startDuringALogin returns a host of a server that has never answered, and now wants a login.
func (r *rig) startDuringALogin() *host {
	r.user.canBeAsked.Store(true)
	r.user.isLoggingIn.Store(true)
	r.Always(mcptest.Any, unauthorized)
	h := r.start()
	h.connect()
	return h
}

func TestFirstListWaitsForALogin(t *testing.T) {
	run(t, func(r *rig) {
		h := r.startDuringALogin()
		_, took := h.timed(listPrompts)
		assert.Zero(t, took, "no other list waits")
		time.AfterFunc(15*time.Second, func() {
			r.Mend()
			r.user.isLoggingIn.Store(false)
		})
		assert.Equal(t, `["read","write"]`, toolNames(h.ask(listTools)))
	})
}

func TestFirstListIsEmptyIfTheLoginTakesTooLong(t *testing.T) {
	for want, ask := range map[time.Duration]func(*host, string) (gjson.Result, time.Duration){
		20 * time.Second: (*host).timed,
		4 * time.Second:  (*host).timedAsPython,
	} {
		run(t, func(r *rig) {
			tools, took := ask(r.startDuringALogin(), listTools)
			assert.JSONEq(t, `{"tools":[]}`, tools.Get("result").Raw)
			assert.Equal(t, want, took)
		})
	}
}

func TestCallWaitsOutAColdStart(t *testing.T) {
	for name, c := range map[string]struct {
		cold, window, failsAfter time.Duration
	}{
		"within 30 s":            {cold: 32 * time.Second},
		"past 30 s":              {cold: 34 * time.Second, failsAfter: 30 * time.Second},
		"within a longer window": {cold: 100 * time.Second, window: 2 * time.Minute},
		"past a shorter window":  {cold: 20 * time.Second, window: 8 * time.Second, failsAfter: 8 * time.Second},
	} {
		run(t, func(r *rig) {
			r.usedYesterday(initialize)
			if c.window > 0 {
				r.config.RetryWindow, r.config.RetryWindowGiven = c.window, true
			}
			r.coldUntil(c.cold)
			h := r.start()
			h.connect()
			response, took := h.timed(toolCall)
			if c.failsAfter > 0 {
				assertNotRun(t, response, "has not answered")
				assert.Equal(t, c.failsAfter, took, name)
			} else {
				assert.Equal(t, "k", response.Get("result.key").Str, name)
			}
			assert.Len(t, r.Seen("initialize"), 2, name)
		})
	}
}

func TestPythonsCallDoesNotWaitOutAColdStartOrALogin(t *testing.T) {
	for says, start := range map[string]func(*rig) *host{
		"logging in": (*rig).startDuringALogin,
		"has not answered": func(r *rig) *host {
			r.usedYesterday(initialize)
			r.coldUntil(8 * time.Second)
			h := r.start()
			h.connect()
			return h
		},
	} {
		run(t, func(r *rig) {
			response, took := start(r).timedAsPython(toolCall)
			assertNotRun(t, response, says)
			assert.NotContains(t, response.Get("error.message").Str, "--")
			assert.Equal(t, 4*time.Second, took)
			time.Sleep(time.Minute)
			assert.Empty(t, r.Seen("tools/call"))
		})
	}
}

func TestOneHandshakeIsUnderWayAtATime(t *testing.T) {
	run(t, func(r *rig) {
		r.usedYesterday(initialize)
		r.Always(mcptest.Any, mcptest.Hang)
		h := r.start()
		h.connect()
		for range 10 {
			h.ask(toolCall)
			synctest.Wait()
			open := slices.DeleteFunc(r.Seen("initialize"), func(req *mcptest.Request) bool { return req.Context().Err() != nil })
			assert.Len(t, open, 1)
		}
	})
}

func TestNotFoundIsStoodInForOnlyWithinADay(t *testing.T) {
	for _, requests := range [][]string{{initialize}, {probe}, {modern("tools/list", "")}} {
		run(t, func(r *rig) {
			if requests[0] != initialize {
				r.serveStateless("write")
			}
			r.usedYesterday(requests...)
			r.Always(mcptest.Any, mcptest.ErrorPage(404))
			h := r.start()
			assert.True(t, h.ask(requests[0]).Get("result").Exists())
			h.conn.Close()
			time.Sleep(9 * time.Hour)
			assert.Contains(t, r.start().ask(requests[0]).Get("error.message").Str, "404")
		})
	}
}

func TestLateNotFoundEndsAnOldHandshakesStandingIn(t *testing.T) {
	run(t, func(r *rig) {
		r.storeOldTool()
		time.Sleep(9 * time.Hour)
		r.Always(mcptest.Any, mcptest.After(3*time.Second, mcptest.ErrorPage(404)))
		h := r.start()
		h.connect()
		assertNotRun(t, h.ask(listTools), "404")
	})
}

func TestCallThatFailsWithTheProbeHasItsAdviceApart(t *testing.T) {
	run(t, func(r *rig) {
		r.serveStateless("write")
		r.usedYesterday(probe)
		r.Always(mcptest.Any, mcptest.ErrorPage(503).With("Retry-After", "120"))
		h := r.start()
		h.ask(probe)
		failure := h.ask(modern("tools/call", `"name":"write",`)).Get("error")
		assert.Contains(t, failure.Get("message").Str, "503")
		assert.NotContains(t, failure.Get("message").Str, "--")
	})
}
