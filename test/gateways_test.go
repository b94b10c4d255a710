package test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const envoyReset = "upstream connect error or disconnect/reset before headers. "

func envoy(reason string) mcptest.Fault { return text(503, envoyReset+"reset reason: "+reason) }

func proxyStatus(value string) mcptest.Fault { return page(502).With("Proxy-Status", value) }

// In each of these a gateway says that it forwarded nothing.
var gatewayClaims = map[string]mcptest.Fault{
	"Envoy, no upstream":       mcptest.EnvoyNoUpstream,
	"Envoy, local failure":     envoy("local connection failure"),
	"Envoy, remote failure":    envoy("remote connection failure"),
	"Envoy, timeout":           envoy("connection timeout"),
	"Envoy, overflow":          envoy("overflow"),
	"Envoy, with its cause":    envoy("remote connection failure, transport failure reason: delayed connect error: Connection refused"),
	"HAProxy":                  mcptest.HAProxyNoServer,
	"Traefik":                  mcptest.TraefikNoServer,
	"dns_timeout":              page(504).With("Proxy-Status", "edge; error=dns_timeout"),
	"dns_error":                proxyStatus(`edge; error=dns_error; rcode="NXDOMAIN"`),
	"destination_not_found":    page(500).With("Proxy-Status", "edge;error=destination_not_found"),
	"prohibited":               proxyStatus("edge; error=destination_ip_prohibited"),
	"unroutable":               proxyStatus("edge; error=destination_ip_unroutable"),
	"connection_refused":       proxyStatus(`"edge, eu; 1"; next-hop=app; error=connection_refused`),
	"tls_certificate_error":    proxyStatus("edge; error=tls_certificate_error"),
	"Proxy-Status, then a CDN": proxyStatus("edge; error=connection_refused, cdn"),
}

func TestAGatewaysWordIsProofOnlyIfItIsTrusted(t *testing.T) {
	for name, claim := range gatewayClaims {
		subtest(t, name+"/trusted", func(_ *testing.T, r *rig) {
			c := r.connect()
			r.outage(claim)
			c.writeRunsOnce().succeeded()
		}, resilientmcp.WithTrustedGateways())
		subtest(t, name+"/by default", func(t *testing.T, r *rig) {
			r.Next("tools/call", claim.Late())
			e := r.connect().writeRunsOnce().failed()
			assert.Contains(t, e.Get("data.advice").Str, "WithTrustedGateways")
			assert.Contains(t, r.logged(), "WithTrustedGateways")
			assert.NotContains(t, e.Get("message").Str, "WithTrustedGateways")
			assert.Regexp(t, "forward|gateway", e.Get("message").Str)
		})
	}
}

func TestWhatOnlyLooksLikeAGatewaysWord(t *testing.T) {
	for name, answer := range map[string]mcptest.Fault{
		"Envoy, retried":             text(503, envoyReset+"retried and the latest reset reason: remote connection failure"),
		"Envoy, plain failure":       envoy("connection failure"),
		"Envoy, termination":         envoy("connection termination"),
		"Envoy, a reset":             envoy("remote reset, transport failure reason: overflow"),
		"Envoy, a longer reason":     envoy("overflow manager"),
		"Envoy, from upstream":       mcptest.EnvoyNoUpstream.With("X-Envoy-Upstream-Service-Time", "12"),
		"Envoy's words in a 502":     text(502, "no healthy upstream"),
		"Envoy's words, quoted":      text(503, "the payment service said: no healthy upstream"),
		"Envoy's words, and more":    text(503, "no healthy upstream for the payment service"),
		"Envoy's words in an error":  rpcError(503, "$id", -32603, "no healthy upstream"),
		"HAProxy's 502":              respond(502, "text/html", "<html><body><h1>502 Bad Gateway</h1>\nThe server returned an invalid or incomplete response.\n</body></html>\n"),
		"HAProxy's words, quoted":    text(503, "the bank said: No server is available to handle this request."),
		"Traefik's 502":              text(502, "Bad Gateway"),
		"Traefik's words in a 500":   text(500, "no available server"),
		"connection_terminated":      proxyStatus("edge; error=connection_terminated"),
		"connection_timeout":         proxyStatus("edge; error=connection_timeout"),
		"a longer error":             proxyStatus("edge; error=dns_error_later"),
		"an error among the details": proxyStatus(`edge; error=http_response_timeout; details="; error=connection_refused"`),
		"details alone":              proxyStatus(`edge; details="x; error=connection_refused; y"`),
		"Proxy-Status on an error":   rpcError(502, "$id", -32603, "the bank is away").With("Proxy-Status", "bank; error=connection_refused"),
		"Cloudflare's 521":           page(521).With("Server", "cloudflare"),
		"Cloudflare's 522":           page(522).With("Server", "cloudflare"),
		"Cloudflare's 523":           page(523).With("Server", "cloudflare"),
	} {
		for mode, option := range map[string]resilientmcp.Option{"trusted": resilientmcp.WithTrustedGateways(), "by default": {}} {
			subtest(t, name+"/"+mode, func(t *testing.T, r *rig) {
				r.Next("tools/call", answer.Late())
				assert.NotContains(t, r.connect().writeRunsOnce().failed().Raw, "WithTrustedGateways")
			}, option)
		}
	}
}

func TestAUsersOwnTestOfAGateway(t *testing.T) {
	draining := func(status int, header http.Header, body []byte) bool {
		return status == 503 && header.Get("X-Gateway") == "ours" && strings.Contains(string(body), "draining")
	}
	never := func(int, http.Header, []byte) bool { return false }
	for name, tc := range map[string]struct {
		fault mcptest.Fault
		proof bool
	}{
		"that holds":           {text(503, "draining").With("X-Gateway", "ours"), true},
		"that does not":        {text(503, "draining"), false},
		"adds to the table":    {mcptest.TraefikNoServer, true},
		"is not put to errors": {rpcError(503, "$id", -32603, "draining").With("X-Gateway", "ours"), false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Next("tools/call", tc.fault)
			assert.Equal(t, tc.proof, r.connect().write().ok())
		}, resilientmcp.WithTrustedGateways(never, nil, draining))
	}
}

func TestARedeployBehindATrustedGateway(t *testing.T) {
	subtest(t, "fails no call within the window", func(t *testing.T, r *rig) {
		c := r.connect()
		r.forget()
		r.outageFor(45*time.Second, mcptest.HAProxyNoServer)
		assert.Equal(t, 50, successes(together(50, c.write)))
		assert.Equal(t, 50, r.takeRuns("k"))
		assert.Equal(t, 2, r.count("initialize"))
	}, resilientmcp.WithTrustedGateways(), resilientmcp.WithRetryWindow(time.Minute))
	subtest(t, "says past it that the call did not run", func(t *testing.T, r *rig) {
		r.Always("tools/call", mcptest.HAProxyNoServer)
		assert.Contains(t, r.connect().write().failed().Get("message").Str, "it did not run")
	}, resilientmcp.WithTrustedGateways())
	subtest(t, "does not spend a code", func(t *testing.T, r *rig) {
		r.Next("/token", mcptest.EnvoyNoUpstream, asJSON("{}"))
		assert.Equal(t, 200, r.form("grant_type=authorization_code").status)
	}, resilientmcp.WithTrustedGateways())
}

func TestA425IsProof(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		r.Next("tools/call", page(425))
		r.connect().writeRunsOnce().succeeded()
	})
}

func TestA421IsResentOnAnotherConnection(t *testing.T) {
	for name, base := range map[string]func(*mcptest.Network) *http.Transport{
		"HTTP/1": (*mcptest.Network).Transport, "HTTP/2": (*mcptest.Network).HTTP2Transport,
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.newClient(base(r.network))
			c := r.connect()
			c.listen() // over HTTP/2, the connection is never idle
			c.read().succeeded()
			misdirected := r.last("resources/read").Connection()
			r.Always("tools/call", when(func(req *mcptest.Request) bool { return req.Connection() == misdirected }, page(421)))

			c.writeRunsOnce().succeeded()
			require.Equal(t, misdirected, r.Seen("tools/call")[0].Connection())
			assert.LessOrEqual(t, r.count("tools/call"), 3)
		})
	}
}

func TestAUsersCheckRetryOutranksProof(t *testing.T) {
	never := resilientmcp.WithCheckRetry(func(context.Context, *http.Response, error) (bool, error) { return false, nil })
	for name, proof := range map[string]mcptest.Fault{"421": page(421), "425": page(425), "429": page(429), "Envoy": mcptest.EnvoyNoUpstream} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("tools/call", proof)
			assert.False(t, r.connect().write().failed().Get("data.mayHaveRun").Bool())
			assert.Equal(t, 1, r.count("tools/call"))
		}, never, resilientmcp.WithTrustedGateways())
	}
}

func TestA421GetsAWrappingBaseOffItsConnection(t *testing.T) {
	test(t, func(_ *testing.T, r *rig) {
		r.newClient(wrapper(r.network.Transport()))
		c := r.connect()
		misdirected := r.last(mcptest.Any).Connection()
		r.Always("tools/call", when(func(req *mcptest.Request) bool { return req.Connection() == misdirected }, page(421)))
		c.writeRunsOnce().succeeded()
	})
}
