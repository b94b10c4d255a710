package test

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABalancerWithoutAffinity(t *testing.T) {
	for _, replicas := range []int{2, 3} {
		subtest(t, fmt.Sprint(replicas, " replicas/keeps one session"), func(t *testing.T, r *rig) {
			r.balance(replicas, "")
			c := r.connect()
			for range 20 {
				assert.Zero(t, c.writeRunsOnce().succeeded().took)
			}
			assert.True(t, r.server.Sessions()[0].Initialized)
			assert.Equal(t, 1, r.count("initialize"))
			assert.LessOrEqual(t, len(r.checks()), 4)
			assert.Len(t, r.observed(resilientmcp.EventNoAffinity), 1)
			assert.Contains(t, r.logged(), `level=WARN msg="resilientmcp: no_affinity"`)
		}, seamless)
		subtest(t, fmt.Sprint(replicas, " replicas/can still lose it"), func(t *testing.T, r *rig) {
			r.balance(replicas, "")
			c := r.connect()
			c.writeRunsOnce().succeeded()
			r.forget()
			c.writeRunsOnce().succeeded()
			assert.Equal(t, 2, r.count("initialize"))
		}, seamless)
	}
}

func TestWithoutAffinityAnyMessageIsResent16Times(t *testing.T) {
	for name, body := range map[string]string{
		"tools/call":             request("7", "tools/call", "{}"),
		"notifications/progress": progress,
		"response":               `{"jsonrpc":"2.0","id":7,"result":{}}`,
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.withoutAffinity()
			checks := len(r.checks())
			r.Next(name, times(16, knownRefusal)...)
			assert.Zero(t, c.post(body).took)
			assert.Equal(t, 17, r.count(name))
			assert.Len(t, r.checks(), checks)
			assert.Empty(t, r.observed(resilientmcp.EventFailure))
			assert.Empty(t, r.observed(resilientmcp.EventNotificationLost))
		}, seamless)
	}
	subtest(t, "and then the session is checked anew", func(t *testing.T, r *rig) {
		c := r.withoutAffinity()
		checks := len(r.checks())
		r.Next("tools/call", times(17, knownRefusal)...)
		c.writeRunsOnce().succeeded()
		assert.Greater(t, len(r.checks()), checks)
	}, seamless)
	subtest(t, "but not for ever", func(t *testing.T, r *rig) {
		r.Always("tools/call", knownRefusal)
		var turns []mcptest.Fault
		for range 100 {
			turns = append(turns, knownRefusal, pass)
		}
		r.onCheck(turns...)
		r.connect().write().failed()
		assert.Less(t, r.count("tools/call"), 100)
	}, seamless)
	subtest(t, "and only after a known refusal", func(_ *testing.T, r *rig) {
		c := r.withoutAffinity()
		r.Next("tools/call", page(404).Late())
		c.writeRunsOnce().failed()
	}, seamless)
}

func TestAnAffinityCookieGoesBack(t *testing.T) {
	for name, hasJar := range map[string]bool{"with a jar": true, "without": false} {
		subtest(t, name, func(t *testing.T, r *rig) {
			if hasJar {
				r.http.Jar, _ = cookiejar.New(nil)
			}
			r.balance(3, "node")
			c := r.connect()
			c.listen()
			for range 20 {
				c.writeRunsOnce().succeeded()
			}
			c.delete()
			for _, req := range r.Seen(mcptest.Any)[1:] {
				assert.Equal(t, []string{"node=0"}, req.Header["Cookie"], req.Name)
			}
			assert.Equal(t, 1, r.count("initialize"))
			assert.Empty(t, r.checks())
		})
	}
}

func TestEachSessionHasItsOwnCookies(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.balance(3, "node")
		clients := []*client{r.connect(), r.connect()}
		for i, c := range clients {
			c.writeRunsOnce().succeeded()
			assert.Equal(t, "node="+strconv.Itoa(i), r.last("tools/call").Header.Get("Cookie"))
		}
		r.client().stateless().write().succeeded()
		assert.Empty(t, r.last("tools/call").Header.Get("Cookie"))
	})
}

func TestARecoveredSessionKeepsItsNewCookie(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("initialize", pass.With("Set-Cookie", "node=1"), pass.With("Set-Cookie", "node=2"))
		c := r.connect()
		r.restart()
		c.write().succeeded()
		c.read().succeeded()
		for _, method := range []string{"notifications/initialized", "tools/call", "resources/read"} {
			assert.Equal(t, "node=2", r.last(method).Header.Get("Cookie"), method)
		}
	}, seamless)
}

func TestWhichCookiesGoBack(t *testing.T) {
	for name, tc := range map[string]struct{ set, clientSends, want string }{
		"plain":              {"a=1", "", "a=1"},
		"for its path":       {"a=1; Path=/mcp; HttpOnly", "", "a=1"},
		"for another path":   {"a=1; Path=/admin", "", ""},
		"for another domain": {"a=1; Domain=other.test", "", ""},
		"for https":          {"a=1; Secure", "", ""},
		"alive":              {"a=1; Max-Age=61", "", "a=1"},
		"expired":            {"a=1; Max-Age=59", "", ""},
		"malformed":          {"no value", "", ""},
		"beside another":     {"a=1", "b=2", "b=2; a=1"},
		"the client's wins":  {"a=1", "a=mine", "a=mine"},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("resources/read", pass.With("Set-Cookie", tc.set))
			c := r.connect()
			c.read().succeeded()
			elapse(patience)
			c.with("Cookie", tc.clientSends).write().succeeded()
			want, _ := http.ParseCookie(tc.want)
			assert.ElementsMatch(t, want, r.last("tools/call").Cookies())
		})
	}
	subtest(t, "not one that the server has deleted", func(t *testing.T, r *rig) {
		r.Next("resources/read", pass.With("Set-Cookie", "a=1"), pass.With("Set-Cookie", "a=; Max-Age=0"))
		c := r.connect()
		c.read().succeeded()
		c.read().succeeded()
		c.write().succeeded()
		assert.Empty(t, r.last("tools/call").Cookies())
	})
}

func TestASessionsCookiesAreBounded(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("resources/read", func(w http.ResponseWriter, req *mcptest.Request) {
			pass.With("Set-Cookie", "c"+req.ID+"="+strings.Repeat("x", 1<<10))(w, req)
		})
		c := r.connect()
		for range 300 {
			c.read().succeeded()
		}
		assert.Less(t, len(r.last("resources/read").Header.Get("Cookie")), 100<<10)
		assert.NotEmpty(t, r.last("resources/read").Cookies())
	})
}

func TestErrorsHoldNoCookieThatTheTransportSent(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("initialize", pass.With("Set-Cookie", "sid="+mcptest.Secret))
		r.Next("tools/call", rpcError(500, "$id", -32603, "bad cookie "+mcptest.Secret))
		assert.Equal(t, "bad cookie [redacted]", r.connect().write().failed().Get("data.serverError.message").Str)
	})
}

func TestWithoutAffinityAStreamSeeksItsReplicaAtEachReconnect(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.balance(2, "")
		c := r.connect()
		c.write().succeeded()
		require.Len(t, r.observed(resilientmcp.EventNoAffinity), 1)
		for range 20 { // A gateway cuts the stream each minute.
			r.Next("GET", knownRefusal, stream(": hello\n\n").Then(pause(time.Minute)))
		}
		s := c.listen()
		elapse(time.Hour)
		r.server.Push(event(notification("notifications/tools/list_changed", "{}")))
		elapse(time.Minute)
		assert.Len(t, s.got("method"), 1, "%d GETs", r.count("GET"))
	}, seamless)
}

func TestWithoutAffinityAReplySeeksItsReplicaAtEachResume(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.balance(3, "")
		c := r.connect()
		c.write().succeeded()
		require.Len(t, r.observed(resilientmcp.EventNoAffinity), 1)
		began := time.Now()
		var id atomic.Value
		r.Next("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
			id.Store(req.ID)
			stream("id: 1\nretry: 1000\ndata:\n\n")(w, req)
		})
		poll := func(w http.ResponseWriter, req *mcptest.Request) {
			if time.Since(began) < 30*time.Second {
				stream("retry: 1000\n\n")(w, req)
			} else {
				stream(event(`{"jsonrpc":"2.0","id":`+id.Load().(string)+`,"result":{}}`))(w, req)
			}
		}
		for range 40 {
			r.Next("GET", knownRefusal, knownRefusal, poll)
		}
		got := c.write()
		assert.True(t, got.ok(), "after %v: %s", got.took, got.body)
	}, seamless)
}

func TestCookiesOfOneNameAndDifferentScopes(t *testing.T) {
	for name, tc := range map[string]struct{ second, want string }{
		"another path is cleared":   {"node=; Path=/mcp; Max-Age=0", "node=a"},
		"another domain is cleared": {"node=; Domain=corp.test; Max-Age=0", "node=a"},
		"the same is cleared":       {"node=; Domain=.MCP.corp.test; Max-Age=0", ""},
		"the longer path is first":  {"node=b; Path=/mcp", "node=b; node=a"},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("initialize", pass.With("Set-Cookie", "node=a; Path=/"))
			r.Next("notifications/initialized", pass.With("Set-Cookie", tc.second))
			r.client().at("http://mcp.corp.test/mcp").connect().write().succeeded()
			assert.Equal(t, tc.want, r.last("tools/call").Header.Get("Cookie"))
		})
	}
}

func TestWithoutAffinityAStreamSeeksItsReplicaInANewSession(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.withoutAffinity()
		s := c.listen()
		r.restart()
		elapse(time.Minute) // The stream has sought the lost session in vain.
		r.Next("GET", knownRefusal, knownRefusal)
		c.writeRunsOnce().succeeded()
		elapse(time.Minute)
		r.server.Push(news("a"))
		assert.Contains(t, s.got("method"), "a")
	})
}

func TestAStreamFollowsEachChangeOfTheAffinityCookie(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.http.Jar, _ = cookiejar.New(nil)
		r.Next("initialize", pass.With("Set-Cookie", "node=0"))
		c := r.connect()
		c.listen()
		for _, cookie := range []string{"node=1", "node=2", "node=3"} {
			r.Next("initialize", pass.With("Set-Cookie", cookie))
			r.restart()
			c.writeRunsOnce().succeeded()
			elapse(time.Minute)
			assert.Equal(t, cookie, r.last("GET").Header.Get("Cookie"))
		}
	}, seamless)
}
