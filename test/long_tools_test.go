package test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestALongToolFinishesBehindAGatewayThatCutsIdleStreams(t *testing.T) {
	for name, ways := range map[string]mcptest.Ways{"Python": mcptest.Python, "C#": mcptest.CSharp} {
		for _, idle := range []time.Duration{3 * time.Second, 30 * time.Second, time.Minute} {
			for _, toolTime := range []time.Duration{3 * time.Minute, 9 * time.Minute} {
				subtest(t, fmt.Sprint(name, "/cut after ", idle, "/", toolTime), func(t *testing.T, r *rig) {
					r.serve(&mcptest.SDK{Ways: ways, ToolTime: toolTime})
					r.Always(mcptest.Any, mcptest.CutIdle(idle))
					got := r.connect().writeRunsOnce().succeeded()
					assert.InDelta(t, toolTime.Seconds(), got.took.Seconds(), 2)
					assert.Len(t, got.messages(), 2)
					assert.Empty(t, r.observed(resilientmcp.EventFailure))
				})
			}
		}
	}
}

func TestAServerThatAsksToBePolled(t *testing.T) {
	for _, poll := range []time.Duration{time.Second, 20 * time.Second} {
		subtest(t, "every "+poll.String(), func(t *testing.T, r *rig) {
			r.serve(&mcptest.SDK{Ways: mcptest.CSharp, ToolTime: 5*time.Minute - 1, Poll: poll})
			assert.Equal(t, 5*time.Minute, r.connect().writeRunsOnce().succeeded().took)
			assert.Equal(t, []float64{poll.Seconds()}, slices.Compact(r.gaps("GET")))
		})
	}
}

func TestACutReplyFromAServerThatCannotReplayEnds(t *testing.T) {
	for name, tc := range map[string]struct {
		ways        mcptest.Ways
		least, most time.Duration // after the cut
	}{
		"Java":   {mcptest.Java, time.Minute, time.Minute + time.Second},
		"Rust":   {mcptest.Rust, 6 * time.Second, 10 * time.Second},
		"Python": {mcptest.PythonForgetful, 6 * time.Second, 10 * time.Second},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			const cut = 10 * time.Second
			r.serve(&mcptest.SDK{Ways: tc.ways, ToolTime: 20 * time.Second})
			r.Next("tools/call", mcptest.CutIdle(cut))
			c := r.connect().within(24 * time.Hour)
			got := c.writeRunsOnce()
			got.failed()
			assert.GreaterOrEqual(t, got.took-cut, tc.least)
			assert.LessOrEqual(t, got.took-cut, tc.most)
			c.writeRunsOnce().succeeded()
		})
	}
}

func TestASilentResumeStartsAfreshEverLessOften(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		r.Next("GET", append(times(7, stream("").Then(hang)), theRest)...)
		r.connect().writeRunsOnce().succeeded()
		assert.InDeltaSlice(t, []float64{5, 10, 20, 40, 60, 60, 60}, r.gaps("GET"), 0.5)
	})
}

func TestWhichEndsOfAResumeAreFailures(t *testing.T) {
	for name, tc := range map[string]struct {
		end     mcptest.Fault
		failure bool
	}{
		"a cut after 2 s":         {stream("").Then(after(2*time.Second, drop)), false},
		"no headers, and a cut":   {after(2*time.Second, drop), false},
		"a 502 after 2 s":         {after(2*time.Second, page(502)), false},
		"a 504 after 2 s":         {after(2*time.Second, page(504)), false},
		"an end after retry":      {stream("retry: 1000\n\n"), false},
		"an end after retry: 0":   {stream("retry: 0\n\n"), false},
		"after a last retry line": {stream("retry: 1000\n"), false},
		"a cut after 1 s":         {stream("").Then(after(time.Second, drop)), true},
		"a 502 at once":           {page(502), true},
		"a 503 after 2 s":         {after(2*time.Second, page(503)), true},
		"an end at once":          {stream(""), true},
		"a cut after retry":       {stream("retry: 1000\n\n").Then(drop), true},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", stream("id: e1\ndata:\n\n").Then(drop).Late())
			r.Next("GET", append(times(50, tc.end), theRest)...)
			got := r.connect().writeRunsOnce()
			assert.Equal(t, tc.failure, !got.ok())
			if tc.failure {
				assert.InDelta(t, 10, got.took.Seconds(), 4, "it used up the retry window")
			}
		})
	}
	subtest(t, "a longer window lasts longer", func(_ *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		r.Next("GET", append(times(20, page(503)), theRest)...)
		r.connect().writeRunsOnce().succeeded()
	}, resilientmcp.WithRetryWindow(5*time.Minute))
	subtest(t, "outages far apart each get a window", func(_ *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		for range 10 {
			r.Next("GET", page(503), page(503), page(503), stream("").Then(after(4*time.Second, drop)))
		}
		r.Next("GET", theRest)
		r.connect().writeRunsOnce().succeeded()
	})
	subtest(t, "a refusal ends the call at once", func(t *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		r.Always("GET", after(3*time.Second, page(400)))
		r.connect().writeRunsOnce().failed()
		assert.Equal(t, 1, r.count("GET"))
	})
}

// busyOnce makes the next tool call a long one, whose first resume gets a 409.
func busyOnce(r *rig, lasts time.Duration) {
	var id atomic.Value
	r.Next("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
		id.Store(req.ID)
		stream("id: 1\ndata:\n\n").Then(after(lasts, drop))(w, req)
	})
	r.Next("GET", respond(409, "", ""), func(w http.ResponseWriter, req *mcptest.Request) {
		stream(event(`{"jsonrpc":"2.0","id":`+id.Load().(string)+`,"result":{}}`))(w, req)
	})
}

func TestAResumeOutlivesOtherCallsRateLimit(t *testing.T) {
	for _, others := range []int{0, 1} {
		subtest(t, strconv.Itoa(others), func(t *testing.T, r *rig) {
			c := r.connect()
			busyOnce(r, 20*time.Second)
			long := start(c.write)
			r.Always("tools/call", page(429)) // One at a time.
			for range others {
				c.write().failed()
			}
			got := long()
			assert.True(t, got.ok(), got.body)
			elapse(time.Second)
			assert.Zero(t, r.count("notifications/cancelled"))
		})
	}
}

func TestResendUntilLetsAResumeFinish(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		busyOnce(r, 20*time.Second)
		got := c.in(resilientmcp.ResendUntil(context.Background(), time.Now().Add(5*time.Second))).write()
		assert.True(t, got.ok(), got.body)
	})
}
