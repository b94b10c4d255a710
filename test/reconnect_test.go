package test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

var (
	// The end of a subscription in good order.
	subscriptionResult = stream(event(`{"jsonrpc":"2.0","id":$id,"result":` + subscriptionMeta + `}`))

	// Each kind of listening, by the name of its request.
	listenings = map[string]func(*rig) *openStream{
		"GET":                  func(r *rig) *openStream { return r.connect().listen() },
		"subscriptions/listen": func(r *rig) *openStream { return r.subscribeTo(toolsFilter) },
	}
)

// opening is the start of a stream of either kind.
func opening(events string) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		if r.Method == http.MethodPost {
			acknowledge(toolsFilter)(w, r)
		}
		stream(events)(w, r)
	}
}

func TestAfterAStreamThatBroughtAnEventTheWaitIsTheServersRetry(t *testing.T) {
	for name, listen := range listenings {
		for retry, seconds := range map[string]float64{"": 1, "retry: 1\n": 0.25, "retry: 3000\n": 3, "retry: 3600000\n": 300} {
			subtest(t, name+"/"+retry, func(t *testing.T, r *rig) {
				r.Next(name, times(10, opening(retry+news("a")))...)
				r.Always(name, opening("").Then(hang))
				listen(r)
				elapse(time.Hour)
				assert.InDeltaSlice(t, slices.Repeat([]float64{seconds}, 10), r.gaps(name), 0.001)
			})
		}
	}
}

func TestAfterOtherStreamsTheWaitGrows(t *testing.T) {
	for name, listen := range listenings {
		subtest(t, name+"/from 0.6 s to 12 s", func(t *testing.T, r *rig) {
			r.Always(name, inTurn(opening(news("a")), page(503)))
			listen(r)
			elapse(5 * time.Minute)
			gaps := r.gaps(name)
			assert.Less(t, gaps[1], 1.5)
			assert.InEpsilon(t, 12, gaps[len(gaps)-1], 0.21)
		})
		subtest(t, name+"/also after streams that end empty", func(t *testing.T, r *rig) {
			r.Always(name, opening(""))
			listen(r)
			elapse(time.Minute)
			assert.Less(t, r.count(name), 15)
		})
		subtest(t, name+"/and is never less than retry", func(t *testing.T, r *rig) {
			r.Always(name, inTurn(opening("retry: 20000\n\n"), page(503), stream(""), page(502)))
			listen(r)
			elapse(5 * time.Minute)
			assert.GreaterOrEqual(t, slices.Min(r.gaps(name)), 20.0)
		})
		for retryAfter, seconds := range map[string]float64{"600": 600, "86400": 900} {
			subtest(t, name+"/or than Retry-After, up to 15 min/"+retryAfter, func(t *testing.T, r *rig) {
				r.Always(name, inTurn(opening(news("a")), page(429).With("Retry-After", retryAfter), opening("").Then(hang)))
				s := listen(r)
				elapse(time.Hour)
				require.Len(t, r.gaps(name), 2)
				assert.GreaterOrEqual(t, r.gaps(name)[1], seconds)
				assert.Less(t, r.gaps(name)[1], seconds+15)
				assert.True(t, s.isOpen())
			})
		}
	}
}

func TestTheListeningStreamHearsAgainAfterACut(t *testing.T) {
	for name, ways := range map[string]mcptest.Ways{
		"Java": mcptest.Java, "C#": mcptest.CSharp, "Python": mcptest.Python, "Python with no store": mcptest.PythonForgetful, "Rust": mcptest.Rust,
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			sdk := &mcptest.SDK{Ways: ways}
			r.serve(sdk)
			s := r.connect().listen()
			for _, method := range []string{"a", "b", "c"} {
				sdk.Notify(notification(method, "{}"))
				elapse(time.Second)
				assert.Contains(t, s.got("method"), method)
				r.network.Down()
				r.network.Up()
				elapse(15 * time.Second)
			}
			assert.Equal(t, []string{"a", "b", "c"}, s.got("method"))
		})
	}
}

func TestAServerThatAllowsOnePlainGETIsAskedForItOnceMore(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		sdk := &mcptest.SDK{Ways: mcptest.CSharp}
		r.serve(sdk)
		r.Always("GET", mcptest.CutIdle(time.Minute))
		s := r.connect().listen()
		for _, method := range []string{"a", "b", "c"} {
			sdk.Notify(notification(method, "{}"))
			elapse(20 * time.Minute)
		}
		assert.Equal(t, []string{"a", "b", "c"}, s.got("method"))
		assert.Len(t, slices.DeleteFunc(r.lastEventIDs(), func(id string) bool { return id != "" }), 2)
	})
}

func TestAResumedGETThatBringsNothing(t *testing.T) {
	for name, nothing := range map[string]mcptest.Fault{
		"no headers": hang, "only comments": stream(": alive\n\n").Then(hang), "an empty 200": stream(""),
		"one with no type": respond(200, "", ""), "a 204": respond(204, "", ""),
	} {
		subtest(t, name+"/is followed by a plain one", func(t *testing.T, r *rig) {
			r.Next("GET", stream("id: e1\n"+news("a")), nothing)
			r.connect().listen()
			elapse(time.Minute)
			assert.Equal(t, []string{"", "e1", ""}, r.lastEventIDs())
		})
		subtest(t, name+"/is kept if the plain one gets a 400", func(t *testing.T, r *rig) {
			r.Next("GET", stream("id: e1\n"+news("a")), nothing, page(400))
			r.Always("GET", nothing)
			s := r.connect().listen()
			elapse(time.Hour)
			assert.Equal(t, []string{"", "e1", "", "e1"}, slices.Compact(r.lastEventIDs()))
			assert.True(t, s.isOpen())
		})
	}
	subtest(t, "is kept if the server has asked to be polled", func(t *testing.T, r *rig) {
		r.Next("GET", stream("id: e1\nretry: 2000\n"+news("a")), stream(""), stream(""), stream(""), stream("id: e2\n"+news("b")).Then(hang))
		s := r.connect().listen()
		elapse(time.Minute)
		assert.Equal(t, []string{"", "e1", "e1", "e1", "e1"}, r.lastEventIDs())
		assert.Equal(t, []string{"a", "b"}, s.got("method"))
	})
}

func TestAResumedGETThatIsRefused(t *testing.T) {
	isResumed := func(req *mcptest.Request) bool { return req.Header.Get("Last-Event-ID") != "" }
	for name, refusal := range map[string]mcptest.Fault{"404": text(404, "no such event"), "410": page(410), "501": page(501), "a page": page(200)} {
		subtest(t, name+"/for its event id gives way to a plain one", func(t *testing.T, r *rig) {
			r.Next("GET", stream("id: e1\nretry: 1000\n"+news("a")))
			r.Always("GET", when(isResumed, refusal))
			s := r.connect().listen()
			elapse(time.Minute)
			r.server.Push(news("b"))
			assert.Equal(t, []string{"a", "b"}, s.got("method"))
		})
		subtest(t, name+"/in an outage keeps its event id", func(t *testing.T, r *rig) {
			r.Next("GET", stream("id: e1\n"+news("a")))
			r.connect().listen()
			r.outageFor(time.Minute, refusal)
			elapse(2 * time.Minute)
			later := slices.DeleteFunc(r.Seen("GET"), func(req *mcptest.Request) bool { return time.Since(req.At) > time.Minute })
			assert.True(t, isResumed(later[0]))
		})
	}
}

func TestASubscriptionThatTheServerEndsInGoodOrder(t *testing.T) {
	subtest(t, "is issued again", func(t *testing.T, r *rig) {
		r.Next("subscriptions/listen", acknowledge(toolsFilter).Then(after(time.Minute, subscriptionResult)), opening(news("a")).Then(hang))
		s := r.subscribeTo(toolsFilter)
		elapse(time.Hour)
		assert.ElementsMatch(t, []string{acknowledged, toolsChanged, "a"}, s.got("method"))
		assert.True(t, s.isOpen())
		assert.JSONEq(t, toolsFilter, gjson.Get(r.last("subscriptions/listen").Body, "params.notifications").Raw)
		assert.Empty(t, r.observed(resilientmcp.EventFailure))
	})
	for _, filter := range []string{`{}`, `{"toolsListChanged":false,"resourceSubscriptions":[]}`} {
		subtest(t, "is not, if it acknowledged "+filter, func(t *testing.T, r *rig) {
			r.Always("subscriptions/listen", acknowledge(filter).Then(subscriptionResult))
			s := r.subscribeTo(toolsFilter)
			elapse(time.Hour)
			assert.Equal(t, []string{"", "7"}, s.got("id"))
			assert.False(t, s.isOpen())
			assert.Equal(t, 1, r.count("subscriptions/listen"))
			assert.Empty(t, r.observed(resilientmcp.EventFailure))
		})
	}
}

func TestASubscriptionThatIsLaterRefusedForGoodEndsWithAFailure(t *testing.T) {
	for name, refusal := range map[string]mcptest.Fault{
		"400":               page(400),
		"400 with an error": rpcError(400, "$id", -32022, "unsupported protocol version"),
		"an unknown method": rpcError(404, "$id", -32601, "Method not found"),
		"an error in band":  rpcError(200, "$id", -32602, "no such resource"),
		"401":               page(401),
		"308":               respond(308, "", "").With("Location", "/v2"),
		"403, for a scope":  page(403).With("WWW-Authenticate", "Bearer"),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("subscriptions/listen", inTurn(acknowledge(toolsFilter).Then(drop), refusal))
			s := r.subscribeTo(toolsFilter)
			elapse(time.Hour)
			require.Equal(t, []string{"", "7"}, s.got("id"))
			assert.NotEmpty(t, s.got("error")[1])
			assert.False(t, s.isOpen())
			assert.Less(t, r.count("subscriptions/listen"), 10)
			require.Len(t, r.observed(resilientmcp.EventFailure), 1)
			assert.Equal(t, "subscriptions/listen", r.observed(resilientmcp.EventFailure)[0].Method)
		})
	}
}

func TestAfterAGapInASubscription(t *testing.T) {
	const all = `{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true,"resourceSubscriptions":["a\"","b"]}`
	for name, tc := range map[string]struct {
		filter     string
		between    []mcptest.Fault
		want, uris []string
	}{
		"each list has changed":       {all, nil, []string{toolsChanged, promptsChanged, resourcesChanged}, nil},
		"only those that it asked of": {`{"promptsListChanged":true,"toolsListChanged":false}`, nil, []string{promptsChanged}, nil},
		"each resource too, after a failed reconnect": {
			all, times(3, page(503)), []string{toolsChanged, promptsChanged, resourcesChanged, resourceUpdated, resourceUpdated}, []string{`a"`, "b"},
		},
		"or after one that was cut before its acknowledgement": {
			`{"resourceSubscriptions":["b"]}`, times(1, stream("").Then(drop)), []string{resourceUpdated}, []string{"b"},
		},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("subscriptions/listen", acknowledge(tc.filter).Then(after(time.Minute, drop)))
			r.Next("subscriptions/listen", tc.between...)
			r.Next("subscriptions/listen", after(time.Minute, acknowledge(tc.filter).Then(hang)))
			s := r.subscribeTo(tc.filter)
			elapse(2 * time.Minute)
			assert.Equal(t, []string{acknowledged}, s.got("method"), "a change in the rest of the gap would be missed")

			elapse(time.Hour)
			assert.ElementsMatch(t, tc.want, s.got("method")[1:])
			assert.ElementsMatch(t, tc.uris, slices.DeleteFunc(s.got("params.uri"), func(uri string) bool { return uri == "" }))
			assert.Equal(t, []string{"7"}, slices.Compact(s.got("params._meta.*")))
		})
	}
	subtest(t, "an outage before the first stream is none", func(t *testing.T, r *rig) {
		r.Next("subscriptions/listen", page(503), acknowledge(all).Then(hang))
		s := r.subscribeTo(all)
		elapse(time.Minute)
		assert.Equal(t, []string{acknowledged}, s.got("method"))
	})
	subtest(t, "tool hints are listed again", func(t *testing.T, r *rig) {
		r.Next("subscriptions/listen", acknowledge(toolsFilter).Then(after(time.Minute, drop)), acknowledge(toolsFilter).Then(hang))
		r.subscribeTo(toolsFilter)
		c := r.client().stateless()
		c.list().succeeded()
		require.True(t, c.resent("read"))
		elapse(time.Hour)
		assert.Equal(t, 2, r.count("tools/list"))
		assert.True(t, c.resent("read"))
	}, resilientmcp.WithTrustedToolHints())
}

func TestASubscriptionThatIsAnsweredWithJSON(t *testing.T) {
	refusal := rpcError(200, "$id", -32601, "Method not found")
	for name, faults := range map[string][]mcptest.Fault{"at once": {refusal}, "after a blip": {page(503), refusal}} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("subscriptions/listen", faults...)
			assert.EqualValues(t, -32601, r.client().stateless().call("subscriptions/listen", "{}").response().Get("error.code").Int())
			assert.Len(t, faults, r.count("subscriptions/listen"))
		})
	}
}

func TestAClientMayResumeAReplyThatTheTransportNeverSaw(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Next("GET", stream("id: e2\n"+event(response7)))
		s := r.connect().with("Last-Event-ID", "e1").listen()
		elapse(time.Minute)
		assert.Equal(t, []string{response7}, s.got("@this"))
		assert.False(t, s.isOpen())
		assert.Equal(t, []string{"e1"}, r.lastEventIDs())
	})
}

func TestAStreamOutlivesAHangingPing(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.call("resources/subscribe", `{"uri":"a"}`).succeeded()
		r.Next("GET", stream(": hello\n\n"), page(403))
		r.Next("ping", hang)
		s := c.listen()
		elapse(time.Hour)
		r.server.Push(event(notification("notifications/resources/updated", `{"uri":"a"}`)))
		assert.Len(t, s.got("method"), 1, "%d GETs", r.count("GET"))
	})
}

func TestAStreamOutlivesARoutersRedeploy(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("GET", stream(": hello\n\n"), respond(404, "text/plain", "404 page not found\n"))
		s := c.listen()
		elapse(time.Hour)
		r.server.Push(event(notification("notifications/tools/list_changed", "{}")))
		assert.Len(t, s.got("method"), 1, "%d GETs", r.count("GET"))
	})
}

// A fault here shows under -race. httputil.ReverseProxy edits the headers of the response that it gets.
func TestAStreamLeavesItsHeadersToTheClient(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("GET", stream(""))
		resp, err := r.http.Do(c.with("Accept", mcptest.SSE).request(http.MethodGet, ""))
		require.NoError(t, err)
		resp.Header.Del("Connection")
		elapse(time.Second)
		assert.Equal(t, 2, r.count("GET"))
		require.NoError(t, resp.Body.Close())
	})
}

func TestAPassingFaultDoesNotCostAStreamItsEventID(t *testing.T) {
	for name, faults := range map[string][]mcptest.Fault{
		"a cut in the replay":  {stream("id: e2\ndata: {").Then(drop)},
		"a gateway's JSON":     {asJSON(`{"status":"starting"}`)},
		"one 404 among 503s":   {page(503), page(503), page(503), page(404), page(503)},
		"404s, and then a 503": append(times(4, page(404)), page(503)),
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("GET", stream("id: e1\n"+news("a")))
			r.Next("GET", faults...)
			r.Next("GET", stream("id: e2\n"+news("missed")).Then(hang))
			r.connect().listen()
			elapse(time.Hour)
			assert.Equal(t, "e1", r.last("GET").Header.Get("Last-Event-ID"))
		})
	}
}

func TestARefusedPlainGETDoesNotCostAStreamItsEventID(t *testing.T) {
	for name, refusal := range map[string]mcptest.Fault{"a router's 404": text(404, "404 page not found\n"), "403": page(403)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("GET", stream("id: e1\n"+news("a")), hang, refusal, stream("id: e2\n"+news("missed")).Then(hang))
			r.connect().listen()
			elapse(time.Hour)
			assert.Equal(t, []string{"", "e1", "", "e1"}, r.lastEventIDs())
		})
	}
}

func TestAPlainGETThatReplaysTheStream(t *testing.T) {
	past := "id: e1\n" + event(request("1", "elicitation/create", "{}")) + "id: e2\n" + news("a")
	subtest(t, "asks no question twice", func(t *testing.T, r *rig) {
		later := after(time.Minute, stream("id: e4\n"+news("a")))
		r.Next("GET", stream(past).Then(drop), stream("").Then(hang), stream(past+"id: e3\n"+news("b")).Then(later))
		r.Always("GET", stream("").Then(hang))
		s := r.connect().listen()
		elapse(time.Hour)
		assert.Equal(t, []string{"elicitation/create", "a", "b", "a"}, s.got("method"))
		assert.Equal(t, []string{"", "e2", "", "e4"}, r.lastEventIDs(), "the server has shown that it can resume")
	})
	subtest(t, "nor of a client that reconnects by itself", func(t *testing.T, r *rig) {
		r.Next("GET", stream(past).Then(hang), stream("").Then(hang), stream(past).Then(hang))
		r.Always("GET", stream("").Then(hang))
		c, lastID := r.connect(), ""
		var methods []string
		for range 3 {
			s := c.within(30*time.Second).with("Last-Event-ID", lastID).listen()
			elapse(31 * time.Second)
			methods, lastID = append(methods, s.got("method")...), s.lastID()
		}
		assert.Equal(t, []string{"elicitation/create", "a"}, methods)
		assert.Equal(t, []string{"", "e2", "", "e2"}, r.lastEventIDs())
	})
	subtest(t, "is told from one with the same message in a new event", func(t *testing.T, r *rig) {
		r.Next("GET", stream(past).Then(drop), stream("").Then(hang), stream("id: e3\n"+news("a")).Then(hang))
		s := r.connect().listen()
		elapse(time.Minute)
		assert.Equal(t, []string{"elicitation/create", "a", "a"}, s.got("method"))
	})
}

func TestAStreamIsOpenedOnceASecondAtMost(t *testing.T) {
	for name, listen := range listenings {
		for end, fault := range map[string]mcptest.Fault{"an orderly end": opening(news("a")), "a reset": opening(news("a")).Then(drop)} {
			subtest(t, name+"/"+end, func(t *testing.T, r *rig) {
				r.Always(name, fault)
				s := listen(r)
				elapse(15 * time.Second)
				assert.GreaterOrEqual(t, slices.Min(r.gaps(name)), 1.0)
				assert.True(t, s.isOpen())
			})
		}
	}
}

func TestALostSessionsStreamBacksOff(t *testing.T) {
	for name, opts := range map[string][]resilientmcp.Option{"recovery fails": nil, "no recovery": {resilientmcp.WithoutSessionRecovery()}} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.connect().listen()
			r.Always("initialize", page(403))
			r.restart()
			elapse(time.Minute)
			assert.Less(t, r.count("GET"), 15)
		}, opts...)
	}
}

func TestACancelledSubscriptionIsIssuedAgainOrEnded(t *testing.T) {
	cancellation := stream(event(notification("notifications/cancelled", `{"requestId":$id}`)))
	for _, filter := range []string{toolsFilter, "{}"} {
		for end, then := range map[string]mcptest.Fault{"an end": pause(0), "a reset": drop, "a result": subscriptionResult} {
			subtest(t, filter+"/"+end, func(t *testing.T, r *rig) {
				r.Next("subscriptions/listen", acknowledge(filter).Then(cancellation).Then(then), acknowledge(filter).Then(hang))
				s := r.subscribeTo(filter)
				elapse(time.Minute)
				issuedAgain := r.count("subscriptions/listen") == 2
				assert.Equal(t, issuedAgain, s.isOpen())
				assert.NotEqual(t, issuedAgain, slices.Contains(s.got("method"), "notifications/cancelled"))
			})
		}
	}
}
