package test

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNewClientSendsNoTokenToAnotherOrigin(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		network := r.network.Transport()
		r.newClient(roundTripperFunc(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			req.Header.Set("Authorization", "Bearer a")
			return network.RoundTrip(req)
		}))
		c := r.connect()
		r.Next("tools/call", respond(307, "", "").With("Location", "http://other.test/moved"))
		require.ErrorContains(t, c.write().err, "another origin")
		assert.Zero(t, r.count("/moved"))

		r.redirect()
		c.writeRunsOnce().succeeded()
	})
}

func TestNewClientWorksWithNoBase(t *testing.T) {
	var gateway mcptest.Gateway
	gateway.SetBackend(new(mcptest.Server))
	gateway.Next("tools/list", page(503))
	server := httptest.NewServer(&gateway)
	defer server.Close()

	r := &rig{t: t, http: resilientmcp.NewClient(nil)}
	defer r.http.CloseIdleConnections()
	r.client().at(server.URL).connect().list().succeeded()
	assert.Zero(t, r.http.Timeout, "it would end long tools")
}

func TestTheBaseTransportHasTheDefaultSettings(t *testing.T) {
	standard, base := http.DefaultTransport.(*http.Transport), resilientmcp.NewBaseTransport()
	assert.NotSame(t, base, resilientmcp.NewBaseTransport())
	assert.NotNil(t, base.Proxy)
	assert.True(t, base.ForceAttemptHTTP2)
	assert.Equal(t, standard.IdleConnTimeout, base.IdleConnTimeout)
	assert.Equal(t, standard.TLSHandshakeTimeout, base.TLSHandshakeTimeout)
	assert.Equal(t, standard.ExpectContinueTimeout, base.ExpectContinueTimeout)
	assert.Zero(t, standard.MaxIdleConnsPerHost, "the default is not changed")
}

func TestTheBaseTransportKeepsTheConnectionsOfABurst(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		base := resilientmcp.NewBaseTransport()
		base.Proxy, base.DialContext = nil, r.network.Dial
		r.newClient(base)
		c := r.connect()
		r.Always("tools/call", after(time.Second, pass))
		for range 5 {
			assert.Equal(t, 32, successes(together(32, c.write)))
			elapse(10 * time.Second)
		}
		assert.LessOrEqual(t, r.network.Dials(), 33)
	})
}

func TestTheBaseTransportResumesTLSSessions(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	mcptest.ResetHTTP2Servers()
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	base := resilientmcp.NewBaseTransport()
	require.NotNil(t, base.TLSClientConfig)
	base.TLSClientConfig.RootCAs = server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs

	handshake := func() *tls.ConnectionState {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
		require.NoError(t, err)
		req.Close = true
		resp, err := base.RoundTrip(req)
		require.NoError(t, err)
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		require.NoError(t, err)
		assert.Equal(t, 2, resp.ProtoMajor)
		return resp.TLS
	}
	assert.False(t, handshake().DidResume)
	assert.True(t, handshake().DidResume)
}

func TestTheBaseTransportFindsASilentConnection(t *testing.T) {
	connect := func(r *rig) *client {
		r.newClient(r.network.JoinHTTP2(resilientmcp.NewBaseTransport()))
		return r.connect().within(time.Hour)
	}
	subtest(t, "under a call", func(t *testing.T, r *rig) {
		c := connect(r)
		r.network.Silence()
		write, read := start(c.write), start(c.read)
		assert.True(t, write().failed().Get("data.mayHaveRun").Bool())
		assert.LessOrEqual(t, read().succeeded().took, 31*time.Second)
	})
	subtest(t, "under the listening stream", func(t *testing.T, r *rig) {
		c := connect(r)
		c.listen()
		r.network.Silence()
		elapse(31 * time.Second)
		assert.Equal(t, 2, r.count("GET"))
		assert.Zero(t, c.writeRunsOnce().succeeded().took)
	})
	subtest(t, "and leaves a quiet one alone", func(t *testing.T, r *rig) {
		r.Next("tools/call", after(30*time.Minute, pass))
		connect(r).writeRunsOnce().succeeded()
		assert.Equal(t, 1, r.network.Dials())
	})
}

func TestAfterAnAttemptTimeout(t *testing.T) {
	timeout := resilientmcp.WithAttemptTimeout(time.Second)
	for name, listens := range map[string]bool{"idle": false, "with a listening stream": true} {
		connect := func(r *rig) *client {
			r.wrap(r.network.HTTP2Transport())
			c := r.connect()
			if listens {
				c.listen()
			}
			return c
		}
		subtest(t, name+"/a read gets off a silent connection", func(t *testing.T, r *rig) {
			c := connect(r)
			r.network.Silence()
			c.read().succeeded()
			assert.Zero(t, c.writeRunsOnce().succeeded().took)
		}, timeout)
		subtest(t, name+"/later writes get off it", func(t *testing.T, r *rig) {
			c := connect(r)
			r.network.Silence()
			c.write().failed()
			c.write() // may be the one that retires it
			r.takeRuns("k")
			for range 5 {
				c.writeRunsOnce().succeeded()
			}
			assert.LessOrEqual(t, r.network.Dials(), 3)
		}, timeout)
		subtest(t, name+"/without a session too", func(t *testing.T, r *rig) {
			connect(r)
			c := r.client().stateless()
			r.network.Silence()
			c.write().failed()
			c.write()
			assert.Zero(t, c.write().succeeded().took)
		}, timeout)
	}
	subtest(t, "no call on a sound connection is harmed", func(t *testing.T, r *rig) {
		r.wrap(r.network.HTTP2Transport())
		c := r.connect()
		s := c.listen()
		tick := after(500*time.Millisecond, stream(event(progress)))
		r.Next("tools/call", tick.Then(tick).Then(tick).Then(tick).Then(tick).Then(stream(event("$answer"))), hang)
		long := start(c.write)
		c.write().failed()
		assert.Equal(t, 10, successes(together(10, c.write)))
		long().succeeded()

		r.server.Push(news("a"))
		assert.Equal(t, []string{"a"}, s.got("method"))
		assert.Equal(t, 1, r.count("GET"))

		dials := r.network.Dials()
		for range 10 {
			c.write().succeeded()
		}
		assert.LessOrEqual(t, r.network.Dials(), dials+1, "connections are reused again")
	}, timeout)
}
