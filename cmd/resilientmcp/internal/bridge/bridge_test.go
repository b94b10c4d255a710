package bridge

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestOutputIsOneMessageALine(t *testing.T) {
	const progress = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"x":"a\nb <é>"}}`
	run(t, func(r *rig) {
		r.connect()
		r.Next("tools/call",
			mcptest.Respond(200, mcptest.JSON, "{\r\n \"jsonrpc\": \"2.0\",\n \"id\": $id,\n \"result\": {}\n}\n"),
			mcptest.Stream(": hello\n\nevent: ping\ndata: {}\n\n"+event(progress)+"data: {\"jsonrpc\":\"2.0\",\ndata: \"id\":$id,\"result\":{}}\n\n"))
		r.send(toolCall(1))
		assert.Equal(t, "1", r.next().Get("id").Raw)
		r.send(toolCall(2))
		assert.Equal(t, []string{progress + "\n", `{"jsonrpc":"2.0","id":2,"result":{}}` + "\n"}, r.stdout.take())
	})
}

func TestOutputIsUTF8(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.Next("tools/call", mcptest.Respond(200, mcptest.JSON, `{"jsonrpc":"2.0","id":1,"result":{"text":"caf`+"\xe9"+`"}}`))
		r.send(toolCall(1))
		assert.Equal(t, "caf\ufffd", r.next().Get("result.text").Str)
	})
}

func TestRequestsRunConcurrently(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.Next("tools/call", mcptest.Hang)
		r.Next("notifications/slow", mcptest.Hang)
		r.send(toolCall(1), `{"jsonrpc":"2.0","method":"notifications/slow"}`)
		r.send(toolCall(2))
		assert.Len(t, r.stdout.take(), 1)
	})
}

func TestRequestsThatShareAnIDAreEachAnswered(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.Always("tools/call", mcptest.After(time.Second, mcptest.Pass))
		r.send(toolCall(1), toolCall(1))
		r.finish()
		assert.Len(t, r.stdout.take(), 2)
	})
}

func TestIDThatTheServerRespellsIsAnswered(t *testing.T) {
	for sent, echoed := range map[string]string{`1.0`: `1`, `1e3`: `1000`, `"\u0061"`: `"a"`, `0`: `"0"`} {
		run(t, func(r *rig) {
			r.Next("tools/call", mcptest.Respond(200, mcptest.JSON, `{"jsonrpc":"2.0","id":`+echoed+`,"result":{}}`))
			r.send(`{"jsonrpc":"2.0","id":` + sent + `,"method":"tools/call"}`)
			answer := r.next()
			assert.JSONEq(t, `{"jsonrpc":"2.0","id":`+sent+`,"result":{}}`, answer.Raw)
		})
	}
}

func TestNotificationsKeepTheirOrder(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.Next("notifications/a", mcptest.After(time.Second, mcptest.Pass))
		r.Next("notifications/b", mcptest.Hang)
		r.send(`{"jsonrpc":"2.0","method":"notifications/a"}`, `{"jsonrpc":"2.0","method":"notifications/b"}`, `{"jsonrpc":"2.0","method":"notifications/c"}`)
		assert.Empty(t, r.Seen("notifications/b"))
		time.Sleep(2 * time.Second)
		assert.Len(t, r.Seen("notifications/b"), 1)
		assert.Empty(t, r.Seen("notifications/c"))
		time.Sleep(notificationTime)
		assert.Len(t, r.Seen("notifications/c"), 1, "a notification that hangs must not block the rest for ever")
	})
}

func TestHandshakeHoldsBackRequestsButNotResponses(t *testing.T) {
	run(t, func(r *rig) {
		r.Next("initialize", mcptest.After(time.Second, mcptest.Pass))
		r.Next("notifications/initialized", mcptest.After(time.Second, mcptest.Pass))
		r.send(initialize, initialized, toolCall(1), `{"jsonrpc":"2.0","id":"q","result":{}}`)
		assert.Len(t, r.Seen("response"), 1)
		assert.Empty(t, r.Seen("notifications/initialized"))
		time.Sleep(1500 * time.Millisecond)
		assert.Len(t, r.Seen("notifications/initialized"), 1)
		assert.Empty(t, r.Seen("tools/call"))
		r.next()
		assert.Equal(t, "k1", r.next().Get("result.key").Str)
	})
}

func TestQuestionInTheHandshakeIsAnsweredInItsSession(t *testing.T) {
	run(t, func(r *rig) {
		r.Next("initialize", mcptest.Stream(event(question)).With(mcp.HeaderSession, "early").Then(mcptest.Hang))
		r.send(initialize)
		assert.Equal(t, "q", r.next().Get("id").Str)
		r.send(`{"jsonrpc":"2.0","id":"q","result":{}}`)
		assert.Equal(t, "early", r.Seen("response")[0].Session())
	})
}

func TestFailedHandshakeNamesItsCauseAndTheBridgeLivesOn(t *testing.T) {
	for name, c := range map[string]struct {
		fault mcptest.Fault
		says  string
	}{
		"503":              {mcptest.ErrorPage(503), "503"},
		"403":              {mcptest.ErrorPage(403), "403"},
		"404":              {mcptest.ErrorPage(404), "404"},
		"HTML":             {mcptest.ErrorPage(200), "initialize failed"},
		"dropped":          {mcptest.Drop, "initialize failed"},
		"server's error":   {mcptest.RPCError(400, "null", -32600, "no such tenant"), "no such tenant"},
		"no login":         {mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"), "`resilientmcp login https://mcp.test/mcp`"},
		"foreign redirect": {mcptest.ErrorPage(307).With("Location", "https://other.test/mcp?k="+mcptest.Secret), "redirect"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.Always("initialize", c.fault)
				r.send(initialize)
				answer := r.next()
				assert.Equal(t, "0", answer.Get("id").Raw)
				assert.Contains(t, answer.Get("error.message").Str, c.says)
				assert.NotContains(t, answer.Raw+strings.Join(r.logs.take(), ""), mcptest.Secret)

				r.Mend()
				r.connect()
				r.send(toolCall(1))
				assert.Equal(t, "k1", r.next().Get("result.key").Str)
			})
		})
	}
}

func TestFailedProbeIsNoSilentDowngrade(t *testing.T) {
	run(t, func(r *rig) {
		r.Always("server/discover", mcptest.ErrorPage(503))
		start := time.Now()
		r.send(modern(1, "server/discover", ""))
		assert.Contains(t, r.next().Get("error.message").Str, "--protocol-fallback")
		assert.Less(t, time.Since(start), 5*time.Second)
		r.send(initialize)
		assert.Contains(t, r.next().Get("error.message").Str, "503")
		assert.Empty(t, r.Seen("initialize"))
	})
}

func TestRefusedProbeLetsTheHostFallBack(t *testing.T) {
	run(t, func(r *rig) {
		r.Next("server/discover", mcptest.RPCError(400, "null", -32000, "Server not initialized").With(mcp.HeaderSession, "stray"))
		r.send(modern(1, "server/discover", ""))
		assert.JSONEq(t, `{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"Server not initialized"}}`, r.next().Raw)
		r.connect()
		assert.Empty(t, r.last("initialize").Session())
		assert.Empty(t, r.last("initialize").Header.Get(mcp.HeaderVersion))
		assert.Empty(t, r.logs.take())
	})
}

func TestSessionsHeadersAndListeningStream(t *testing.T) {
	run(t, func(r *rig) {
		r.server.SetVersion("2025-06-18")
		r.connect()
		r.send(toolCall(1))
		r.next()
		r.server.Push(event(question))
		assert.JSONEq(t, question, r.next().Raw)
		r.send(`{"jsonrpc":"2.0","id":"q","result":{}}`)
		r.finish()

		for _, request := range r.Seen(mcptest.Any)[1:] {
			assert.Equal(t, "session-000001", request.Session(), request.Name)
			assert.Equal(t, "2025-06-18", request.Header.Get(mcp.HeaderVersion), request.Name)
			assert.Empty(t, request.Header.Get("Mcp-Method"), request.Name)
		}
		assert.Equal(t, http.MethodGet, r.Seen(mcptest.Any)[1].Name, "the stream must be open before the server is initialized")
		assert.Len(t, r.Seen("response"), 1)
		assert.Empty(t, r.server.Sessions())
	})
}

func TestListeningComesBackAfterA401(t *testing.T) {
	run(t, func(r *rig) {
		refusal := mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer")
		r.Next("GET", refusal, mcptest.Stream("id: e1\n"+event(question)), refusal)
		r.connect()
		r.next()
		time.Sleep(time.Minute)
		assert.Equal(t, "e1", r.Seen("GET")[3].Header.Get(mcp.HeaderLastEvent))
		r.server.Push(event(question))
		assert.JSONEq(t, question, r.next().Raw)
		assert.Contains(t, strings.Join(r.logs.take(), ""), "resilientmcp login")
	})
}

func TestSecondInitializeReplacesTheSession(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.connect()
		r.send(toolCall(1))
		assert.Equal(t, "session-000002", r.last("tools/call").Session())
		assert.Len(t, r.server.Sessions(), 1)
		assert.Error(t, r.Seen("GET")[0].Context().Err())
	})
}

func TestFailedInitializeLeavesTheSession(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.Next("initialize", mcptest.RPCError(200, "$id", -32600, "already initialized").With(mcp.HeaderSession, "stray"))
		r.send(initialize, toolCall(1))
		assert.Equal(t, "session-000001", r.last("tools/call").Session())
		assert.Empty(t, r.Seen("DELETE"))
	})
}

func TestCancellation(t *testing.T) {
	t.Run("with a session it is relayed", func(t *testing.T) {
		run(t, func(r *rig) {
			r.connect()
			r.Next("tools/call", mcptest.Hang)
			r.send(toolCall(1))
			r.send(cancellation(1))
			assert.JSONEq(t, cancellation(1), r.last("notifications/cancelled").Body)
			assert.Zero(t, r.finish())
			assert.Empty(t, r.stdout.take())
		})
	})
	t.Run("without one it closes the stream", func(t *testing.T) {
		run(t, func(r *rig) {
			r.Next("tools/call", mcptest.Hang)
			r.send(modern(1, "tools/call", `"name":"write",`))
			r.send(cancellation(1), cancellation(99))
			require.Error(t, r.last("tools/call").Context().Err())
			assert.Zero(t, r.finish())
			assert.Len(t, r.Seen(mcptest.Any), 1)
			assert.Empty(t, r.stdout.take())
		})
	})
	t.Run("a request that waits for the handshake is never sent", func(t *testing.T) {
		run(t, func(r *rig) {
			r.Next("initialize", mcptest.After(time.Second, mcptest.Pass))
			r.send(initialize, initialized, toolCall(1), cancellation(1))
			r.finish()
			assert.Empty(t, r.Seen("tools/call"))
			assert.Len(t, r.stdout.take(), 1)
		})
	})
}

func TestEndOfInput(t *testing.T) {
	t.Run("a call in flight is answered", func(t *testing.T) {
		run(t, func(r *rig) {
			r.connect()
			r.Next("tools/call", mcptest.After(20*time.Second, mcptest.Pass))
			r.send(toolCall(1))
			assert.Equal(t, 20*time.Second, r.finish())
			assert.Equal(t, "k1", r.next().Get("result.key").Str)
			assert.Len(t, r.Seen("DELETE"), 1)
		})
	})
	t.Run("one that hangs gets an error after 30 s", func(t *testing.T) {
		for _, fault := range []mcptest.Fault{mcptest.Hang, mcptest.Stream(": open\n\n").Then(mcptest.Hang)} {
			run(t, func(r *rig) {
				r.connect()
				r.Next("tools/call", fault)
				r.send(toolCall(1))
				assert.Equal(t, 30*time.Second, r.finish())
				failure := r.next().Get("error")
				assert.EqualValues(t, resilientmcp.CodeTransportFailure, failure.Get("code").Int())
				assert.Contains(t, failure.Get("message").Str, "end of input")
				assert.True(t, failure.Get("data.mayHaveRun").Bool())
				assert.Len(t, r.Seen("DELETE"), 1)
			})
		}
	})
	t.Run("a stream that stays open after its response is not awaited", func(t *testing.T) {
		run(t, func(r *rig) {
			r.connect()
			r.Next("tools/call", mcptest.Stream(event("$answer")).Then(mcptest.Hang))
			r.send(toolCall(1))
			assert.Len(t, r.stdout.take(), 1)
			assert.Less(t, r.finish(), time.Second)
		})
	})
	t.Run("a subscription is ended in good order", func(t *testing.T) {
		run(t, func(r *rig) {
			r.Next(mcp.SubscriptionsListen, mcptest.Stream(": open\n\n").Then(mcptest.Hang))
			r.send(modern(1, mcp.SubscriptionsListen, ""))
			assert.Zero(t, r.finish())
			assert.Equal(t, "complete", r.next().Get("result.resultType").Str)
			assert.Empty(t, r.Seen("DELETE"))
		})
	})
	t.Run("the server's questions get an error", func(t *testing.T) {
		run(t, func(r *rig) {
			r.connect()
			later := strings.Replace(question, `"q"`, `"later"`, 1)
			rest := func(w http.ResponseWriter, _ *mcptest.Request) { _, _ = io.WriteString(w, event(later)) }
			r.Next("tools/call", mcptest.Stream(event(question)).Then(mcptest.After(time.Second, rest)).Then(mcptest.Hang))
			r.send(toolCall(1))
			r.finish()
			responses := r.Seen("response")
			require.Len(t, responses, 2)
			assert.Contains(t, responses[0].Body, `"id":"q","error"`)
			assert.Contains(t, responses[1].Body, `"id":"later","error"`)
		})
	})
}

func TestSignalEndsItPromptly(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.Next("tools/call", mcptest.Hang)
		r.Next("DELETE", mcptest.Hang)
		r.send(toolCall(1))
		start := time.Now()
		r.signal()
		require.NoError(t, <-r.ended)
		assert.LessOrEqual(t, time.Since(start), 2*time.Second)
		assert.Len(t, r.Seen("DELETE"), 1)
		assert.Contains(t, r.next().Get("error.message").Str, "stopped")
	})
}

func TestHostThatStopsReading(t *testing.T) {
	t.Run("does not hold up a signal", func(t *testing.T) {
		bubble.Test(t, func(t *testing.T) {
			r := newRig(t)
			unread, stdout := io.Pipe()
			defer unread.Close()
			r.start(stdout)
			r.send(initialize)
			r.signal()
			require.NoError(t, <-r.ended)
			assert.Empty(t, r.server.Sessions())
		})
	})
	t.Run("ends the bridge by closing its pipe", func(t *testing.T) {
		bubble.Test(t, func(t *testing.T) {
			r := newRig(t)
			closed, stdout := io.Pipe()
			closed.Close()
			r.start(stdout)
			r.send(initialize)
			require.ErrorIs(t, <-r.ended, io.ErrClosedPipe)
			assert.Empty(t, r.server.Sessions())
		})
	})
}
