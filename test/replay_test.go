package test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnIdempotencyKeyDoesNotRunAToolTwice(t *testing.T) {
	for name, stack := range stacks {
		for _, header := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
			subtest(t, name+"/"+header, func(t *testing.T, r *rig) {
				stack(r, r.network.Transport())
				r.Next("tools/call", drop.Late())
				r.connect().with(header, "key-1").writeRunsOnce().failed()
				assert.Equal(t, "key-1", r.last("tools/call").Header.Get(header))
			})
		}
	}
	subtest(t, "nor one that a wrapper adds under NewClient", func(_ *testing.T, r *rig) {
		network := r.network.Transport()
		r.newClient(roundTripperFunc(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			req.Header.Set("Idempotency-Key", "key-1")
			return network.RoundTrip(req)
		}))
		r.Next("tools/call", drop.Late())
		r.connect().writeRunsOnce().failed()
	})
	subtest(t, "nor spend a code twice", func(t *testing.T, r *rig) {
		r.Next("/token", asJSON("{}"), drop)
		c := r.oauth("/token", typeForm).with("Idempotency-Key", "key-1")
		c.post("grant_type=authorization_code&code=a")
		require.Error(t, c.post("grant_type=authorization_code&code=b").err)
		assert.Equal(t, 2, r.count("/token"))
	})
}

func TestARefusedStreamIsNoProof(t *testing.T) {
	refused := mcptest.Fault(mcptest.RefuseStream).Late()
	for name, stack := range stacks {
		subtest(t, name+"/in a session", func(_ *testing.T, r *rig) {
			stack(r, r.network.HTTP2Transport())
			r.Next("tools/call", refused)
			r.Next("resources/read", refused)
			c := r.connect()
			c.writeRunsOnce().failed()
			c.read().succeeded()
			c.writeRunsOnce().succeeded()
		})
		subtest(t, name+"/on the first request", func(_ *testing.T, r *rig) {
			stack(r, r.network.HTTP2Transport())
			r.Next("tools/call", refused)
			r.client().stateless().writeRunsOnce().failed()
		})
	}
}

func TestAProtocolErrorIsNoProof(t *testing.T) {
	for name, stack := range stacks {
		subtest(t, name, func(_ *testing.T, r *rig) {
			stack(r, r.network.HTTP2Transport())
			r.Next("tools/call", times(2, mcptest.Fault(mcptest.ProtocolError).Late())...)
			r.client().stateless().writeRunsOnce().failed()
			r.connect().writeRunsOnce().failed()
		})
	}
}

func TestAGracefulGoAwayIsProof(t *testing.T) {
	for name, stack := range stacks {
		subtest(t, name, func(t *testing.T, r *rig) {
			stack(r, r.network.HTTP2Transport())
			c := r.connect()
			r.Next("tools/call", mcptest.TurnAway)
			if name == "WrapClient, a wrapper" { // It keeps GetBody, and net/http does not say why it wants that.
				assert.True(t, c.write().failed().Get("data.mayHaveRun").Bool())
				assert.Equal(t, 1, r.count("tools/call"))
				return
			}
			assert.Zero(t, c.writeRunsOnce().succeeded().took)
			assert.Equal(t, 2, r.count("tools/call"))
		})
	}
	subtest(t, "but endless ones do not spin", func(t *testing.T, r *rig) {
		r.newClient(r.network.HTTP2Transport())
		c := r.connect()
		r.Next("tools/call", times(1000, mcptest.TurnAway)...)
		assert.Equal(t, "false", c.write().failed().Get("data.mayHaveRun").Raw)
		assert.Less(t, r.count("tools/call"), 100)
	})
}

func TestAGoAwayEvery100RequestsFailsNoCall(t *testing.T) {
	const callers, calls = 64, 100
	test(t, func(t *testing.T, r *rig) {
		r.Forgetful = true
		r.newClient(r.network.HTTP2Transport())
		c := r.connect()
		var n atomic.Int64
		hundredth := func(*mcptest.Request) bool { return n.Add(1)%100 == 0 }
		r.Always("tools/call", when(hundredth, pass.With("Connection", "close")))

		replies := together(callers, func() (got reply) {
			for range calls {
				if got = c.write(); !got.ok() {
					break
				}
			}
			return got
		})
		for _, got := range replies {
			got.succeeded()
		}
		assert.Equal(t, callers*calls, r.takeRuns("k"))
		assert.Greater(t, r.network.Dials(), callers*calls/200)
	})
}

func TestWhoKeepsGetBody(t *testing.T) {
	subtest(t, "plain HTTP/1, once it is known", func(t *testing.T, r *rig) {
		var has []bool
		base := r.network.Transport()
		base.Proxy = func(req *http.Request) (*url.URL, error) {
			has = append(has, req.GetBody != nil)
			return nil, nil
		}
		r.wrap(base)
		c := r.client().stateless()
		c.write().succeeded()
		c.write().succeeded()
		c.with("Idempotency-Key", "key-1").write().succeeded()
		assert.Equal(t, []bool{false, true, false}, has)
	})
	subtest(t, "a wrapping base, which may sign the body", func(t *testing.T, r *rig) {
		network := r.network.HTTP2Transport()
		r.wrap(roundTripperFunc(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			for range 2 {
				body, err := req.GetBody()
				require.NoError(t, err)
				signed, err := io.ReadAll(body)
				require.NoError(t, err)
				req.Header.Set("Signed", string(signed))
			}
			return network.RoundTrip(req)
		}))
		r.Next("tools/call", page(429))
		r.Next("resources/read", page(502))
		c := r.connect().with("Idempotency-Key", "key-1")
		r.forget()
		c.writeRunsOnce().succeeded()
		c.read().succeeded()
		for _, req := range r.Seen(mcptest.Any) {
			assert.Equal(t, req.Body, req.Header.Get("Signed"))
		}
	}, seamless)
	subtest(t, "not a wrapping base under NewClient", func(t *testing.T, r *rig) {
		network := r.network.HTTP2Transport()
		r.newClient(roundTripperFunc(func(req *http.Request) (*http.Response, error) {
			assert.Nil(t, req.GetBody)
			return network.RoundTrip(req)
		}))
		c := r.client().stateless()
		c.write().succeeded()
		c.write().succeeded()
	})
	subtest(t, "the client, for its redirects", func(_ *testing.T, r *rig) {
		r.newClient(r.network.HTTP2Transport())
		r.redirect()
		r.connect().writeRunsOnce().succeeded()
	})
}

func TestAnAmbiguousRequestIsNotRepeatable(t *testing.T) {
	large := `"arguments":{"pad":"` + strings.Repeat("x", 1<<17) + `"}`
	for name, body := range map[string]string{
		"two names":            request("7", "tools/call", `{"name":"read","name":"write"}`),
		"the read last":        request("7", "tools/call", `{"name":"write","name":"read"}`),
		"an escaped name":      request("7", "tools/call", `{"name":"read","n\u0061me":"write"}`),
		"another letter case":  request("7", "tools/call", `{"name":"read","Name":"write"}`),
		"far apart":            request("7", "tools/call", `{"name":"read",`+large+`,"name":"write"}`),
		"two params":           request("7", "tools/call", `{"name":"read"},"params":{"name":"write"}`),
		"two methods":          request("7", "tools/list", `{"name":"write"},"method":"tools/call"`),
		"two methods, far off": request("7", "tools/list", `{"name":"write",`+large+`},"method":"tools/call"`),
		"a method in capitals": request("7", "tools/list", `{"name":"write"},"METHOD":"tools/call"`),
		"in a batch":           "[" + request("7", "tools/call", `{"name":"read","name":"write"}`) + "]",
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			before := r.count(mcptest.Any)
			r.Always(mcptest.Any, page(502))
			assert.True(t, c.post(body).failed().Get("data.mayHaveRun").Bool())
			assert.Equal(t, before+1, r.count(mcptest.Any))
		}, resilientmcp.WithRepeatableTools("read"))
	}
	subtest(t, "a name among the arguments is no second one", func(_ *testing.T, r *rig) {
		r.Next("tools/call", page(502))
		r.connect().call("tools/call", `{"arguments":{"name":"write"},"name":"read"}`).succeeded()
	}, resilientmcp.WithRepeatableTools("read"))
}

func TestAnOAuthRequestThatIsGoodOnceIsNotRepeatable(t *testing.T) {
	for name, tc := range map[string]struct{ form, dpop string }{
		"client_assertion": {"grant_type=client_credentials&client_assertion=a.b.c", ""},
		"DPoP":             {"grant_type=refresh_token&refresh_token=r", "a.b.c"},
		"two grant types":  {"grant_type=refresh_token&grant_type=authorization_code", ""},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("/token", page(503))
			assert.Equal(t, 503, r.oauth("/token", typeForm).with("DPoP", tc.dpop).post(tc.form).httpError().StatusCode)
			assert.Equal(t, 1, r.count("/token"))
		})
	}
}

func TestASignedBodyIsResentUnchangedOrNotAtAll(t *testing.T) {
	for header, value := range map[string]string{
		"Content-Digest":       "sha-256=:AAAA:",
		"Repr-Digest":          "sha-256=:AAAA:",
		"Digest":               "SHA-256=AAAA",
		"Content-MD5":          "AAAA",
		"X-Amz-Content-Sha256": "abcdef",
		"X-Hub-Signature-256":  "sha256=abcdef",
		"Authorization":        "AWS4-HMAC-SHA256 Credential=a, SignedHeaders=host, Signature=abcdef",
	} {
		subtest(t, header, func(t *testing.T, r *rig) {
			body := request("7", "resources/read", "{}")
			r.Next("resources/read", page(429), page(502), cutStream)
			r.connect().with(header, value).post(body).response()
			assert.Greater(t, r.count("resources/read"), 1)
			for _, req := range r.Seen("resources/read") {
				assert.Equal(t, body, req.Body)
			}
		})
	}
}
