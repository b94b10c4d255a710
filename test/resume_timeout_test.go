package test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheResumeTimeout(t *testing.T) {
	const short, long = time.Minute, 10 * time.Minute
	for name, tc := range map[string]struct {
		post, get mcptest.Fault
		timeout   time.Duration
	}{
		"no sign of a replay":     {cutAfterID, hang, short},
		"a gateway's 504s":        {cutAfterID, after(3*time.Second, page(504)), short},
		"a priming event":         {stream("id: e1\ndata:\n\n").Then(drop), hang, long},
		"a retry field":           {stream("id: e1\nretry: 100\n" + event(progress)).Then(drop), hang, long},
		"headers for each resume": {cutAfterID, stream("").Then(hang), long},
		"comments":                {cutAfterID, stream("").Then(after(time.Second, stream(": alive\n\n"))).Then(hang), long},
		"polling":                 {stream("id: e1\nretry: 500\ndata:\n\n"), stream(""), long},
		"new ids alone":           {cutAfterID, everySecond(func(n int) string { return "id: n" + strconv.Itoa(n) + "\ndata:\n\n" }), long},
		"news of other things":    {cutAfterID, everySecond(func(int) string { return news("notifications/tools/list_changed") }), long},
	} {
		for mode, set := range map[string]time.Duration{"by default": 0, "set shorter": 20 * time.Second, "set longer": 20 * time.Minute} {
			subtest(t, name+"/"+mode, func(t *testing.T, r *rig) {
				r.Next("tools/call", tc.post)
				r.Always("GET", tc.get)
				got := r.connect().within(time.Hour).write()
				assert.True(t, got.failed().Get("data.mayHaveRun").Bool())
				assert.InDelta(t, cmp.Or(set, tc.timeout).Seconds(), got.took.Seconds(), 1)
				assert.Equal(t, 1, r.count("tools/call"))
			}, resilientmcp.WithResumeTimeout(set))
		}
	}
	subtest(t, "headers for one resume", func(t *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		r.Always("GET", inTurn(hang, stream("").Then(hang), hang))
		assert.InDelta(t, long.Seconds(), r.connect().within(24*time.Hour).write().took.Seconds(), 1)
	})
}

// everySecond streams what events returns for the number of the second, for ever.
func everySecond(events func(n int) string) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		for r.Context().Err() == nil {
			stream(events(int(time.Now().Unix()))).Then(pause(time.Second))(w, r)
		}
	}
}

func TestTheResumeTimeoutCountsFromTheCutOrTheLastMessage(t *testing.T) {
	timeout := resilientmcp.WithResumeTimeout(time.Minute)
	subtest(t, "a silence before the cut is free", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream("id: e1\ndata:\n\n").Then(after(time.Hour, drop)))
		r.Always("GET", hang)
		assert.InDelta(t, 61*60, r.connect().within(24*time.Hour).write().took.Seconds(), 1)
	}, timeout)
	for name, message := range map[string]string{
		"progress":   progressed(1),
		"a question": event(request("0", "elicitation/create", "{}")),
	} {
		subtest(t, name+" restarts it", func(t *testing.T, r *rig) {
			r.Next("tools/call", cutAfterID)
			r.Next("GET", hang, hang, hang, stream("id: e2\n"+message).Then(hang))
			r.Always("GET", hang)
			got := r.connect().within(24 * time.Hour).writeWithProgress()
			got.failed()
			assert.InDelta(t, 5+10+20+60, got.took.Seconds(), 1)
		}, timeout)
	}
	subtest(t, "a tool that shows progress may take hours", func(t *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		for i := range 200 {
			r.Next("GET", stream("id: n"+strconv.Itoa(i)+"\nretry: 50000\n"+progressed(float64(i+2))))
		}
		r.Next("GET", theRest)
		assert.Greater(t, r.connect().writeWithProgress().succeeded().took, 2*time.Hour)
	}, timeout)
}

func TestAResumeThatCouldNotComeInTimeIsNotAwaited(t *testing.T) {
	for retry, deadline := range map[int]time.Duration{30: 10 * time.Second, 3600: 24 * time.Hour} {
		subtest(t, strconv.Itoa(retry), func(t *testing.T, r *rig) {
			r.Next("tools/call", stream(fmt.Sprintf("id: e1\nretry: %d000\ndata:\n\n", retry)))
			got := r.connect().within(deadline).write()
			assert.EqualValues(t, retry, got.failed().Get("data.retryAfterSeconds").Int())
			assert.Zero(t, got.took)
		})
	}
}

func TestTheAttemptTimeoutRunsOnWhileAReplyIsResumed(t *testing.T) {
	timeout := resilientmcp.WithAttemptTimeout(90 * time.Second)
	for name, get := range map[string]mcptest.Fault{
		"silent": stream("").Then(hang), "cut when idle": stream("").Then(after(4*time.Second, drop)), "polled": stream("retry: 1000\n\n"),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", cutAfterID)
			r.Always("GET", get)
			got := r.connect().within(time.Hour).write()
			assert.Contains(t, got.failed().Get("message").Str, "attempt timeout")
			assert.InDelta(t, 92, got.took.Seconds(), 3)
			assert.Equal(t, []string{"2"}, r.cancelled())
		}, timeout)
	}
	subtest(t, "but not while any message comes", func(t *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		r.Always("GET", everySecond(func(int) string { return news(toolsChanged) }))
		assert.Contains(t, r.connect().write().failed().Get("message").Str, "resume timeout")
	}, timeout)
	subtest(t, "nor during an outage", func(_ *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		r.Next("GET", append(times(5, page(503)), stream("").Then(drop), after(900*time.Millisecond, theRest))...)
		r.connect().writeRunsOnce().succeeded()
	}, resilientmcp.WithAttemptTimeout(time.Second))
	subtest(t, "and a late poll still gets the response", func(_ *testing.T, r *rig) {
		r.Next("tools/call", stream("id: e1\nretry: 120000\ndata:\n\n").Late())
		r.Next("GET", after(2*time.Second, theRest))
		r.connect().writeRunsOnce().succeeded()
	}, timeout)
}

func TestAServerThatReplaysAReplyFromItsStartDoesNotKeepItAlive(t *testing.T) {
	events := stream("id: e1\n" + progressed(1) + "id: e2\n" + progressed(2))
	for name, get := range map[string]mcptest.Fault{"and ends": events, "and stays silent": events.Then(hang)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", events.Then(drop))
			r.Always("GET", get)
			got := r.connect().within(time.Hour).writeWithProgress()
			got.failed()
			assert.Less(t, got.took, 2*time.Minute)
			assert.Less(t, r.count("GET"), 15)
		}, resilientmcp.WithResumeTimeout(time.Minute))
	}
}

// slowly streams text in pieces of ten bytes, a second apart.
func slowly(text string) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		for piece := range slices.Chunk([]byte(text), 10) {
			stream(string(piece)).Then(pause(time.Second))(w, r)
		}
	}
}

func TestAMessageThatIsStillArrivingIsNoSilence(t *testing.T) {
	large := strings.Repeat("x", 1000)
	subtest(t, "in a resumed reply", func(t *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		r.Always("GET", slowly(event(`{"jsonrpc":"2.0","id":2,"result":{"a":"`+large+`"}}`)))
		r.connect().write().succeeded()
		assert.Equal(t, 1, r.count("GET"))
	}, resilientmcp.WithResumeTimeout(time.Minute))
	subtest(t, "in a resumed listening stream", func(t *testing.T, r *rig) {
		r.Next("GET", stream("id: e1\n"+news("a")), slowly("id: e2\n"+news(large)).Then(hang))
		s := r.connect().listen()
		elapse(time.Hour)
		assert.Equal(t, []string{"a", large}, s.got("method"))
	})
	subtest(t, "until it stops", func(t *testing.T, r *rig) {
		r.Next("tools/call", cutAfterID)
		r.Next("GET", stream(`data: {"jsonrpc":`).Then(hang), theRest)
		assert.Less(t, r.connect().writeRunsOnce().succeeded().took, 6*time.Second)
	})
}

// go-sdk resumes a reply by itself whenever http.Client.Timeout ends it, as long as each stream brings a new id.
func TestAClientThatKeepsResumingAReply(t *testing.T) {
	follow := func(r *rig) (last *openStream, took time.Duration) {
		c, begin := r.connect(), time.Now()
		last = c.open(c.within(45*time.Second).request(http.MethodPost, request("2", "tools/call", "{}")))
		for range 100 {
			elapse(45 * time.Second)
			if len(last.got("id")) > 0 {
				break
			}
			previous := last.lastID()
			last = c.within(45*time.Second).with("Last-Event-ID", previous).listen()
			require.NotContains(r.t, []string{"", previous}, last.lastID())
		}
		return last, time.Since(begin)
	}
	primed := stream("id: e1\ndata:\n\n").Then(hang)
	subtest(t, "gets the response", func(t *testing.T, r *rig) {
		r.Next("tools/call", primed)
		r.Next("GET", append(times(20, hang), theRest)...)
		last, _ := follow(r)
		assert.Equal(t, []string{"{}"}, last.got("result"))
	})
	subtest(t, "or an error after one resume timeout in all", func(t *testing.T, r *rig) {
		r.Next("tools/call", primed)
		r.Always("GET", hang)
		last, took := follow(r)
		assert.Equal(t, []string{"true"}, last.got("error.data.mayHaveRun"))
		assert.InDelta(t, 11, took.Minutes(), 1)
	})
	subtest(t, "is not charged for the time that it stays away", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream("id: e1\ndata:\n\n").Then(drop))
		r.Always("GET", hang)
		c := r.connect()
		left := c.open(c.within(10*time.Second).request(http.MethodPost, request("2", "tools/call", "{}")))
		elapse(time.Hour)
		r.Mend()
		r.Next("GET", theRest)
		back := c.with("Last-Event-ID", left.lastID()).listen()
		elapse(time.Second)
		assert.Equal(t, []string{"{}"}, back.got("result"))
	})
	subtest(t, "and pauses between reads has a whole attempt timeout", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream("id: e1\ndata:\n\n").Then(drop))
		r.Always("GET", hang)
		c := r.connect()
		left := c.open(c.within(10*time.Second).request(http.MethodPost, request("2", "tools/call", "{}")))
		elapse(11 * time.Second)
		r.Mend()
		r.Next("GET", theRest)
		resp, err := c.http.Do(c.with("Last-Event-ID", left.lastID()).with("Accept", mcptest.SSE).request(http.MethodGet, ""))
		require.NoError(t, err)
		defer resp.Body.Close()
		_, err = resp.Body.Read(make([]byte, 1))
		require.NoError(t, err)
		elapse(time.Second)
		rest, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Contains(t, string(rest), `"result"`)
	}, resilientmcp.WithAttemptTimeout(time.Hour))
}
