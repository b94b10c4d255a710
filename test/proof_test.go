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

func TestAKnownRefusalIsProofIfTheGatewaysAreTrusted(t *testing.T) {
	for name, refusal := range knownRefusals {
		subtest(t, name+"/from a server that lost the session", func(t *testing.T, r *rig) {
			r.server.SetRefusal(refusal)
			c := r.connect()
			r.forget()
			c.writeRunsOnce().succeeded()
			assert.Equal(t, 4, r.checksOf(c.session()))
			assert.Equal(t, 2, r.count("initialize"))
		}, resilientmcp.WithTrustedGateways())
		subtest(t, name+"/astray", func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", refusal)
			c.writeRunsOnce().succeeded()
			assert.Equal(t, 4, r.checksOf(c.session()))
			assert.Equal(t, c.session(), r.last("tools/call").Session())
			assert.Equal(t, 1, r.count("initialize"))
		}, resilientmcp.WithTrustedGateways())
	}
}

func TestARoutersRefusalOnALiveSessionIsResentTwiceAtMost(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("tools/call", knownRefusals["a router"])
		assert.Equal(t, "false", r.connect().write().failed().Get("data.mayHaveRun").Raw)
		assert.Equal(t, 3, r.count("tools/call"))
		assert.Equal(t, 1, r.count("initialize"))
	}, resilientmcp.WithTrustedGateways())
}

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
		c := r.client().stateless()
		c.discover().succeeded()
		r.Next("tools/call", text(400, "browser session expired").Late())
		c.writeRunsOnce().failed()
		assert.Empty(t, r.checks())
	})
}

func TestAToolThatCrashesTheServerIsNotRunAgain(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
			req.Answer(w)
			r.forget()
			page(502)(w, req)
		})
		c.writeRunsOnce().failed()
		assert.Equal(t, 1, r.count("initialize"))
		assert.True(t, c.write().failed().Get("data.stateLost").Bool())
		c.writeRunsOnce().succeeded()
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

func TestARefusalThatANewSessionGetsTooIsNoProof(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"refused": page(403), "not answered": hang} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always("tools/call", page(403).Late())
			r.onCheck(page(403), fault)
			c.writeRunsOnce().failed()
			assert.Equal(t, 2, r.count("initialize"))
		})
	}
}

func TestALossWhoseInitializeGetsA401NeedsALogin(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always(mcptest.Any, text(401, "Your session has expired. Log in again."))
		assert.Equal(t, 401, c.write().status)
		assert.Equal(t, 2, r.count("initialize"))

		r.Mend()
		c.writeRunsOnce().succeeded()
	})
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

func TestAServerWithASingleSession(t *testing.T) {
	refuseInitialize := after(time.Second, rpcError(400, "null", -32600, "Invalid Request: Server already initialized"))
	for name, stray := range map[string]mcptest.Fault{"known": knownRefusal, "unknown": page(404)} {
		subtest(t, "loses no other call to a stray 404/"+name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always("initialize", refuseInitialize)
			r.Next("resources/read", stray)
			strayed := start(c.read)
			assert.Equal(t, 20, successes(together(20, c.write)))
			strayed().succeeded()
		})
	}
	subtest(t, "gets the calls that waited on a failed recovery under the old id", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("initialize", refuseInitialize)
		r.Next("resources/read", knownRefusal)
		r.onCheck(append(times(4, knownRefusal), pass)...)
		strayed := start(c.read)
		require.Equal(t, 2, r.count("initialize"))

		assert.Equal(t, 20, successes(together(20, c.write)))
		assert.Equal(t, 20, r.takeRuns("k"))
		assert.Equal(t, c.session(), r.last("tools/call").Session())
		strayed().response()
	})
}

func TestFruitlessRecoveriesDoNotFillTheServer(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("notifications/initialized", pass)
		r.Always(mcptest.Any, when(func(req *mcptest.Request) bool { return req.Session() != "" }, knownRefusal))
		for r.count("initialize") < 1+5 {
			require.Less(t, r.count("tools/call"), 100)
			c.write().failed()
		}
		fifth := r.last("initialize").At
		for time.Since(fifth) < 29*time.Second {
			assert.Equal(t, "false", c.within(900*time.Millisecond).write().failed().Get("data.mayHaveRun").Raw)
			elapse(100 * time.Millisecond)
		}
		assert.Equal(t, 1+5, r.count("initialize"))

		r.Mend()
		r.forget()
		elapse(2 * time.Second)
		c.writeRunsOnce().succeeded()
	}, resilientmcp.WithTrustedGateways())
}

func TestWhich429IsProof(t *testing.T) {
	for name, refusal := range map[string]mcptest.Fault{
		"a page":                  page(429),
		"other JSON":              respond(429, mcptest.JSON, `{"error":"slow down"}`),
		"an error with a null id": rpcError(429, "null", -32000, "slow down"),
	} {
		subtest(t, name+" is", func(_ *testing.T, r *rig) {
			r.Next("tools/call", refusal)
			r.connect().writeRunsOnce().succeeded()
		})
	}
	for _, wait := range []string{"0", "1"} {
		subtest(t, "its own id, with a Retry-After of "+wait+", is if the gateways are trusted", func(_ *testing.T, r *rig) {
			r.Next("tools/call", rpcError(429, "$id", -32000, "slow down").With("Retry-After", wait))
			r.connect().writeRunsOnce().succeeded()
		}, resilientmcp.WithTrustedGateways())
	}
	for name, answer := range map[string]mcptest.Fault{
		"its own id, with Retry-After": rpcError(429, "$id", -32000, "the upstream API is limiting us").With("Retry-After", "1").Late(),
		"its own id":                   rpcError(429, "$id", -32000, "the upstream API is limiting us").Late(),
		"its own id, retyped":          rpcError(429, `"$id"`, -32000, "the upstream API is limiting us").Late(),
		"a result":                     respond(429, mcptest.JSON, "$answer"),
		"a result, with Retry-After":   respond(429, mcptest.JSON, "$answer").With("Retry-After", "1"),
		"a result, as an event":        respond(429, mcptest.SSE, event("$answer")),
	} {
		subtest(t, name+" is not", func(_ *testing.T, r *rig) {
			r.Always("tools/call", answer)
			r.connect().writeRunsOnce().response()
		})
	}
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

// An SDK answers a 401 by logging in and sending the request again.
func TestAWriteThatMayHaveRunGetsNoChallenge(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
			req.Answer(w)
			r.forget()
			respond(400, "text/plain", "the worker is shutting down")(w, req)
		})
		r.Next("initialize", respond(401, "", "").With("WWW-Authenticate", "Bearer"))
		got := c.write()
		assert.Equal(t, 200, got.status, got.body)
		assert.Equal(t, 1, r.takeRuns("k"))
	})
}

func TestAHandlersOdd429IsNoProof(t *testing.T) {
	whole := `{"jsonrpc":"2.0","id":$id,"error":{"code":-32050,"message":"quota"}}`
	for name, f := range map[string]mcptest.Fault{
		"code is a string":            respond(429, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"error":{"code":"rate_limited","message":"quota"}}`),
		"error is a string":           respond(429, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"error":"quota"}`),
		"after a warning":             respond(429, mcptest.JSON, "Warning: slow query\n"+whole),
		"no version":                  respond(429, mcptest.JSON, `{"id":$id,"error":{"code":-32050,"message":"quota"}}`),
		"data in two lines":           respond(429, mcptest.SSE, "data: {\"jsonrpc\":\"2.0\",\"id\":$id,\ndata: \"error\":{\"code\":-32050,\"message\":\"quota\"}}\n\n"),
		"progress, and a late result": respond(429, mcptest.SSE, event(progress)).Then(after(time.Second, stream(event(response7)))),
		"two values in one event":     respond(429, mcptest.SSE, event(`{"jsonrpc":"2.0"}`+whole)),
		"a cut result before its id":  respond(429, mcptest.JSON, `{"result":{"content":[`).With("Retry-After", "1").Then(drop),
		"late body":                   respond(429, mcptest.JSON, "").Then(after(time.Second, respond(429, mcptest.JSON, whole))),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always("tools/call", f.Late())
			got := c.write()
			assert.Equal(t, 1, r.takeRuns("k"))
			assert.NotContains(t, got.body, "did not run")
		})
	}
}

func TestTheOldSessionsAnswerIsNoProof(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		busy := rpcError(200, "$id", -32603, "could not get a database session")
		r.Next("tools/call", busy.Late())
		r.Next("tools/list", busy)
		r.Always("initialize", rpcError(400, "null", -32600, "Invalid Request: Server already initialized"))
		c.write()
		assert.Equal(t, 1, r.takeRuns("k"))
	})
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

func TestAChallengeThatAHandlerWroteIsNoProof(t *testing.T) {
	for name, answer := range map[string]mcptest.Fault{
		"its own id": rpcError(403, "$id", -32050, "the second step needs another scope").Late(),
		"a result":   respond(401, mcptest.JSON, "$answer"),
	} {
		subtest(t, name, func(_ *testing.T, r *rig) {
			r.Next("tools/call", answer.With("WWW-Authenticate", "Bearer"))
			r.connect().writeRunsOnce()
		})
	}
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

func TestRecoveriesWhoseInitializeFailsLateDoNotFillTheServer(t *testing.T) {
	for name, tc := range map[string]struct {
		answer mcptest.Fault
		most   int
	}{
		"a 504":    {page(504), 15}, // The first recovery resends for a whole window.
		"a page":   {page(200), 15},
		"an error": {rpcError(200, "$id", -32603, "the database is down"), 0},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.forget()
			r.Always("initialize", tc.answer.Late())
			for begin := time.Now(); time.Since(begin) < 29*time.Second; elapse(100 * time.Millisecond) {
				c.write().failed()
			}
			assert.LessOrEqual(t, r.count("initialize"), 1+15)
			assert.LessOrEqual(t, len(r.server.Sessions()), tc.most)
		})
	}
}

func TestAClientThatSignsItsRequestsSeesALossThatOnlyItCanMend(t *testing.T) {
	for _, status := range []int{401, 403} {
		subtest(t, strconv.Itoa(status), func(t *testing.T, r *rig) {
			r.Always(mcptest.Any, when(func(req *mcptest.Request) bool { return req.Header.Get("X-Signature") == "" }, page(status)))
			c := r.client().with("X-Signature", "s").connect()
			r.forget()
			assert.Equal(t, 404, c.write().status)
			c.with("Mcp-Session-Id", "").connect().writeRunsOnce().succeeded()
		})
	}
}

func TestAReadOutlivesARestartInTheMiddleOfARecovery(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		r.server.SetRefusal(page(404))
		c := r.connect()
		r.forget()
		r.Next("notifications/initialized", func(w http.ResponseWriter, req *mcptest.Request) {
			pass(w, req)
			r.forget()
		})
		c.read().succeeded()
	})
}
