package standby

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestNormalStartAsksOnlyWhatTheHostDoes(t *testing.T) {
	run(t, func(r *rig) {
		r.usedYesterday(initialize, listTools)
		before := len(r.Seen(mcptest.Any))
		r.Next("initialize", mcptest.ErrorPage(503), result(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`))
		r.Always("GET", mcptest.ErrorPage(405))
		r.Always("notifications/initialized", mcptest.Respond(202, "", ""))
		h := r.start()
		assert.JSONEq(t, `{"tools":{}}`, h.connect().Get("capabilities").Raw)
		assert.Empty(t, h.heard(time.Second))
		for _, request := range r.Seen(mcptest.Any)[before:] {
			assert.Contains(t, []string{"initialize", "GET", "notifications/initialized"}, request.Name)
		}
	})
}

func TestStartsFromStoredAnswersAndCatchesUp(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{
		"silent": mcptest.Hang, "dropping": mcptest.Drop, "503": mcptest.ErrorPage(503), "a router's 404": mcptest.ErrorPage(404),
		"a captive portal": mcptest.ErrorPage(200), "a long rate limit": mcptest.ErrorPage(429).With("Retry-After", "60"),
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.Next("tools/list", result(`{"tools":[{"name":"old"}]}`))
				r.usedYesterday(initialize, listTools)
				r.Always(mcptest.Any, fault)
				h := r.start()
				assert.True(t, h.connect().Get("capabilities.tools.listChanged").Bool())
				assert.Equal(t, `["old"]`, toolNames(h.ask(listTools)))
				assert.Equal(t, "{}", h.askInTime(ping).Get("result").Raw)

				start := time.Now()
				assertNotRun(t, h.ask(toolCall), "tools/call failed")
				if name == "silent" {
					assert.Equal(t, coldStartWait, time.Since(start))
				} else {
					assert.Equal(t, r.config.RetryWindow, time.Since(start))
				}
				assert.Empty(t, h.heard(10*time.Minute))

				r.Mend()
				assert.Equal(t, []string{toolsChanged}, h.heard(2*time.Minute))
				assert.Contains(t, toolNames(h.ask(listTools)), "write")
				assert.Equal(t, "k", h.ask(toolCall).Get("result.key").Str)
				assert.Equal(t, 1, r.server.TakeRuns("k"))
				require.Len(t, r.server.Sessions(), 1)
				assert.Equal(t, "host", r.server.Sessions()[0].Client)
				assert.True(t, r.server.Sessions()[0].Initialized)
			})
		})
	}
}

func TestRequestStartsAnAttemptAndWaitsForIt(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"down": mcptest.ErrorPage(502), "silent": mcptest.Hang} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.usedYesterday(initialize, listTools)
				r.Always(mcptest.Any, fault)
				h := r.start()
				h.connect()
				h.ask(listTools)
				time.Sleep(10 * time.Minute)
				call := h.begin(toolCall)
				time.Sleep(time.Second)
				r.Mend()
				assert.Equal(t, "k", (<-call).Get("result.key").Str)
				assert.Empty(t, h.heard(time.Minute), "no list differs")
				assert.Len(t, r.server.Sessions(), 1)
			})
		})
	}
}

func TestSlowServerGetsOneHandshake(t *testing.T) {
	run(t, func(r *rig) {
		r.usedYesterday(initialize)
		r.Always("initialize", mcptest.After(20*time.Second, mcptest.Pass))
		h := r.start()
		h.connect()
		time.Sleep(time.Minute)
		assert.Equal(t, "k", h.ask(toolCall).Get("result.key").Str)
		assert.Len(t, r.Seen("initialize"), 2)
		assert.Len(t, r.Seen("notifications/initialized"), 1)
	})
}

func TestRefusalIsAnError(t *testing.T) {
	for says, fault := range map[string]mcptest.Fault{
		"403": mcptest.ErrorPage(403), "401": unauthorized, "no such tenant": mcptest.RPCError(404, "$id", -32600, "no such tenant"),
		"redirect": mcptest.ErrorPage(307).With("Location", "https://other.test/"),
	} {
		run(t, func(r *rig) {
			r.usedYesterday(initialize, listTools)
			r.Always(mcptest.Any, fault)
			assert.Contains(t, r.start().ask(initialize).Get("error.message").Str, says)
		})
	}
}

func TestLateRefusalFailsEveryRequest(t *testing.T) {
	for says, fault := range map[string]mcptest.Fault{
		"403":                 mcptest.ErrorPage(403),
		"restart this server": mcptest.RPCError(400, "$id", -32022, "Unsupported protocol version"),
		"2025-06-18":          result(`{"protocolVersion":"2025-06-18"}`),
	} {
		run(t, func(r *rig) {
			r.usedYesterday(initialize, listTools)
			r.network.Down()
			h := r.start()
			h.connect()
			r.Always("initialize", fault)
			r.network.Up()
			for _, request := range []string{toolCall, listTools, ping} {
				assertNotRun(t, h.askInTime(request), says)
			}
			assert.Empty(t, r.Seen("tools/call"))

			time.Sleep(time.Minute)
			r.Mend()
			assert.Equal(t, "k", h.ask(toolCall).Get("result.key").Str)
		})
	}
}

func TestAnswersAreApartForEachVersionAndUser(t *testing.T) {
	run(t, func(r *rig) {
		r.usedYesterday(initialize)
		r.network.Down()
		assert.Contains(t, r.start().ask(strings.Replace(initialize, "2025-11-25", "2025-06-18", 1)).Raw, "refused")
		r.config.Headers = []string{"X-Tenant: other"}
		assert.Contains(t, r.start().ask(initialize).Raw, "refused")
	})
}

func TestPagesAreStoredAsOneList(t *testing.T) {
	run(t, func(r *rig) {
		pages := []mcptest.Fault{result(`{"tools":[{"name":"a"}],"nextCursor":"2"}`), result(`{"tools":[{"name":"b"}]}`)}
		r.Next("tools/list", pages...)
		r.usedYesterday(initialize, listTools, `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"2"}}`)
		r.network.Down()
		h := r.start()
		h.connect()
		assert.JSONEq(t, `{"tools":[{"name":"a"},{"name":"b"}]}`, h.ask(listTools).Get("result").Raw)
		assertNotRun(t, h.ask(listPrompts), "refused")

		r.Next("tools/list", pages...)
		r.network.Up()
		assert.Empty(t, h.heard(time.Minute))
		assert.Len(t, r.Seen("tools/list"), 4)
	})
}

func TestEmptyCursorIsACursor(t *testing.T) {
	first := result(`{"tools":[{"name":"a"}],"nextCursor":""}`)
	for name, c := range map[string]struct {
		second mcptest.Fault
		names  string
	}{
		"to a second page": {result(`{"tools":[{"name":"b"}]}`), `["a","b"]`},
		"to the same page": {first, `["a"]`},
		"that is refused":  {mcptest.RPCError(200, "$id", -32602, "invalid cursor"), `["a"]`},
	} {
		run(t, func(r *rig) {
			r.Next("tools/list", first, c.second, first, c.second)
			r.usedYesterday(initialize, listTools, `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":""}}`)
			r.network.Down()
			h := r.start()
			h.connect()
			assert.Equal(t, c.names, toolNames(h.ask(listTools)), name)

			r.network.Up()
			assert.Empty(t, h.heard(time.Minute), name)
			require.Len(t, r.Seen("tools/list"), 4, name)
			assert.Contains(t, r.Seen("tools/list")[3].Body, `"cursor":""`, name)
		})
	}
}

func TestOnlyTheFirstPageOfAnEndlessListIsKept(t *testing.T) {
	run(t, func(r *rig) {
		r.Always("tools/list", result(`{"tools":[{"name":"a"}],"nextCursor":"more"}`))
		h := r.start()
		h.connect()
		h.ask(listTools)
		for range wire.MaxPages {
			h.ask(`{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"more"}}`)
		}
		assert.Empty(t, h.conn.memory.paging)
		assert.JSONEq(t, `{"tools":[{"name":"a"}]}`, string(h.conn.memory.list(toolList, "2025-11-25").Result))
	})
}

func TestBadStoreCostsOnlyTheQuickStart(t *testing.T) {
	for _, content := range []string{"", `{"format":1,"result":{"protocolVers`, `{"format":2,"result":{"protocolVersion":"2025-11-25"}}`, `{"format":1,"result":{}}`, `[]`} {
		run(t, func(r *rig) {
			r.usedYesterday(initialize, listTools)
			r.overwriteFiles(content)
			r.network.Down()
			assert.Contains(t, r.start().ask(initialize).Raw, "refused")
			r.network.Up()
			r.usedYesterday(initialize)
			r.network.Down()
			r.start().connect()
		})
	}
}

func TestStoreThatCannotBeWritten(t *testing.T) {
	run(t, func(r *rig) {
		require.NoError(t, os.Remove(r.cache))
		require.NoError(t, os.WriteFile(r.cache, nil, 0o600))
		h := r.start()
		h.connect()
		assert.Contains(t, toolNames(h.ask(listTools)), "write")
	})
}

func TestCallsAreNotStored(t *testing.T) {
	run(t, func(r *rig) {
		r.usedYesterday(initialize, toolCall, ping)
		assert.Len(t, r.files(), 1)
	})
}

func TestRefusedProbeIsStored(t *testing.T) {
	run(t, func(r *rig) {
		r.Next("server/discover", mcptest.RPCError(400, "null", -32000, "Server not initialized"))
		r.usedYesterday(probe, initialize)
		r.network.Down()
		h := r.start()
		assert.Equal(t, "Server not initialized", h.askInTime(probe).Get("error.message").Str)
		h.connect()
		r.network.Up()
		assert.Equal(t, "k", h.ask(toolCall).Get("result.key").Str)
	})
}

func TestFailedProbeIsNoDowngrade(t *testing.T) {
	run(t, func(r *rig) {
		r.usedYesterday(initialize)
		r.Always("server/discover", mcptest.ErrorPage(503))
		h := r.start()
		assert.Contains(t, h.ask(probe).Raw, "503")
		assert.Contains(t, h.ask(initialize).Raw, "503", "in the same process")

		r.start().ask(probe)
		assert.Contains(t, r.start().ask(initialize).Raw, "--protocol-fallback", "in another")
		assert.Len(t, r.Seen("initialize"), 1)
		r.start().connect()

		r.start().ask(probe)
		time.Sleep(failedProbeTime)
		r.start().connect()

		r.config.ProtocolFallback = true
		r.start().ask(probe)
		r.start().connect()
	})
}

func TestStatelessStart(t *testing.T) {
	for name, probes := range map[string]bool{"with a probe": true, "after a probe in another process": false} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.serveStateless("old")
				r.usedYesterday(probe, modern("tools/list", ""))
				r.Always(mcptest.Any, mcptest.ErrorPage(503))
				h := r.start()
				if probes {
					assert.Contains(t, h.askInTime(probe).Get("result.supportedVersions").Raw, "2026-07-28")
				}
				subscription := h.begin(modern("subscriptions/listen", `"notifications":{"toolsListChanged":true},`))
				assert.Equal(t, []string{mcp.Acknowledged}, h.heard(hostsLimit))
				assert.Equal(t, `["old"]`, toolNames(h.askInTime(modern("tools/list", ""))))

				server := r.serveStateless("write")
				r.Mend()
				called := h.ask(modern("tools/call", `"name":"write","arguments":{"key":"k"},`))
				assert.Equal(t, "done", called.Get("result.content.0.text").Str, "it needs the new tool's header: %s", called.Raw)
				changed := <-h.received
				assert.Equal(t, toolsChanged, changed.Get("method").Str)
				assert.JSONEq(t, `{"io.modelcontextprotocol/subscriptionId":"subscriptions/listen"}`, changed.Get("params._meta").Raw)
				assert.Empty(t, h.heard(time.Minute), "a second acknowledgement")

				addTool(server, "extra")
				assert.Equal(t, []string{toolsChanged}, h.heard(time.Second))
				assert.Empty(t, subscription)
			})
		})
	}
}

func TestLaterRoundThatIsNotSentMayHaveRun(t *testing.T) {
	run(t, func(r *rig) {
		r.serveStateless("write")
		r.usedYesterday(probe)
		r.network.Down()
		h := r.start()
		h.askInTime(probe)
		failure := h.ask(modern("tools/call", `"name":"write","requestState":"s",`)).Get("error")
		assert.True(t, failure.Get("data.mayHaveRun").Bool())
		assert.NotContains(t, failure.Get("message").Str, "did not run")
	})
}

func TestHostThatNeverProbesDoesNotDependOnTheProbe(t *testing.T) {
	run(t, func(r *rig) {
		r.serveStateless("write")
		r.usedYesterday(modern("tools/list", ""))
		r.Next("tools/list", mcptest.Hang)
		r.Always("server/discover", mcptest.ErrorPage(400))
		h := r.start()
		assert.Equal(t, `["write"]`, toolNames(h.askInTime(modern("tools/list", ""))))
		assert.True(t, h.ask(modern("tools/call", `"name":"write",`)).Get("result").Exists())
	})
}

func TestSecondHandshakeAfterALateOneIsComplete(t *testing.T) {
	run(t, func(r *rig) {
		r.usedYesterday(initialize)
		r.network.Down()
		h := r.start()
		h.connect()
		r.network.Up()
		h.ask(toolCall)
		h.connect()
		time.Sleep(time.Second)
		require.Len(t, r.server.Sessions(), 1)
		assert.True(t, r.server.Sessions()[0].Initialized)
	})
}

func TestRoutersNotFoundDoesNotChangeTheProtocol(t *testing.T) {
	run(t, func(r *rig) {
		r.serveStateless("write")
		r.usedYesterday(probe)
		r.Always(mcptest.Any, mcptest.ErrorPage(404))
		for range 2 {
			assert.True(t, r.start().askInTime(probe).Get("result").Exists())
		}
	})
}

func TestStartWhileTheUserLogsIn(t *testing.T) {
	run(t, func(r *rig) {
		r.user.canBeAsked.Store(true)
		r.Always(mcptest.Any, unauthorized)
		h := r.start()
		assert.EqualValues(t, jsonrpc.CodeMethodNotFound, h.ask(probe).Get("error.code").Int())

		r.user.isLoggingIn.Store(true)
		assert.Equal(t, "2025-11-25", h.connect().Get("protocolVersion").Str)
		assert.JSONEq(t, `{"tools":[]}`, h.ask(listTools).Get("result").Raw)
		start := time.Now()
		assertNotRun(t, h.ask(toolCall), "logging in")
		assert.Equal(t, loginWait, time.Since(start))
		assert.Empty(t, r.files())

		call := h.begin(toolCall)
		time.Sleep(30*time.Second + time.Millisecond)
		r.Mend()
		r.Always("initialize", func(w http.ResponseWriter, req *mcptest.Request) {
			req.Answer(w)
			result(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`)(w, req)
		})
		r.user.isLoggingIn.Store(false)
		assert.Equal(t, "k", (<-call).Get("result.key").Str)
		assert.Equal(t, []string{toolsChanged}, h.heard(time.Second))
		assert.JSONEq(t, `{"prompts":[]}`, h.ask(listPrompts).Get("result").Raw, "the host was promised prompts")
	})
}

func TestStatelessHostsFirstRequestAsksForTheLoginOnce(t *testing.T) {
	run(t, func(r *rig) {
		r.serveStateless("write")
		r.usedYesterday(probe, modern("tools/list", ""))
		r.user.canBeAsked.Store(true)
		r.Always(mcptest.Any, unauthorized)
		h := r.start()
		assert.True(t, h.askInTime(probe).Get("result").Exists())
		time.Sleep(time.Minute)
		assert.Len(t, r.Seen("tools/list"), 1, "a probe alone has nobody log in")

		assert.Equal(t, `["write"]`, toolNames(h.askInTime(modern("tools/list", ""))))
		time.Sleep(10 * time.Minute)
		assert.Len(t, r.Seen("tools/list"), 2)

		r.Mend()
		assert.True(t, h.ask(modern("tools/call", `"name":"write",`)).Get("result").Exists())
	})
}

func TestLoginThatIsNeverGivenFailsTheRequests(t *testing.T) {
	run(t, func(r *rig) {
		r.user.canBeAsked.Store(true)
		r.user.isLoggingIn.Store(true)
		r.Always(mcptest.Any, unauthorized)
		h := r.start()
		h.connect()
		r.user.isLoggingIn.Store(false)
		time.Sleep(time.Minute)
		assertNotRun(t, h.askInTime(listTools), "resilientmcp login")
	})
}

func TestCloseLeavesNoSession(t *testing.T) {
	run(t, func(r *rig) {
		r.usedYesterday(initialize, listTools)
		r.Next("initialize", mcptest.After(5*time.Second, mcptest.Pass))
		r.Always("tools/list", mcptest.Hang)
		h := r.start()
		h.connect()
		time.Sleep(3 * time.Second)
		require.Len(t, r.server.Sessions(), 1)
		h.conn.Close()
		assert.Empty(t, r.server.Sessions())
	})
}

// FuzzStoredAnswers gives the host what any file yields, which must be a result or an error.
func FuzzStoredAnswers(f *testing.F) {
	f.Add(`{"format":1,"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":3},"tools":[{"name":"a"}],"ttlMs":5}}`)
	f.Add(`{"format":1,"result":{"supportedVersions":["2026-07-28"],"capabilities":[1]}}`)
	f.Add(`{"format":1,"error":{"code":-32000,"message":"no"}}`)
	f.Add(`{"format":1,"result":{"tools":[`)
	f.Fuzz(func(t *testing.T, content string) {
		run(t, func(r *rig) {
			r.Next("server/discover", mcptest.ErrorPage(400))
			r.usedYesterday(probe, initialize, listTools)
			r.overwriteFiles(content)
			r.network.Down()
			h := r.start()
			for _, request := range []string{probe, initialize, listTools} {
				response := h.ask(request)
				require.True(t, json.Valid([]byte(response.Raw)), response.Raw)
				require.NotEqual(t, response.Get("result").IsObject(), response.Get("error.code").Exists(), response.Raw)
			}
		})
	})
}
