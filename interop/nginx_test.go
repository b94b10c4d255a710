//go:build realparts

package interop

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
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
		stop := s.keepBusy(4)

		s.server.Kill()
		s.until("a read is resent", func() bool { return len(s.observed(resilientmcp.EventResend)) > 0 })
		s.server.Start()

		s.requireFailure(held(), 1)
		s.requireAlive()
		for _, r := range stop() {
			switch {
			case r.err == nil:
				s.requireSuccess(r, 1)
			case r.outcome.MayHaveRun:
				assert.LessOrEqual(t, s.ran(r.key), 1)
			default:
				assert.Zero(t, s.ran(r.key))
			}
		}
		assert.Len(t, s.observed(resilientmcp.EventSessionRecovered), 1)
		s.requireListening("restarted")
	})
}

// keepBusy has n workers list and call tools, and returns once all have done so.
// Every list must succeed. stop ends the work and returns the calls' results.
func (s site) keepBusy(n int) (stop func() []result) {
	busy, cancel := context.WithCancel(s.ctx)
	var started, done sync.WaitGroup
	results := make([][]result, n)
	started.Add(n)
	for i := range n {
		done.Go(func() {
			for first := true; first || busy.Err() == nil; first = false {
				_, err := s.list(s.ctx)
				results[i] = append(results[i], s.work())
				if first {
					started.Done()
				}
				if !assert.NoError(s.t, err) {
					return
				}
			}
		})
	}
	stop = func() []result {
		cancel()
		done.Wait()
		return slices.Concat(results...)
	}
	s.t.Cleanup(func() { stop() })
	started.Wait()
	return stop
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
