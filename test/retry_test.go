package test

import (
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strconv"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestWhichFailuresAreResent(t *testing.T) {
	for name, tc := range map[string]struct {
		fault       mcptest.Fault
		read, write bool
	}{
		"429":        {page(429), true, true},
		"408":        {page(408), true, false},
		"500":        {page(500), true, false},
		"502":        {page(502), true, false},
		"503":        {page(503).With("Retry-After", "1"), true, false},
		"504":        {page(504), true, false},
		"drop":       {drop, true, false},
		"HTML":       {page(200), true, false},
		"cut stream": {cutStream, true, false},
		"501":        {page(501), false, false},
		"413":        {page(413), false, false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/list", tc.fault)
			r.Next("tools/call", tc.fault)
			assert.Equal(t, tc.read, c.list().response().Get("result").Exists())
			assert.Equal(t, tc.write, c.write().response().Get("result").Exists())
			assert.LessOrEqual(t, r.server.TakeRuns("k"), 1)
		})
	}
}

func TestWhichMethodsAreResent(t *testing.T) {
	for _, tc := range []struct {
		method, params string
		sent           int
	}{
		{"ping", "{}", 2},
		{"resources/templates/list", "{}", 2},
		{"resources/read", "{}", 2},
		{"prompts/get", "{}", 2},
		{"completion/complete", "{}", 2},
		{"tasks/get", `{"taskId":"t"}`, 2},
		{"resources/subscribe", "{}", 2},
		{"logging/setLevel", "{}", 2},
		{"prompts/get", `{"requestState":"s"}`, 1},
		{"resources/read", `{"inputResponses":{}}`, 1},
		{"tasks/cancel", `{"taskId":"t"}`, 1},
		{"vendor/do", "{}", 1},
	} {
		subtest(t, tc.method+tc.params, func(t *testing.T, r *rig) {
			r.Next(tc.method, page(503))
			r.connect().call(tc.method, tc.params).response()
			assert.Equal(t, tc.sent, r.count(tc.method))
		})
	}
}

func TestAWriteIsResentWhenItGotNoConnection(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.network.Down()
		elapse(0)
		time.AfterFunc(3*time.Second, r.network.Up)
		c.write().succeeded()
		assert.Equal(t, 1, r.server.TakeRuns("k"))

		r.network.Down()
		elapse(0)
		e := c.write().failed()
		assert.Contains(t, e.Get("message").Str, "the connection was refused; it did not run.")
		assert.False(t, e.Get("data.httpStatus").Exists())
	})
}

func TestAWriteIsNotResentWithoutProof(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.network.Down()
		base := r.network.Transport()
		r.setBase(func(req *http.Request) (*http.Response, error) {
			return base.RoundTrip(req.WithContext(context.Background())) // it fires no trace hook
		})
		data := r.client().write().failed().Get("data")
		assert.True(t, data.Get("mayHaveRun").Bool())
		assert.EqualValues(t, 1, data.Get("attempts").Int())
	})
}

func TestMayHaveRunOutlivesLaterProof(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", page(504))
		r.Always("tools/call", page(429))
		assert.True(t, r.connect().write().failed().Get("data.mayHaveRun").Bool())
	}, resilientmcp.WithRepeatableTools("write"))
}

func TestOptingIn(t *testing.T) {
	subtest(t, "by predicate", func(t *testing.T, r *rig) {
		c := r.connect()
		assert.True(t, c.resent("read"))
		assert.False(t, c.resent("write"))
	}, resilientmcp.WithRepeatableToolsFunc(func(u *url.URL, tool string) bool { return u.Host == "mcp.test" && tool == "read" }))

	subtest(t, "by context", func(t *testing.T, r *rig) {
		c := r.connect()
		assert.True(t, c.in(resilientmcp.Repeatable(t.Context())).resent("write"))
		assert.False(t, c.resent("write"))
	})

	subtest(t, "not by hints, unless they are trusted", func(t *testing.T, r *rig) {
		c := r.connect()
		c.list().succeeded()
		assert.False(t, c.resent("read"))
	})

	subtest(t, "by the hints of that session", func(t *testing.T, r *rig) {
		c, other := r.connect(), r.connect()
		c.list().succeeded()
		assert.True(t, c.resent("read"))
		assert.False(t, c.resent("write"))
		assert.False(t, other.resent("read"))

		c.listen()
		r.server.Push(news("notifications/tools/list_changed"))
		elapse(0)
		assert.False(t, c.resent("read"))
	}, resilientmcp.WithTrustedToolHints())

	subtest(t, "by the hints of that credential", func(t *testing.T, r *rig) {
		c := r.client().with("Authorization", "Bearer a")
		c.list().succeeded()
		assert.True(t, c.resent("read"))
		assert.False(t, c.with("Authorization", "Bearer b").resent("read"))
	}, resilientmcp.WithTrustedToolHints())
}

func TestTheDefaults(t *testing.T) {
	subtest(t, "ride out 3 s, again and again", func(t *testing.T, r *rig) {
		c := r.connect()
		for range 5 {
			r.outage(page(503))
			assert.Equal(t, 50, c.inParallel(50, 50))
		}
	})
	subtest(t, "give up within 10 s", func(t *testing.T, r *rig) {
		r.Always("tools/list", page(503))
		got := r.connect().list()
		assert.EqualValues(t, r.count("tools/list"), got.failed().Get("data.attempts").Int())
		assert.Less(t, got.took, 10*time.Second)
	})
	subtest(t, "lose no read to 10% faults", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always(mcptest.Any, mcptest.Mixed(1, 0.1))
		assert.Equal(t, 3000, c.inParallel(32, 3000))
		assert.Empty(t, r.observed(resilientmcp.EventBudgetSpent))
	})
	for _, workers := range []int{1, 50, 2000} {
		subtest(t, "do not feed an outage/"+strconv.Itoa(workers), func(t *testing.T, r *rig) {
			c, other := r.connect(), r.client().at(origin+"/other").connect()
			r.Always("/mcp", page(503))
			assert.Zero(t, c.inParallel(workers, 2000))
			assert.LessOrEqual(t, r.count("tools/list"), 2600)
			assert.NotEmpty(t, r.observed(resilientmcp.EventBudgetSpent))

			r.Next("/other", page(503))
			other.list().succeeded()

			r.Mend()
			c.list().succeeded()
			r.Next("tools/list", page(503))
			c.list().succeeded()
		})
	}
}

func TestRetryAfter(t *testing.T) {
	bubbleStart := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, tc := range map[string]struct {
		status int
		value  string
		wait   time.Duration
	}{
		"seconds":  {429, "7", 7 * time.Second},
		"the most": {503, "30", 30 * time.Second},
		"on a 502": {502, "7", 7 * time.Second},
		"date":     {503, bubbleStart.Add(9 * time.Second).Format(http.TimeFormat), 9 * time.Second},
		"negative": {503, "-5", 0},
		"junk":     {503, "soon", 0},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/list", page(tc.status).With("Retry-After", tc.value))
			assert.InDelta(t, tc.wait+150*time.Millisecond, r.connect().list().succeeded().took, float64(150*time.Millisecond))
		})
	}
	for value, carried := range map[string]int{"10": 10, "31": 31, "99999999999999999999": 999999999} {
		subtest(t, "too long/"+value, func(t *testing.T, r *rig) {
			r.Next("tools/call", page(429).With("Retry-After", value))
			got := r.connect().within(5 * time.Second).write()
			assert.EqualValues(t, carried, got.failed().Get("data.retryAfterSeconds").Int())
			assert.Zero(t, got.took)
		})
	}
}

func TestAUsersOwnPolicy(t *testing.T) {
	subtest(t, "BackOff", func(t *testing.T, r *rig) {
		r.Always("tools/list", page(503))
		got := r.connect().list()
		assert.EqualValues(t, 3, got.failed().Get("data.attempts").Int())
		assert.Equal(t, 2*time.Minute, got.took)
	}, resilientmcp.WithBackOff(func() backoff.BackOff { return backoff.WithMaxRetries(backoff.NewConstantBackOff(time.Minute), 2) }))

	subtest(t, "CheckRetry", func(_ *testing.T, r *rig) {
		r.Next("resources/read", page(418), pass, page(503))
		r.Next("tools/call", page(418))
		c := r.connect()
		c.read().succeeded()
		c.read().failed()
		c.write().failed()
	}, resilientmcp.WithCheckRetry(func(_ context.Context, resp *http.Response, _ error) (bool, error) {
		return resp.StatusCode == http.StatusTeapot, nil
	}))
}

func TestAttemptTimeout(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/list", hang, asJSON("{").Then(hang), stream(": wait\n\n").Then(hang))
		c.list().succeeded()

		tick := after(800*time.Millisecond, stream(event(progress)))
		r.Next("tools/call", hang, tick.Then(tick).Then(tick).Then(stream(event("$answer"))))
		got := c.write()
		assert.Contains(t, got.failed().Get("message").Str, "attempt timeout; it may have run")
		assert.Equal(t, time.Second, got.took)
		c.write().succeeded()
	}, resilientmcp.WithAttemptTimeout(time.Second))
}

func TestAResendHasAFreshID(t *testing.T) {
	for _, id := range []string{"7", `"seven"`} {
		subtest(t, id, func(t *testing.T, r *rig) {
			r.Next("ping", page(429), page(502), page(502))
			assert.Equal(t, id, r.connect().post(request(id, "ping", "{}")).succeeded().response().Get("id").Raw)
			sent := r.Seen("ping")
			assert.Equal(t, id, sent[1].ID, "the server has not seen what it refused")
			assert.NotContains(t, []string{id, sent[3].ID}, sent[2].ID)
			assert.Equal(t, gjson.Parse(id).Type, gjson.Parse(sent[3].ID).Type)
		})
	}
}

func TestCookiesOfHiddenExchanges(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.http.Jar, _ = cookiejar.New(nil)
		r.Next("initialize", pass.With("Set-Cookie", "node=1").With("Set-Cookie", "user=u").With("Set-Cookie", "old=x"))
		r.Next("tools/list", page(503).With("Set-Cookie", "node=2").With("Set-Cookie", "old=; Max-Age=0"))
		c := r.connect()
		c.list().succeeded()
		c.write().succeeded()
		for _, method := range []string{"tools/list", "tools/call"} {
			assert.ElementsMatch(t, []*http.Cookie{{Name: "node", Value: "2"}, {Name: "user", Value: "u"}}, r.last(method).Cookies())
		}
	})
}

// slowReader pauses before each read.
type slowReader struct {
	io.Reader
	pause time.Duration
}

func (s slowReader) Read(p []byte) (int, error) {
	time.Sleep(s.pause)
	return s.Reader.Read(p[:min(len(p), 64)])
}

func TestATimeoutDoesNotCountASlowClient(t *testing.T) {
	tick := after(100*time.Millisecond, stream(event(progress)))
	answer := after(100*time.Millisecond, stream(event(response7)))
	for name, tc := range map[string]struct{ post, get mcptest.Fault }{
		"JSON":                   {asJSON(response7), nil},
		"a stream":               {tick.Then(tick).Then(tick).Then(answer), nil},
		"a resumed stream":       {cutAfterID, tick.Then(tick).Then(tick).Then(answer)},
		"after a wrong response": {stream(event(`{"jsonrpc":"2.0","id":99,"result":{}}`)).Then(tick).Then(tick).Then(answer), nil},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", tc.post)
			r.Next("GET", tc.get)
			resp, err := r.http.Do(r.connect().request(http.MethodPost, request("7", "tools/call", "{}")))
			require.NoError(t, err)
			defer resp.Body.Close()
			body, err := io.ReadAll(slowReader{resp.Body, time.Hour})
			require.NoError(t, err)
			assert.Contains(t, string(body), response7)
			assert.LessOrEqual(t, r.count("GET"), 1)
		}, resilientmcp.WithAttemptTimeout(time.Second))
	}
}

func TestRetryAfterInEachFormOfDate(t *testing.T) {
	for name, layout := range map[string]string{"IMF": http.TimeFormat, "RFC 850": "Monday, 02-Jan-06 15:04:05 GMT", "asctime": time.ANSIC} {
		for ahead, want := range map[time.Duration]float64{9 * time.Second: 9, -time.Hour: 0} {
			subtest(t, name+"/"+ahead.String(), func(t *testing.T, r *rig) {
				r.Next("tools/call", page(429).With("Retry-After", time.Now().UTC().Add(ahead).Format(layout)))
				assert.InDelta(t, want+0.15, r.connect().write().succeeded().took.Seconds(), 0.15)
			})
		}
	}
}

func TestTaskResultsAndSkillsAreReads(t *testing.T) {
	for method, params := range map[string]string{"tasks/result": `{"taskId":"t"}`, "skills/list": "{}", "skills/get": `{"uri":"skill://a"}`} {
		subtest(t, method, func(_ *testing.T, r *rig) {
			r.Next(method, page(502))
			r.connect().call(method, params).succeeded()
		})
	}
}

func TestProgressNeverGoesBackwardsAfterAResend(t *testing.T) {
	values := func(got reply) (values []float64) {
		for _, m := range got.succeeded().messages() {
			if m.Get("method").Str == "notifications/progress" {
				values = append(values, m.Get("params.progress").Num)
			}
		}
		return values
	}
	subtest(t, "after a resend", func(t *testing.T, r *rig) {
		r.Next("tools/call",
			stream(progressed(1)+progressed(2.5)).Then(drop),
			stream(progressed(1)).Then(drop),
			stream(progressed(1)+news("a")+progressed(2.5)+progressed(3)+event("$answer")))
		got := r.connect().writeWithProgress()
		assert.Equal(t, []float64{1, 2.5, 3}, values(got))
		assert.Contains(t, got.body, news("a"))
	}, resilientmcp.WithRepeatableTools("write"))
	subtest(t, "a server's own order is its own affair", func(t *testing.T, r *rig) {
		r.Next("tools/call", stream(progressed(2)+progressed(1)+event("$answer")))
		assert.Equal(t, []float64{2, 1}, values(r.connect().writeWithProgress()))
	})
}
