package interop

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A rig joins a user to a server in memory, on synctest's clock.
type rig struct {
	*user
	*server
	*mcptest.Network
}

// each runs the case under each SDK, in each of the protocols.
func each(t *testing.T, protocols []protocol, run func(*testing.T, rig)) {
	for _, sdk := range sdks {
		for _, protocol := range protocols {
			t.Run(sdk.name+"/"+string(protocol), func(t *testing.T) {
				withRig(t, sdk, protocol, run)
			})
		}
	}
}

func withRig(t *testing.T, sdk sdk, protocol protocol, run func(*testing.T, rig)) {
	bubble.Test(t, func(t *testing.T) {
		s := newServer(protocol)
		time.Sleep(time.Second) // go-sdk announces a new server's tools after a delay
		n := mcptest.NewNetwork(s)
		t.Cleanup(func() {
			n.Down()
			s.close()
			time.Sleep(patience) // SDKs leave timers behind
		})
		u := newUser(t, sdk, "http://mcp.test/mcp", protocol, n.Transport(), s.count)
		defer s.release() // go-sdk's Close waits for calls
		run(t, rig{u, s, n})
	})
}

// requireSameSession is requireAlive, with no handshake but the first.
func (r rig) requireSameSession() {
	r.t.Helper()
	r.requireAlive()
	if r.protocol == modern {
		require.Equal(r.t, string(modern), r.version())
		require.Empty(r.t, r.Seen("initialize"))
	} else {
		require.Len(r.t, r.Seen("initialize"), 1)
	}
}

// cutAll closes every connection, once nothing is on its way.
func (r rig) cutAll() {
	synctest.Wait()
	r.Down()
	r.Up()
}

var (
	badGateway  = mcptest.ErrorPage(http.StatusBadGateway)
	unavailable = mcptest.ErrorPage(http.StatusServiceUnavailable)
)

func TestServerErrorCostsOneCall(t *testing.T) {
	each(t, protocols, func(t *testing.T, r rig) {
		r.connect()
		beside := r.hold()

		r.Next("tools/call", badGateway)
		failed := r.work()
		r.requireFailure(failed, 0)
		require.ErrorContains(t, failed.err, "502")
		assert.NotContains(t, failed.err.Error(), mcptest.Secret)

		r.release()
		r.requireSuccess(beside(), 1)
		r.requireSameSession()
	})
}

func TestToolRunsOnceByDefault(t *testing.T) {
	each(t, protocols, func(_ *testing.T, r rig) {
		r.connect()
		r.Next("tools/call", badGateway.Late())
		r.requireFailure(r.work(), 1)
		r.requireSameSession()
	})
}

func TestRepeatableToolIsResent(t *testing.T) {
	each(t, protocols, func(_ *testing.T, r rig) {
		r.connect(resilientmcp.WithRepeatableTools("work"))
		r.Next("tools/call", badGateway.Late())
		r.requireSuccess(r.work(), 2)
		r.requireSameSession()
	})
}

func TestTrackOutcome(t *testing.T) {
	each(t, protocols, func(t *testing.T, r rig) {
		r.connect()
		r.Next("tools/call", badGateway, mcptest.ErrorPage(http.StatusTooManyRequests).With("Retry-After", "120"))
		for _, want := range []resilientmcp.Outcome{
			{StatusCode: http.StatusBadGateway, Attempts: 1, MayHaveRun: true},
			{StatusCode: http.StatusTooManyRequests, Attempts: 1, RetryAfter: 2 * time.Minute},
		} {
			got := r.work()
			require.Error(t, got.err)
			requireHTTPError(t, got.outcome.Err, want.StatusCode)
			got.outcome.Err = nil
			assert.Equal(t, want, got.outcome)
		}
		assert.Equal(t, resilientmcp.Outcome{StatusCode: http.StatusOK, Attempts: 1, MayHaveRun: true}, r.work().outcome)
	})
}

func requireHTTPError(t *testing.T, err error, status int) {
	t.Helper()
	var httpErr *resilientmcp.HTTPError
	require.ErrorAs(t, err, &httpErr)
	require.Equal(t, status, httpErr.StatusCode)
	require.NotContains(t, err.Error(), mcptest.Secret)
}

func TestLostInitializedDoesNotFailConnect(t *testing.T) {
	each(t, []protocol{legacy}, func(t *testing.T, r rig) {
		r.Always("notifications/initialized", unavailable)
		r.connect()
		assert.Len(t, r.observed(resilientmcp.EventNotificationLost), 1)
		r.requireSameSession()
	})
}

func TestFailedInitializeIsHTTPError(t *testing.T) {
	each(t, []protocol{legacy}, func(t *testing.T, r rig) {
		r.Always("initialize", unavailable)
		requireHTTPError(t, r.failToConnect(r.wrapped()), http.StatusServiceUnavailable)
	})
}

func TestPOSTOnlyBridge(t *testing.T) {
	const pin = "2025-03-26"
	for name, reply := range map[string]mcptest.Fault{
		"JSON": mcptest.Respond(http.StatusOK, mcptest.JSON, "$answer"),
		"SSE":  mcptest.Stream("event: message\ndata: $answer\n\n"),
	} {
		for _, mode := range []struct {
			name             string
			postOnly, pinned bool
		}{{"default", false, false}, {"POST-only", true, false}, {"pinned", false, true}, {"both", true, true}} {
			var opts []resilientmcp.Option
			if mode.postOnly {
				opts = append(opts, resilientmcp.WithPOSTOnly(nil))
			}
			if mode.pinned {
				opts = append(opts, resilientmcp.WithProtocolVersion(pin, nil))
			}
			t.Run(name+"/"+mode.name, func(t *testing.T) {
				each(t, protocols, func(t *testing.T, r rig) {
					for _, method := range []string{"server/discover", "initialize", "tools/list", "tools/call"} {
						r.Always(method, reply)
					}
					r.Always(http.MethodGet, mcptest.ErrorPage(http.StatusMethodNotAllowed))
					r.Always(http.MethodDelete, mcptest.ErrorPage(http.StatusMethodNotAllowed))

					start := time.Now()
					r.connect(opts...)
					r.requireAlive()
					time.Sleep(patience / 2) // for an SDK to ask again, or give up
					r.requireAlive()
					require.NoError(t, r.Close())
					assert.Equal(t, patience/2, time.Since(start), "something waited for a timer")

					assert.LessOrEqual(t, len(r.Seen(http.MethodGet)), 1)
					if mode.postOnly {
						assert.Empty(t, r.Seen(http.MethodGet))
						assert.Empty(t, r.Seen(http.MethodDelete))
					}
					if mode.pinned {
						assert.Empty(t, r.Seen("server/discover"))
						assert.Equal(t, pin, r.version())
					}
				})
			})
		}
	}
}

func TestCutReply(t *testing.T) {
	each(t, protocols, func(_ *testing.T, r rig) {
		r.connect()
		r.Next("tools/call", mcptest.CutStream)
		r.requireFailure(r.work(), 1)
		r.Next("tools/list", mcptest.CutStream)
		r.requireSameSession()
	})
}

func TestCutReplyIsResumed(t *testing.T) {
	each(t, []protocol{legacy}, func(_ *testing.T, r rig) {
		r.boot(mcp.NewMemoryEventStore(nil))
		r.connect()
		held := r.hold()
		r.cutAll()
		r.release()
		r.requireSuccess(held(), 1)
		r.requireSameSession()
	})
}

func TestListeningOutlivesCuts(t *testing.T) {
	each(t, protocols, func(_ *testing.T, r rig) {
		r.connect()
		for range 7 { // go-sdk itself gives up after five
			r.cutAll()
			time.Sleep(7 * time.Second)
			r.changeTools()
			r.requireHeard("tools changed")
		}
		r.requireSameSession()
	})
}

func TestServerRestart(t *testing.T) {
	each(t, protocols, func(t *testing.T, r rig) {
		r.connect()
		r.restartInMidCall()
		if r.protocol == legacy {
			r.requireStateLost(r.work())
			assert.Len(t, r.observed(resilientmcp.EventSessionRecovered), 1)
			r.requireHeard("tools changed") // the new server's may differ
		}
		r.requireSuccess(r.work(), 1)
		r.requireAlive()

		time.Sleep(20 * time.Second)
		r.changeTools()
		r.requireHeard("tools changed")
	})
}

func TestStatelessToolsWaitOutARestart(t *testing.T) {
	each(t, protocols, func(t *testing.T, r rig) {
		r.connect(resilientmcp.WithStatelessTools())
		r.restartInMidCall()
		r.requireSuccess(r.work(), 1)
		assert.Len(t, r.observed(resilientmcp.EventHold), 1)
	})
}

// restartInMidCall stops the server while it runs a call, and starts a new one 3 s later.
// It returns when that call has failed.
func (r rig) restartInMidCall() {
	r.t.Helper()
	held := r.hold()
	r.Down()
	r.boot(nil)
	time.AfterFunc(3*time.Second, r.Up)
	r.requireFailure(held(), 1)
}

func TestMessagesInMidCall(t *testing.T) {
	for name, client := range map[string]func(rig) *http.Client{
		"bare":    rig.bare,
		"wrapped": func(r rig) *http.Client { return r.wrapped() },
	} {
		t.Run(name, func(t *testing.T) {
			each(t, protocols, func(t *testing.T, r rig) {
				r.connectWith(client(r))

				held := r.hold()
				r.requireHeard("progress 1") // while the tool still runs
				r.release()
				r.requireSuccess(held(), 1)

				name, err := r.call(r.ctx, "ask", arguments{})
				require.NoError(t, err)
				assert.Equal(t, "Ada", name)
				r.requireHeard("asked Who?")

				synctest.Wait()
				assert.Empty(t, r.heard, "something came twice")
			})
		})
	}
}
