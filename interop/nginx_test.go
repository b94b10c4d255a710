//go:build realparts

package interop

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

func TestNginxServerKilledDuringCalls(t *testing.T) {
	eachSite(t, "", func(t *testing.T, s site) {
		// How long a server takes to start depends on the machine.
		s.connect(resilientmcp.WithBackOff(func() backoff.BackOff { return backoff.NewConstantBackOff(time.Second / 2) }))
		held := s.hold()
		stop := s.keepBusy(func() result {
			_, err := s.list(s.ctx)
			assert.NoError(t, err) //nolint:testifylint // It is on a worker's goroutine.
			return s.work()
		})

		s.server.Kill()
		s.until("a read is resent", func() bool { return len(s.observed(resilientmcp.EventResend)) > 0 })
		s.server.Start()

		cut := held()
		s.requireFailure(cut, 1)
		results := append(stop(), cut)
		for _, r := range results {
			requireAtMostOnce(t, r, s.ran(r.key))
		}
		assert.True(t, slices.ContainsFunc(results, result.lostState), "no caller was told of the loss")
		s.requireAlive()
		assert.Len(t, s.observed(resilientmcp.EventSessionRecovered), 1)
		s.requireListening("restarted")
	})
}

// requireListening has the server announce things until the client hears one. Those
// that are sent while no stream is open may be lost.
func (s site) requireListening(topic string) {
	s.t.Helper()
	var n int
	s.until("the client hears of "+topic, func() bool {
		n++
		uri := fmt.Sprintf("test://%s/%d", topic, n)
		_, err := s.call(s.ctx, "announce", arguments{Key: uri})
		require.NoError(s.t, err)
		soon, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		return s.heard.await(soon, "updated "+uri)
	})
}

func TestNginxReadTimeout(t *testing.T) {
	eachSite(t, "proxy_read_timeout 4s;", func(t *testing.T, s site) {
		s.connect()
		held := s.hold()
		s.until("nginx gives up on the call", func() bool {
			events := append(s.observed(resilientmcp.EventFailure), s.observed(resilientmcp.EventReconnect)...)
			return slices.ContainsFunc(events, func(e resilientmcp.Event) bool { return e.Tool == "work" })
		})
		s.server.Release()

		// Python's events have no ids, and server-everything refuses to replay any.
		r := held()
		s.requireFailure(r, 1)
		if s.server.Kind == parts.PythonJSON {
			requireHTTPError(t, r.outcome.Err, http.StatusGatewayTimeout)
		}
		s.requireAlive()
		assert.Empty(t, s.observed(resilientmcp.EventSessionRecovered))
	})
}

func TestNginxBuffering(t *testing.T) {
	for name, directives := range map[string]string{
		"default": "",
		// Both servers ask nginx not to buffer. A second nginx in front never hears that.
		"forced": "proxy_ignore_headers X-Accel-Buffering;",
	} {
		t.Run(name, func(t *testing.T) {
			// A connect that waits for the stream's headers must not be saved by the timeout.
			eachSite(t, directives+"proxy_read_timeout 1h;", func(t *testing.T, s site) {
				s.connect()
				s.requireAlive()
				if directives == "" {
					s.requireListening("unbuffered")
				}
				require.NoError(t, s.Close())
			})
		})
	}
}

func TestNginxRefusesGET(t *testing.T) {
	eachSite(t, "if ($request_method = GET) { return 405; }", func(t *testing.T, s site) {
		s.connect()
		s.until("the stream is neutralized", func() bool { return len(s.observed(resilientmcp.EventNeutralize)) > 0 })
		s.requireAlive()
		require.NoError(t, s.Close())
		assert.Equal(t, 1, strings.Count(s.nginx.Output(), `"GET /mcp HTTP/1.1" 405`))
	})
}

// cut closes every connection by restarting nginx.
func (s site) cut() {
	s.nginx.Kill()
	s.nginx.Start()
}

// awaitResumption waits until server-everything has had n GETs with Last-Event-ID.
// With nothing to replay it accepts such a GET, and never sends a message on it.
func (s site) awaitResumption(n int) {
	s.t.Helper()
	s.until("the stream is resumed", func() bool {
		return s.server.Kind != parts.TypeScript || strings.Count(s.server.Output(), "Last-Event-ID") >= n
	})
}

func TestNginxCutsListeningStream(t *testing.T) {
	eachSite(t, "", func(t *testing.T, s site) {
		s.connect()
		s.requireListening("before")

		s.cut()
		s.awaitResumption(1)
		s.requireListening("quiet-cut")

		// Now it has events to replay, and so refuses the GET.
		s.cut()
		s.requireAlive()
		s.requireListening("busy-cut")
		assert.Empty(t, s.observed(resilientmcp.EventSessionRecovered))
	})
}

func TestNginxCutsReply(t *testing.T) {
	eachSite(t, "", func(_ *testing.T, s site) {
		s.connect()
		s.requireListening("before") // from here on, the call's events are the only ones
		held := s.hold()
		if s.server.Kind != parts.PythonJSON {
			s.requireHeard("progress 1")
		}
		s.cut()
		s.awaitResumption(1)
		s.server.Release()
		s.requireFailure(held(), 1)
		s.requireAlive()
	})
}

// Each server refuses the probe in a way of its own, which is no failure.
func TestNginxProbeFallsBack(t *testing.T) {
	eachSite(t, "", func(t *testing.T, s site) {
		s.expects = modern
		s.connect()
		s.requireAlive()
		assert.Equal(t, "2025-11-25", s.version())
		assert.Empty(t, s.observed(resilientmcp.EventResend))
	})
}

// Each request goes to the other server, and only one of them knows the session.
func TestNginxWithoutAffinity(t *testing.T) {
	eachServer(t, sessionKinds, func(t *testing.T, sdk sdk, one *parts.Server) {
		other := parts.StartServer(t, one.Kind)
		nginx := parts.StartNginx(t, "", one.Addr, other.Addr)
		ran := func(key string) int { return one.Ran(key) + other.Ran(key) }

		bare := newUser(t, sdk, nginx.URL(), legacy, &http.Transport{}, ran)
		require.Error(t, bare.tryBare(10))

		wary := newUser(t, sdk, nginx.URL(), legacy, resilientmcp.NewBaseTransport(), ran)
		wary.connect()
		refused := slices.DeleteFunc(wary.workAtOnce(1, 10), func(r result) bool { return r.err == nil })
		require.NotEmpty(t, refused)
		for _, r := range refused {
			wary.requireFailure(r, 0)
			require.ErrorContains(t, r.err, "no session affinity")
			require.ErrorContains(t, r.outcome.Err, "WithTrustedGateways")
		}
		require.NoError(t, wary.Close())

		u := newUser(t, sdk, nginx.URL(), legacy, resilientmcp.NewBaseTransport(), ran)
		var handshakes atomic.Int32
		u.base.Proxy = func(req *http.Request) (*url.URL, error) { // net/http asks at each attempt
			if req.Method == http.MethodPost && req.Header.Get("Mcp-Session-Id") == "" {
				handshakes.Add(1)
			}
			return nil, nil
		}
		u.connect(resilientmcp.WithTrustedGateways())
		for _, r := range slices.Concat(u.workAtOnce(1, 20), u.workAtOnce(4, 10)) {
			u.requireSuccess(r, 1)
		}
		u.requireAlive()
		assert.Len(t, u.observed(resilientmcp.EventNoAffinity), 1)
		assert.LessOrEqual(t, handshakes.Load(), int32(2), "a probe and one initialize are enough")
	})
}

// tryBare connects and makes that many calls without the library, and returns the first error.
func (u *user) tryBare(calls int) error {
	s, err := u.sdk.connect(u.ctx, u.url, u.expects, u.bare(), u.heard)
	if err != nil {
		return err
	}
	defer s.Close()
	for i := 0; i < calls && err == nil; i++ {
		_, err = s.call(u.ctx, "work", arguments{Key: "bare"})
	}
	return err
}

// nginx retires a connection with a graceful GOAWAY, which turns away the requests
// that are on their way.
func TestNginxGoAwayUnderLoad(t *testing.T) {
	t.Parallel()
	eachStack(t, func(t *testing.T, sdk sdk, protocol protocol, layer layer) {
		s := newServer(protocol)
		backend := httptest.NewServer(s)
		t.Cleanup(func() {
			backend.CloseClientConnections()
			s.close()
			backend.Close()
		})
		nginx := parts.StartNginxHTTP2(t, "keepalive_requests 25;", backend.Listener.Addr().String())

		u := newUser(t, sdk, nginx.URL(), protocol, nginx.Trust(resilientmcp.NewBaseTransport()), s.count)
		u.layer = layer
		u.connect()
		u.requireLoadSurvivesGoAways(16, 40)
		assert.Contains(t, nginx.Output(), `"POST /mcp HTTP/2.0" 200`)
	})
}
