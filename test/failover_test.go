package test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

func TestAGatewayThatFailsOverRunsNoToolTwice(t *testing.T) {
	for words, refusal := range knownRefusals {
		for name, tc := range map[string]struct {
			cookie    string
			firstDies bool
		}{"affinity": {"node", false}, "affinity, the server dies": {"node", true}, "no affinity": {"", false}, "no affinity, the server dies": {"", true}} {
			subtest(t, words+"/"+name, func(t *testing.T, r *rig) {
				r.balance(2, tc.cookie)
				c, outcome := r.connect().tracked()
				r.replicas[1].SetRefusal(refusal)
				r.Next("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
					first := httptest.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, strings.NewReader(req.Body))
					first.Header = req.Header
					r.server.ServeHTTP(httptest.NewRecorder(), first)
					if tc.firstDies {
						r.server.Forget()
					}
					refusal(w, req)
				})
				c.write().mayHaveRun()
				assert.False(t, outcome().SafeToRetry())
				assert.Equal(t, 1, r.takeRuns("k"))
				assert.Equal(t, 1, r.count("tools/call"))
				c.read().succeeded()
			}, resilientmcp.WithStatelessTools())
		}
	}
}

func TestWhichRefusalsOfAWriteNeedTrust(t *testing.T) {
	const always, withTrust, never = "always", "with trust", "never"
	for name, tc := range map[string]struct {
		fault  mcptest.Fault
		resent string
	}{
		"429":                            {page(429), always},
		"421":                            {page(421), always},
		"425":                            {page(425), always},
		"a known refusal":                {knownRefusal, withTrust},
		"a router's 404":                 {text(404, "404 page not found\n"), withTrust},
		"a gateway's word":               {mcptest.EnvoyNoUpstream, withTrust},
		"429, its id and Retry-After":    {rpcError(429, "$id", -32000, "slow down").With("Retry-After", "1"), withTrust},
		"429 and its id":                 {rpcError(429, "$id", -32000, "slow down"), never},
		"429, a result and Retry-After":  {respond(429, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"result":{}}`).With("Retry-After", "1"), never},
		"503":                            {page(503), never},
		"a refusal's words under its id": {rpcError(404, "$id", -32001, "Session not found"), never},
	} {
		subtest(t, name+"/by default", func(t *testing.T, r *rig) {
			r.Next("tools/call", tc.fault)
			got := r.connect().write()
			assert.Equal(t, tc.resent == always, r.count("tools/call") == 2)
			assert.Equal(t, tc.resent == withTrust, strings.Contains(got.body, "WithTrustedGateways"), got.body)
			if tc.resent == withTrust {
				assert.Regexp(t, "was refused, and ran only if a gateway had tried elsewhere first", got.mayHaveRun().Get("message").Str)
			}
		})
		subtest(t, name+"/with trust", func(t *testing.T, r *rig) {
			r.Next("tools/call", tc.fault)
			r.connect().write()
			assert.Equal(t, tc.resent != never, r.count("tools/call") == 2)
		}, resilientmcp.WithTrustedGateways())
	}
}

func TestNoCheckTurnsDoubtIntoProof(t *testing.T) {
	for name, doubt := range doubts {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.server.SetRefusal(doubt)
			r.forget()
			assert.Contains(t, c.write().mayHaveRun().Get("message").Str, "session")
			assert.Equal(t, 1, r.count("tools/call"))
			c.write().succeeded()
		}, resilientmcp.WithTrustedGateways(), resilientmcp.WithStatelessTools())
	}
}

func TestARefusedWriteNamesTheLackOfAffinity(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.balance(2, "")
		c := r.connect()
		c.read().succeeded()
		e := c.write().mayHaveRun()
		assert.Contains(t, e.Get("message").Str, "affinity")
		assert.Contains(t, e.Get("data.advice").Str, "WithTrustedGateways")
	})
}

func TestASessionThatIsPartlyLost(t *testing.T) {
	subtest(t, "is replaced at the second refusal, and deleted", func(t *testing.T, r *rig) {
		c := r.connect()
		c.loseBackend("write", knownRefusal)
		assert.False(t, c.write().mayHaveRun().Get("data.stateLost").Bool())
		c.tool("other", "other").succeeded()
		c.write().lostState()
		c.write().succeeded()
		elapse(time.Second)
		assert.Equal(t, c.session(), r.last("DELETE").Session())
		assert.Len(t, r.server.Sessions(), 1)
	})
	subtest(t, "costs a read nothing", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Always("resources/read", when(func(req *mcptest.Request) bool { return req.Session() == c.session() }, knownRefusal))
		c.read().succeeded()
		assert.Equal(t, 2, r.count("initialize"))
	})
	subtest(t, "is not deleted under a tool that is at work", func(t *testing.T, r *rig) {
		c := r.connect()
		r.Next("tools/call", after(10*time.Second, pass))
		slow := start(func() reply { return c.tool("other", "other") })
		c.loseBackend("write", knownRefusal)
		c.write()
		c.write()
		slow().succeeded()
		elapse(time.Second)
		assert.Equal(t, 1, r.count("DELETE"))
	})
}

func TestWhatIsNoPartialLoss(t *testing.T) {
	for name, tc := range map[string]struct {
		answers []mcptest.Fault
		tools   []string
	}{
		"a router's 404":       {times(3, text(404, "404 page not found\n")), []string{"a", "a", "a"}},
		"an answer in between": {[]mcptest.Fault{knownRefusal, pass, knownRefusal}, []string{"a", "a", "a"}},
		"different tools":      {times(3, knownRefusal), []string{"a", "b", "c"}},
		"doubt":                {times(3, text(400, "browser session expired")), []string{"a", "a", "a"}},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Next("tools/call", tc.answers...)
			for _, tool := range tc.tools {
				c.tool(tool, "k")
			}
			assert.Equal(t, 1, r.count("initialize"))
		})
	}
}

func TestNetHTTPReplaysNoWriteUnderAWrappingBase(t *testing.T) {
	signer := func(base http.RoundTripper, setsGetBody bool) roundTripperFunc {
		return func(req *http.Request) (*http.Response, error) {
			source, err := req.GetBody()
			if err != nil {
				return nil, err
			}
			body, _ := io.ReadAll(source)
			req = req.Clone(req.Context())
			req.Header.Set("Idempotency-Key", strconv.Itoa(len(body)))
			if setsGetBody {
				req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
			}
			return base.RoundTrip(req)
		}
	}
	for name, tc := range map[string]struct {
		network func(*mcptest.Network) *http.Transport
		fault   mcptest.Fault
	}{
		"a reset of HTTP/1": {(*mcptest.Network).Transport, drop},
		"REFUSED_STREAM":    {(*mcptest.Network).HTTP2Transport, mcptest.RefuseStream},
		"PROTOCOL_ERROR":    {(*mcptest.Network).HTTP2Transport, mcptest.ProtocolError},
	} {
		for _, setsGetBody := range []bool{false, true} {
			subtest(t, fmt.Sprint(name, "/own GetBody=", setsGetBody), func(t *testing.T, r *rig) {
				r.setBase(signer(tc.network(r.network), setsGetBody))
				c := r.connect()
				r.Next("tools/call", tc.fault.Late())
				c.write().mayHaveRun()
				elapse(time.Minute)
				assert.Equal(t, 1, r.takeRuns("k"))
				c.write().succeeded()
			})
		}
	}
}

func TestWritesAloneFindALossBehindABalancerWithoutAffinity(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.withoutAffinity()
		r.forget()
		assert.Contains(t, c.write().failed().Get("message").Str, "no session affinity")
		c.write().lostState()
		c.writeRunsOnce().succeeded()
	})
}

func TestNoTrialWriteGoesIntoASessionThatIsKnownToBeLost(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		c.listen()
		r.restart()
		r.Always("initialize", page(403))
		for range 3 {
			assert.Equal(t, "false", c.write().failed().Get("data.mayHaveRun").Raw)
		}
		assert.Zero(t, r.count("tools/call"))
	})
}
