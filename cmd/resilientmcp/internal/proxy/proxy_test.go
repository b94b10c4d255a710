package proxy

import (
	"bytes"
	"compress/gzip"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestServesOnePathAndAHealthCheck(t *testing.T) {
	run(t, nil, func(r *rig) {
		assert.Equal(t, "http://127.0.0.1:8808/v1/mcp", r.proxy.URL())
		assert.Equal(t, 200, r.do("GET", "http://127.0.0.1:8808/healthz", "").status)
		for _, path := range []string{"/", "/v1/mcp/x", "/v1/mcp/../admin", "/.well-known/oauth-protected-resource"} {
			assert.Equal(t, 404, r.do("POST", "http://127.0.0.1:8808"+path, initialize).status, path)
		}
		assert.Equal(t, 405, r.do("PUT", r.proxy.URL(), initialize).status)
		assert.Empty(t, r.Seen(mcptest.Any))

		assert.Equal(t, 200, r.do("POST", r.proxy.URL()+"?api_key=mine", initialize).status)
		sent := r.Seen("initialize")[0]
		assert.Equal(t, "mcp.test/v1/mcp?api_key="+mcptest.Secret, sent.Host+sent.RequestURI)
	})
}

func TestServerWithoutAPath(t *testing.T) {
	run(t, func(s *setup) { s.url = "https://mcp.test" }, func(r *rig) {
		assert.Equal(t, "http://127.0.0.1:8808/", r.proxy.URL())
		r.connect()
	})
}

func TestWebPagesAreKeptOut(t *testing.T) {
	for _, c := range []struct {
		header, value     string
		loopback, exposed int // the status, by where the proxy listens
	}{
		{"Host", "LocalHost:8808", 200, 200},
		{"Host", "[::1]:9000", 200, 200},
		{"Host", "MCP-Proxy:8808", 200, 200},
		{"Host", "192.0.2.7:8808", 403, 200},
		{"Host", "pages.test:8808", 403, 403},
		{"Host", "localhost.pages.test", 403, 403},
		{"Host", "127.0.0.1.pages.test", 403, 403},
		{"Origin", "http://127.0.0.1:8808", 200, 200},
		{"Origin", "http://localhost:8808", 200, 200},
		{"Origin", "http://localhost:3000", 403, 403},
		{"Origin", "https://pages.test", 403, 403},
		{"Origin", "http://192.0.2.7:8808", 403, 403},
		{"Origin", "null", 403, 403},
		{"Sec-Fetch-Site", "cross-site", 403, 403},
	} {
		for address, want := range map[string]int{"127.0.0.1": c.loopback, "::": c.exposed} {
			run(t, func(s *setup) { s.address, s.hosts = net.ParseIP(address), []string{"mcp-proxy"} }, func(r *rig) {
				assert.Equal(t, want, r.post(initialize, c.header, c.value).status, "%s: %s, on %s", c.header, c.value, address)
				assert.Equal(t, want == 200, len(r.Seen(mcptest.Any)) > 0)
				for _, sent := range r.Seen(mcptest.Any) {
					assert.Empty(t, sent.Header.Get("Origin"))
				}
			})
		}
	}
}

func TestOwnCredentialsGoOnlyOnRequestsThatHaveNone(t *testing.T) {
	run(t, func(s *setup) {
		s.config.Headers = []string{"Authorization: Bearer own", "X-Api-Key: own", "X-Tenant: t"}
	}, func(r *rig) {
		r.post(initialize)
		r.post(initialize, "Authorization", "Bearer user")
		var got []string
		for _, sent := range r.Seen("initialize") {
			got = append(got, sent.Header.Get("Authorization")+"|"+sent.Header.Get("X-Api-Key")+"|"+sent.Header.Get("X-Tenant"))
		}
		assert.Equal(t, []string{"Bearer own|own|t", "Bearer user||t"}, got)
	})
}

func TestClientsAuthorizationStaysOffPlainHTTP(t *testing.T) {
	for allow, want := range map[bool]int{false: 403, true: 200} {
		run(t, func(s *setup) { s.url, s.config.AllowHTTP = "http://mcp.test/mcp", allow }, func(r *rig) {
			got := r.post(initialize, "Authorization", "Bearer user")
			assert.Equal(t, want, got.status)
			assert.Equal(t, !allow, strings.Contains(got.body, "--allow-http"))
			assert.Equal(t, allow, len(r.Seen(mcptest.Any)) > 0)
			assert.Equal(t, 200, r.post(initialize).status)
		})
	}
}

func TestFailedHandshake(t *testing.T) {
	for name, c := range map[string]struct {
		fault      mcptest.Fault
		status     int
		retryAfter string
		says       string
	}{
		"404":              {mcptest.ErrorPage(404), 404, "", ""},
		"400":              {mcptest.RPCError(400, "$id", -32022, "unsupported version"), 400, "", "unsupported version"},
		"a version":        {mcptest.Respond(400, "text/plain", "Unsupported protocol version"), 400, "", "--protocol-version"},
		"401":              {mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"), 401, "", "`resilientmcp login https://mcp.test/mcp`"},
		"429":              {mcptest.ErrorPage(429).With("Retry-After", "120"), 429, "120", "429"},
		"503":              {mcptest.ErrorPage(503).With("Retry-After", "90"), 503, "90", "503"},
		"524":              {mcptest.ErrorPage(524), 524, "", "524"},
		"HTML":             {mcptest.ErrorPage(200), 502, "", "initialize failed"},
		"dropped":          {mcptest.Drop, 502, "", "initialize failed"},
		"foreign redirect": {mcptest.ErrorPage(307).With("Location", "https://other.test/mcp"), 502, "", "redirect"},
		"300":              {mcptest.ErrorPage(300).With("Location", "https://other.test/mcp"), 502, "", "300"},
	} {
		// The transport reports a failure in another way where the URL has a query.
		for _, query := range []string{"", "?api_key=" + mcptest.Secret} {
			t.Run(name, func(t *testing.T) {
				run(t, func(s *setup) { s.url = "https://mcp.test/mcp" + query }, func(r *rig) {
					r.Always("initialize", c.fault)
					got := r.post(initialize)
					assert.Equal(t, c.status, got.status)
					assert.Equal(t, c.retryAfter, got.header.Get("Retry-After"))
					assert.Equal(t, c.status == 401, got.header.Get("WWW-Authenticate") != "")
					assert.Empty(t, got.header.Get("Location"))
					assert.Contains(t, gjson.Get(got.body, "error.message").Str, c.says)
					assert.Equal(t, c.says != "", gjson.Get(got.body, "id").Raw == "0")
					assert.NotContains(t, got.body+r.logs.String(), mcptest.Secret)
				})
			})
		}
	}
}

func TestOtherFailuresComeInBand(t *testing.T) {
	for says, fault := range map[string]mcptest.Fault{
		"502":                mcptest.ErrorPage(502),
		"tried elsewhere":    mcptest.Respond(503, "text/plain", "no healthy upstream"),
		"redirect":           mcptest.ErrorPage(307).With("Location", "https://other.test/mcp"),
		"resilientmcp login": mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"),
	} {
		run(t, func(s *setup) { s.ownsLogin = true }, func(r *rig) {
			r.connect()
			r.Always(mcptest.Any, fault)
			got := r.post(toolCall)
			assert.Equal(t, 200, got.status, says)
			assert.Equal(t, "1", gjson.Get(got.body, "id").Raw)
			assert.Contains(t, gjson.Get(got.body, "error.message").Str, says)
			assert.Equal(t, says == "tried elsewhere", strings.Contains(gjson.Get(got.body, "error.data.advice").Str, "--trust-gateways"))
			assert.Equal(t, 202, r.post(changed).status, says)
		})
	}
}

func TestClientWithALoginOfItsOwnGetsThe401(t *testing.T) {
	for ownsLogin, header := range map[bool][]string{false: nil, true: {"Authorization", "Bearer old"}} {
		run(t, func(s *setup) { s.ownsLogin = ownsLogin }, func(r *rig) {
			r.connect()
			r.Next("tools/call", mcptest.ErrorPage(401).With("WWW-Authenticate", `Bearer scope="a"`))
			got := r.post(toolCall, header...)
			assert.Equal(t, 401, got.status)
			assert.Equal(t, `Bearer scope="a"`, got.header.Get("WWW-Authenticate"))
		})
	}
}

func TestSameOriginRedirectIsFollowedInside(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.Always("/v1/mcp", mcptest.Respond(307, "", "").With("Location", "https://mcp.test/v1/mcp/"))
		r.connect()
		assert.Equal(t, "k", gjson.Get(r.post(toolCall).body, "result.key").Str)
		assert.Equal(t, 1, r.server.TakeRuns("k"))
		r.server.Push("data: " + changed + "\n\n")
		assert.Contains(t, r.listen(time.Second), changed)
	})
}

func TestErrorPageNeverReachesTheClient(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.SetBackend(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			http.Error(w, "no route for "+req.URL.String(), http.StatusNotFound)
		}))
		// The transport takes none of these for MCP.
		for method, body := range map[string]string{http.MethodGet: "", http.MethodDelete: "", http.MethodPost: "{oops"} {
			got := r.do(method, r.proxy.URL(), body)
			assert.Equal(r.t, http.StatusNotFound, got.status, method)
			assert.Empty(r.t, got.body, method)
		}
	})
}

func TestHeadersOfAFailureHoldNoSecret(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.Next("initialize", mcptest.ErrorPage(401).With("WWW-Authenticate", `Bearer error_description="bad key `+mcptest.Secret+`"`))
		assert.Equal(r.t, `Bearer error_description="bad key [redacted]"`, r.post(initialize).header.Get("WWW-Authenticate"))
	})
}

func TestClientsAcceptEncodingIsDropped(t *testing.T) {
	const response = `{"jsonrpc":"2.0","id":1,"result":{}}`
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, response)
	require.NoError(t, packer.Close())
	run(t, nil, func(r *rig) {
		r.Next("tools/call", mcptest.Respond(200, mcptest.JSON, packed.String()).With("Content-Encoding", "gzip"))
		got := r.post(toolCall, "Accept-Encoding", "br, zstd")
		assert.JSONEq(t, response, got.body)
		assert.Empty(t, got.header.Get("Content-Encoding"))
		assert.Equal(t, "gzip", r.Seen("tools/call")[0].Header.Get("Accept-Encoding"))
	})
}

func TestRequestPastTheLimitIsRefused(t *testing.T) {
	run(t, func(s *setup) { s.config.MaxMessageSize = len(toolCall) }, func(r *rig) {
		assert.Equal(t, 200, r.post(toolCall).status)
		got := r.post(toolCall + " ")
		assert.Equal(t, 413, got.status)
		assert.Contains(t, got.body, "--max-message-size")
		assert.Len(t, r.Seen(mcptest.Any), 1)
	})
}

func TestProbeIsResentForFourSecondsAndIsNoSilentDowngrade(t *testing.T) {
	for _, delay := range []time.Duration{0, 3 * time.Second} {
		run(t, nil, func(r *rig) {
			r.Always("server/discover", mcptest.After(delay, mcptest.ErrorPage(503)))
			start := time.Now()
			assert.Equal(t, 503, r.post(discover).status)
			assert.InDelta(t, 3, time.Since(start).Seconds(), 1)
			assert.Equal(t, 503, r.post(initialize).status)
			assert.Empty(t, r.Seen("initialize"))
		})
	}
}

func TestSlowProbeIsNotCutShort(t *testing.T) {
	run(t, nil, func(r *rig) {
		r.Next("server/discover", mcptest.After(10*time.Second, mcptest.Pass))
		assert.Contains(t, r.post(discover).body, `"result"`)
	})
}

func TestIdleStreamGetsAComment(t *testing.T) {
	const event = "data: " + changed + "\n\n"
	run(t, nil, func(r *rig) {
		r.connect()
		time.AfterFunc(20*time.Second, func() { r.server.Push(event) })
		assert.Equal(t, idleComment+event+idleComment+idleComment, r.listen(51*time.Second))

		r.Next("tools/call", mcptest.Stream(event).Then(mcptest.After(16*time.Second, func(w http.ResponseWriter, _ *mcptest.Request) {
			_, _ = io.WriteString(w, `data: {"jsonrpc":"2.0","id":1,"result":{}}`+"\n\n")
		})))
		assert.Contains(t, r.post(toolCall).body, event+idleComment+"data: ")
	})
}

func TestMadeUpEventIDGoesOnlyToAClientThatReconnects(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"idle": mcptest.Pass, "POST only": mcptest.ErrorPage(405)} {
		run(t, nil, func(r *rig) {
			r.Always("GET", fault)
			r.connect()
			assert.Empty(t, r.listen(time.Second), name)
			second, third := r.listen(time.Second), r.listen(time.Second)
			assert.Contains(t, second, "id: ", name)
			assert.Contains(t, third, "id: ", name)
			assert.NotEqual(t, second, third, name)
		})
	}
	run(t, nil, func(r *rig) {
		r.Next("GET", mcptest.Stream(""), mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"))
		r.connect()
		assert.NotContains(t, r.listen(time.Minute), "keepalive", "a first stream that ends for a 401")
	})
}

func TestListenersAreBounded(t *testing.T) {
	var l clients
	session := func(n int) http.Header { return http.Header{mcp.HeaderSession: {strconv.Itoa(n)}} }
	for n := range 3 * maxClients {
		require.False(t, l.reconnects(session(n)))
		require.True(t, l.reconnects(session(0)))
	}
	assert.LessOrEqual(t, len(l.listening.recent)+len(l.listening.older), 2*maxClients)
}

func TestPathMayHaveALastSlash(t *testing.T) {
	run(t, nil, func(r *rig) {
		assert.Equal(t, 200, r.do("POST", "http://127.0.0.1:8808/v1/mcp/", initialize).status)
	})
}

func TestSignal(t *testing.T) {
	t.Run("calls in flight are finished", func(t *testing.T) {
		run(t, nil, func(r *rig) {
			r.connect()
			r.Next("tools/call", mcptest.After(20*time.Second, mcptest.Pass))
			call := r.postAside(toolCall)
			start := time.Now()
			r.signal()
			synctest.Wait()

			assert.Equal(t, 503, r.do("GET", "http://127.0.0.1:8808/healthz", "").status)
			assert.Equal(t, 503, r.post(toolCall).status)
			laterRound := r.post(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"write","requestState":"s"}}`)
			assert.True(t, gjson.Get(laterRound.body, "error.data.mayHaveRun").Bool())
			assert.Equal(t, 202, r.post(`{"jsonrpc":"2.0","id":"q","result":{}}`).status, "a call may await this")
			assert.Equal(t, "k", gjson.Get((<-call).body, "result.key").Str)
			require.NoError(t, <-r.ended)
			assert.InDelta(t, 20, time.Since(start).Seconds(), 0.5)
			assert.Len(t, r.Seen("tools/call"), 1)
		})
	})
	t.Run("streams are not awaited", func(t *testing.T) {
		run(t, nil, func(r *rig) {
			r.connect()
			r.Next(mcp.SubscriptionsListen, mcptest.Stream(": open\n\n").Then(mcptest.Hang))
			subscription := r.postAside(`{"jsonrpc":"2.0","id":2,"method":"subscriptions/listen"}`)
			time.AfterFunc(3*time.Second, r.signal)
			start := time.Now()
			r.listen(time.Hour)
			<-subscription
			require.NoError(t, <-r.ended)
			assert.InDelta(t, 3, time.Since(start).Seconds(), 0.5)
		})
	})
	t.Run("a call that hangs gets an error after 30 s", func(t *testing.T) {
		for _, fault := range []mcptest.Fault{mcptest.Hang, mcptest.Stream("data: " + changed + "\n\n").Then(mcptest.Hang)} {
			run(t, nil, func(r *rig) {
				r.connect()
				r.Next("tools/call", fault)
				call := r.postAside(toolCall)
				start := time.Now()
				r.signal()
				assert.Regexp(t, `"id":1,"error".*shutting down; it may have run`, (<-call).body)
				require.NoError(t, <-r.ended)
				assert.InDelta(t, 30, time.Since(start).Seconds(), 0.5)
			})
		}
	})
}

func TestNoRequestHasGosUserAgent(t *testing.T) {
	run(t, nil, func(r *rig) {
		for sent, want := range map[string]string{"": "resilientmcp", "Go-http-client/1.1": "resilientmcp", "node": "node"} {
			r.post(initialize, "User-Agent", sent)
			seen := r.Seen("initialize")
			assert.Equal(t, want, seen[len(seen)-1].UserAgent())
		}
	})
}
