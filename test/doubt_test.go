package test

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAToolThatSoundsLikeALostSessionRunsOnce(t *testing.T) {
	for name, answer := range doubts {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always("tools/call", answer.Late())
			assert.True(t, c.writeRunsOnce().response().Get("error").Exists())
			assert.Equal(t, 1, r.checksOf(c.session()))
			assert.Equal(t, 1, r.count("initialize"))
		})
	}
}

func TestASessionComesBackHoweverItsLossIsWorded(t *testing.T) {
	for name, refusal := range doubts {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.server.SetRefusal(refusal)
			c := r.connect()
			r.forget()
			c.writeMeetsTheLoss()
			r.forget()
			c.read().succeeded()
			assert.Len(t, r.observed(resilientmcp.EventSessionRecovered), 2)
			assert.Equal(t, 3, r.count("initialize"))
		})
	}
}

func TestRefusalsAreAlikeDigitsAndMethodsAside(t *testing.T) {
	for name, refusal := range map[string]func(n int64) mcptest.Fault{
		"page":                        func(n int64) mcptest.Fault { return text(410, fmt.Sprintf("Gone at 09:15:%d", n)) },
		"an id of letters and digits": func(n int64) mcptest.Fault { return text(400, fmt.Sprintf("Unknown (req_%c7x)", 'g'+n)) },
		"the method": func(int64) mcptest.Fault {
			return func(w http.ResponseWriter, req *mcptest.Request) {
				rpcError(200, "$id", 0, fmt.Sprintf("method %q is invalid during session initialization", req.Name))(w, req)
			}
		},
		"error": func(n int64) mcptest.Fault { return rpcError(400, "$id", -32000, fmt.Sprintf("Unknown (trace %d)", n)) },
	} {
		subtest(t, name, func(_ *testing.T, r *rig) {
			var n atomic.Int64
			r.server.SetRefusal(func(w http.ResponseWriter, req *mcptest.Request) { refusal(8+n.Add(1))(w, req) })
			c := r.connect()
			r.forget()
			c.writeMeetsTheLoss()
		})
	}
}

func TestAnswersThatRaiseNoDoubt(t *testing.T) {
	const aboutASession = `{"jsonrpc":"2.0","id":$id,"error":{"code":-32000,"message":"Session expired"}}`
	for name, answer := range map[string]mcptest.Fault{
		"408":                         page(408),
		"421":                         page(421),
		"425":                         page(425),
		"429":                         page(429),
		"401 with a challenge":        text(401, "session expired").With("WWW-Authenticate", "Bearer"),
		"403 with a challenge":        text(403, "session expired").With("WWW-Authenticate", "Bearer"),
		"401 about no session":        text(401, "Unauthorized"),
		"500 with known words":        text(500, "session not found"),
		"502":                         page(502),
		"503 about something else":    rpcError(503, "$id", -32000, "overloaded"),
		"200 about something else":    rpcError(200, "$id", -32000, "no such order"),
		"-32602 about a session":      rpcError(200, "$id", -32602, "unknown session b-17"),
		"a result about a session":    asJSON(`{"jsonrpc":"2.0","id":$id,"result":{"isError":true,"error":"session not found"}}`),
		"a 500 after a first word":    respond(500, mcptest.SSE, event(progress)+event(aboutASession)),
		"a 400 with a result":         respond(400, mcptest.JSON, `[`+aboutASession+`,{"jsonrpc":"2.0","id":9,"result":{}}]`),
		"an error after a first word": stream(event(progress) + event(aboutASession)),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", answer)
			require.NoError(t, r.connect().write().err)
			elapse(time.Minute)
			assert.Empty(t, r.checks())
			assert.Equal(t, 1, r.count("initialize"))
		})
	}
	subtest(t, "any, without a session", func(t *testing.T, r *rig) {
		c := r.discovered()
		r.Next("tools/call", text(400, "browser session expired").Late())
		c.writeRunsOnce().failed()
		assert.Empty(t, r.checks())
	})
}

func TestTheCheckIsAListThatTheServerDeclared(t *testing.T) {
	for capabilities, method := range map[string]string{
		`{"tools":{}}`:     "tools/list",
		`{"prompts":{}}`:   "prompts/list",
		`{"resources":{}}`: "resources/list",
		`{"logging":{}}`:   "ping",
		`{"tools":null}`:   "ping",
	} {
		subtest(t, capabilities, func(t *testing.T, r *rig) {
			result := `{"protocolVersion":"` + version + `","capabilities":` + capabilities + `}`
			r.Next("initialize", asJSON(`{"jsonrpc":"2.0","id":$id,"result":`+result+`}`).Late())
			r.Next("tools/call", page(400))
			c := r.connect().with("Authorization", "Bearer now")
			c.with("Mcp-Name", "write").write().failed()

			check := r.last(mcptest.Any)
			assert.Equal(t, method, check.Name)
			assert.Equal(t, c.session(), check.Session())
			assert.Equal(t, "Bearer now", check.Header.Get("Authorization"))
			assert.Empty(t, check.Header.Get("Mcp-Name"))
		})
	}
	subtest(t, "since ping may need no session", func(_ *testing.T, r *rig) {
		r.server.SetRefusal(rpcError(200, "$id", -32002, "Server not initialized"))
		r.Always("ping", asJSON(`{"jsonrpc":"2.0","id":$id,"result":{}}`))
		c := r.connect()
		r.forget()
		c.writeMeetsTheLoss()
	})
}

func TestConcurrentRequestsShareTheCheck(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("resources/read", page(400))
		r.onCheck(after(time.Second, pass))
		first := start(c.within(500 * time.Millisecond).read)
		for _, got := range together(50, c.read) {
			got.failed()
		}
		require.Error(t, first().err)
		assert.Len(t, r.checks(), 1, "it outlives the request that began it")
		assert.Equal(t, 51, r.count("resources/read"))
	})
}

func TestAfterADoubtThatTheCheckDoesNotBearOut(t *testing.T) {
	const own = `{"code":-32000,"message":"session b-17 is busy","data":{"page":3}}`
	for name, check := range map[string]mcptest.Fault{
		"answered":              pass,
		"answered by an error":  rpcError(200, "$id", -32601, "Method not found"),
		"another status":        respond(409, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"error":`+own+`}`),
		"another code":          rpcError(400, "$id", -32001, "session b-17 is busy"),
		"another message":       rpcError(400, "$id", -32000, "session b-17 is idle"),
		"a challenge":           page(401).With("WWW-Authenticate", "Bearer"),
		"an outage":             page(503),
		"a long Retry-After":    page(429).With("Retry-After", "20"),
		"a dropped connection":  drop,
		"no answer":             hang,
		"a stream of no answer": stream(event(progress)).Then(hang),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", respond(400, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"error":`+own+`}`).Late())
			r.onCheck(check)
			got := c.writeRunsOnce()
			assert.JSONEq(t, own, got.response().Get("error").Raw)
			assert.LessOrEqual(t, got.took, 2*time.Second)

			checks := len(r.checks())
			elapse(time.Minute)
			assert.Len(t, r.checks(), checks, "the check has ended too")
			assert.Equal(t, 1, r.count("initialize"))
		})
	}
	subtest(t, "an error with a 200 arrives byte for byte", func(t *testing.T, r *rig) {
		const body = `{"error": ` + own + `, "id": 7, "jsonrpc": "2.0"}`
		r.Next("tools/call", asJSON(body), stream("event: message\n"+event(body)))
		c := r.connect()
		assert.Equal(t, body, c.post(request("7", "tools/call", "{}")).body) //nolint:testifylint // Byte for byte.
		assert.Equal(t, "event: message\n"+event(body), c.post(request("7", "tools/call", "{}")).body)
	})
	subtest(t, "a read is resent after a plain 404 only", func(t *testing.T, r *rig) {
		r.Next("resources/read", page(404), pass, page(400), rpcError(404, "$id", -32002, "Resource not found"))
		c := r.connect()
		c.read().succeeded()
		c.read().failed()
		assert.EqualValues(t, -32002, c.read().response().Get("error.code").Int())
		assert.Equal(t, 4, r.count("resources/read"))
		assert.Equal(t, 1, r.count("initialize"))
	})
}

func TestTheCheckRidesOutABlip(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		r.server.SetRefusal(page(410))
		c := r.connect()
		r.forget()
		r.onCheck(page(503), pass)
		c.writeMeetsTheLoss()
	})
}

func TestAfterADoubtThatTheCheckSharesInOtherWords(t *testing.T) {
	for name, refusal := range map[string]mcptest.Fault{"another 404": page(404), "a known refusal": mcptest.TypeScriptExampleRefusal} {
		// The server answers, and then restarts.
		answerAndRestart := func(r *rig) mcptest.Fault {
			r.server.SetRefusal(refusal)
			return func(w http.ResponseWriter, req *mcptest.Request) {
				req.Answer(w)
				r.forget()
				text(404, "order 17 not found")(w, req)
			}
		}
		subtest(t, name+"/a write may have run", func(t *testing.T, r *rig) {
			r.Next("tools/call", answerAndRestart(r))
			c := r.connect()
			c.writeRunsOnce().failed()
			elapse(time.Second)
			assert.Equal(t, 2, r.count("initialize"))
			c.writeRunsOnce().succeeded()
		})
		subtest(t, name+"/a read is resent", func(t *testing.T, r *rig) {
			r.Next("resources/read", answerAndRestart(r))
			r.connect().read().succeeded()
			assert.Equal(t, 2, r.count("initialize"))
		})
	}
}

func TestASlowCheckKeepsALiveSession(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", respond(404, "text/plain", "404 page not found\n"))
		r.Always("tools/list", after(3*time.Second, pass))
		c.write().succeeded()
		assert.Equal(t, 1, r.count("initialize"))
	}, resilientmcp.WithTrustedGateways())
}

func TestWithoutRecoveryTheClientSeesALossInAnyWords(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.server.SetRefusal(rpcError(410, "null", -32000, "Gone"))
		c := r.connect()
		r.Next("tools/call", page(404).Late())
		c.writeRunsOnce()

		r.forget()
		assert.Equal(t, "Gone", c.write().messages()[0].Get("error.message").Str)
		assert.Equal(t, 1, r.count("initialize"))
	}, resilientmcp.WithoutSessionRecovery())
}

func TestAMessageWithNoIDMeetsALoss(t *testing.T) {
	for _, status := range []int{400, 404, 410} {
		subtest(t, strconv.Itoa(status), func(t *testing.T, r *rig) {
			r.server.SetRefusal(page(status))
			c := r.connect()
			r.forget()
			assert.Equal(t, 202, c.notify("notifications/roots/list_changed", "{}").status)
			c.writeRunsOnce().succeeded()
			assert.Equal(t, 2, r.count("initialize"))
		})
	}
}

func TestACallerMayLeaveWhileItsDoubtIsResolved(t *testing.T) {
	for name, initialize := range map[string]mcptest.Fault{"in the recovery": hang, "in its resends": page(503)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.server.SetRefusal(page(410))
			ctx, cancel := context.WithCancel(t.Context())
			c, outcome := r.connect().in(ctx).tracked()
			r.forget()
			r.Always("initialize", initialize)
			time.AfterFunc(time.Second, cancel)
			got := c.write()
			require.ErrorIs(t, got.err, context.Canceled)
			assert.Equal(t, time.Second, got.took)
			assert.True(t, outcome().MayHaveRun, "nothing has proved otherwise")
		})
	}
}

func TestADoubtAboutASessionThatWasOpenedElsewhere(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.wrap(r.network.Transport())
		r.Next("tools/call", text(400, "browser session expired").Late())
		c.writeRunsOnce()

		r.server.SetRefusal(page(410))
		r.forget()
		assert.Equal(t, 410, c.write().status, "only the client can open another")
	})
}

func TestABatchMeetsALossThatIsWordedWithA200(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		refusal := rpcError(200, "null", -32000, "Session expired")
		r.server.SetRefusal(refusal)
		c := r.connect()
		r.forget()
		r.Next(http.MethodPost, refusal)
		msgs := c.post("[" + request("7", "tools/call", "{}") + "," + request("8", "tools/call", "{}") + "]").messages()
		require.Len(t, msgs, 2)
		for _, m := range msgs {
			assert.True(t, m.Get("error.data.stateLost").Bool(), m.Raw)
		}
		assert.Equal(t, 2, r.count("initialize"))
	})
}

func TestABatchThatEndsItsOwnSessionKeepsItsResults(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		const closed = `{"jsonrpc":"2.0","id":8,"error":{"code":-32000,"message":"Session closed"}}`
		c := r.connect()
		r.forget()
		r.Next(http.MethodPost, asJSON("["+closed+","+response7+"]"))
		got := c.post("[" + request("7", "tools/call", `{"name":"logout"}`) + "," + request("8", "tools/list", "{}") + "]")
		assert.JSONEq(t, "["+closed+","+response7+"]", got.body)
	})
}

func TestAnErrorWithANullIDRaisesDoubtOnlyInA2xx(t *testing.T) {
	const invalid = `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"Invalid Request"}}`
	for name, refusal := range map[string]mcptest.Fault{"JSON": asJSON(invalid), "SSE": stream(event(invalid))} {
		subtest(t, "a loss, as "+name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.server.SetRefusal(refusal)
			r.forget()
			c.read().succeeded()
			r.forget()
			c.write().mayHaveRun()
			c.write().succeeded()
			assert.Equal(t, 1, r.takeRuns("k"))
		})
		subtest(t, "the request's own, as "+name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", refusal)
			assert.EqualValues(t, -32600, c.write().response().Get("error.code").Int())
			assert.Equal(t, 1, r.count("initialize"))
		})
	}
	for _, status := range []int{429, 500, 503} {
		subtest(t, strconv.Itoa(status), func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("resources/read", respond(status, mcptest.JSON, invalid))
			sent := r.fromNow()
			c.read().succeeded()
			assert.Equal(t, []string{"resources/read", "resources/read"}, sent())
		})
	}
}
