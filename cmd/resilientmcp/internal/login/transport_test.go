package login

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// withLogin runs test on a fake clock, with a stored login that works.
func withLogin(t *testing.T, test func(*testing.T, *rig)) {
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.seed()
		test(t, r)
	})
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func TestChallengeBringsOneRefreshAndOneResend(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.expire()
		assert.Equal(t, 200, r.status(r.transport()))
		assert.Equal(t, 1, r.mcp.TakeRuns("k"))
		assert.Len(t, r.Seen("tools/call"), 2)
		assert.Len(t, r.Seen("/token"), 1)
		assert.Equal(t, endpoint, r.form().Get("resource"))
		assert.Equal(t, "refresh-token-2", r.stored().RefreshToken)
	})
}

func TestSecondChallengePassesUp(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.Always("tools/call", mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"))
		assert.Equal(t, 401, r.status(r.transport()))
		assert.Len(t, r.Seen("tools/call"), 2)
		assert.Len(t, r.Seen("/token"), 1)
	})
}

func TestForbiddenBringsNoRefresh(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", mcptest.ErrorPage(403).With("WWW-Authenticate", `Bearer error="insufficient_scope"`))
		assert.Equal(t, 403, r.status(r.transport()))
		assert.Empty(t, r.Seen("/token"))
	})
}

func TestManyCallersShareOneRefresh(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.expire()
		r.Always("/token", mcptest.After(time.Second, mcptest.Pass))
		var callers sync.WaitGroup
		for range 6 {
			transport := r.transport()
			for range 5 {
				callers.Go(func() { assert.Equal(t, 200, r.status(transport)) })
			}
		}
		callers.Wait()
		assert.Len(t, r.Seen("/token"), 1)
		assert.Equal(t, 30, r.mcp.TakeRuns("k"))
	})
}

func TestTokenIsRenewedBeforeItEnds(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.lifetime = 5
		r.expire()
		transport := r.transport()
		for range 3 {
			assert.Equal(t, 200, r.status(transport))
		}
		assert.Len(t, r.Seen("/token"), 1, "a short-lived token is not renewed for each request")

		time.Sleep(4900 * time.Millisecond)
		r.Next("/token", mcptest.After(50*time.Millisecond, mcptest.Pass))
		start := time.Now()
		assert.Equal(t, 200, r.status(transport))
		assert.Zero(t, time.Since(start), "the call waited for the renewal")
		time.Sleep(time.Second)
		assert.Equal(t, 200, r.status(transport))
		assert.Len(t, r.Seen("/token"), 2)
		assert.Len(t, r.Seen("tools/call"), 6, "only the first call met a 401")

		time.Sleep(3900 * time.Millisecond)
		r.Always("/token", mcptest.ErrorPage(503))
		assert.Equal(t, 200, r.status(transport), "the old token serves while no new one can be had")
	})
}

func TestRefreshTokenIsKeptIfNoneComes(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"))
		r.Next("/token", mcptest.Respond(200, mcptest.JSON, `{"access_token":"access-token-1","token_type":"Bearer"}`))
		assert.Equal(t, 200, r.status(r.transport()))
		assert.Equal(t, "refresh-token-1", r.stored().RefreshToken)
	})
}

func TestRotatedTokenIsSavedAfterTheCallerLeft(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.expire()
		r.Next("/token", mcptest.After(2*time.Second, mcptest.Pass))
		transport := r.transport()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		_, err := transport.RoundTrip(newCall(ctx, ""))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start))

		transport.Close()
		assert.Equal(t, "refresh-token-2", r.stored().RefreshToken)
	})
}

func TestPassingFailureKeepsTheLogin(t *testing.T) {
	for name, failure := range map[string]mcptest.Fault{
		"503":                     mcptest.ErrorPage(503),
		"429":                     mcptest.Respond(429, mcptest.JSON, `{"error":"too_many_requests"}`),
		"a gateway's 403":         mcptest.ErrorPage(403),
		"408":                     mcptest.Respond(408, mcptest.JSON, `{}`),
		"a gateway's 404":         mcptest.ErrorPage(404),
		"a page with 200":         mcptest.ErrorPage(200),
		"temporarily_unavailable": mcptest.Respond(400, mcptest.JSON, `{"error":"temporarily_unavailable"}`),
		"a dropped connection":    mcptest.Drop,
		"no answer":               mcptest.Hang,
	} {
		t.Run(name, func(t *testing.T) {
			withLogin(t, func(t *testing.T, r *rig) {
				r.expire()
				r.Always("/token", failure)
				transport := r.transport()
				_, err := transport.RoundTrip(newCall(t.Context(), ""))
				require.ErrorContains(t, err, "could not be renewed")
				require.ErrorAs(t, err, new(*fault.NotSentError))
				assert.NotContains(t, err.Error(), mcptest.Secret)
				assert.NotErrorAs(t, err, new(net.Error), "it must not pass for the MCP server's failure")

				r.Mend()
				assert.Equal(t, 200, r.status(transport))
			})
		})
	}
}

func TestDeadLoginPassesThe401UpUntilThereIsANewOne(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.revoke()
		transport := r.transport()
		assert.Equal(t, 401, r.status(transport))
		assert.Equal(t, 401, r.status(transport))
		assert.Len(t, r.Seen("/token"), 1)

		r.seed()
		assert.Equal(t, 200, r.status(transport))
	})
}

func TestTransportFollowsTheStore(t *testing.T) {
	r := newRig(t)
	transport := r.transport()
	assert.False(t, transport.HasLogin())
	assert.Equal(t, 401, r.status(transport))

	r.seed()
	assert.True(t, transport.HasLogin())
	assert.Equal(t, 200, r.status(transport))

	removed, err := LogOut(t.Context(), r.options())
	require.NoError(t, err)
	assert.True(t, removed)
	assert.Equal(t, 401, r.status(transport))
	assert.Empty(t, r.Seen("/token"))
}

func TestNoHomeIsNoLogin(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		require.NoError(t, os.Unsetenv(name))
	}
	transport := r.transport()
	defer transport.Close()
	assert.False(t, transport.HasLogin())
	assert.Equal(t, 401, r.status(transport))
	require.ErrorContains(t, LogIn(t.Context(), r.options()), "no place to store logins")
}

func TestCallersOwnAuthorizationIsLeftAlone(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		req := newCall(t.Context(), "")
		req.Header.Set("Authorization", "Bearer mine")
		resp, err := r.transport().RoundTrip(req)
		require.NoError(t, err)
		assert.Equal(t, 401, resp.StatusCode)
		require.Len(t, r.Seen(mcptest.Any), 1)
		assert.Equal(t, "Bearer mine", r.Seen("tools/call")[0].Header.Get("Authorization"))
	})
}

func TestTokenGoesOnlyToItsServer(t *testing.T) {
	for _, test := range []struct {
		server, target string
		want           bool
	}{
		{"https://a.example/mcp", "https://A.example:443/v2/mcp", true},
		{"http://a.example/mcp", "https://a.example/mcp", true},
		{"https://a.example/mcp", "http://a.example/mcp", false},
		{"https://a.example/mcp", "http://a.example:443/mcp", false},
		{"https://a.example/mcp", "https://a.example:8443/mcp", false},
		{"https://a.example/mcp", "https://sub.a.example/mcp", false},
		{"http://a.example:8080/mcp", "https://a.example:8080/mcp", false},
	} {
		r := newRig(t)
		r.server = mustParse(t, test.server)
		r.seed()
		transport, err := NewTransport(roundTripperFunc(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		}), r.options())
		require.NoError(t, err)
		resp, err := transport.RoundTrip(newCall(t.Context(), test.target))
		require.NoError(t, err)
		assert.Equal(t, test.want, resp.Request != nil && resp.Request.Header.Get("Authorization") != "", "%+v", test)
	}
}

func TestResendAddsNoGetBodyAndLeavesTheRequestAlone(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.expire()
		transport := r.transport()
		base := transport.base
		transport.base = roundTripperFunc(func(req *http.Request) (*http.Response, error) {
			assert.Nil(t, req.GetBody)
			return base.RoundTrip(req)
		})
		req := newCall(t.Context(), "")
		resp, err := transport.RoundTrip(req)
		require.NoError(t, err)
		assert.Equal(t, "Bearer access-token-2", resp.Request.Header.Get("Authorization"))
		assert.Empty(t, req.Header.Get("Authorization"))
		assert.JSONEq(t, call, r.Seen("tools/call")[1].Body)
	})
}

func TestLibraryAboveRedactsTheToken(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", mcptest.RPCError(422, "$id", -32000, "access-token-1 may not do that"))
		resp, err := resilientmcp.NewClient(r.transport()).Do(newCall(t.Context(), ""))
		require.NoError(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Contains(t, string(body), "may not do that")
		assert.NotContains(t, string(body), "access-token-1")
	})
}

// The client sees one stream, and never learns that its token ended beneath it.
func TestHiddenReconnectUsesTheCurrentToken(t *testing.T) {
	for name, outage := range map[string]time.Duration{"at once": 0, "after an outage of the token endpoint": 20 * time.Second} {
		t.Run(name, func(t *testing.T) {
			withLogin(t, func(t *testing.T, r *rig) {
				client := resilientmcp.NewClient(r.transport())
				req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, strings.NewReader(initialize))
				require.NoError(t, err)
				req.Header.Set("Content-Type", mcptest.JSON)
				handshake, err := client.Do(req)
				require.NoError(t, err)
				handshake.Body.Close()

				r.Next("GET", mcptest.Stream(": open\n\n").Then(mcptest.After(time.Minute, mcptest.Drop)))
				req, err = http.NewRequestWithContext(t.Context(), http.MethodGet, endpoint, nil)
				require.NoError(t, err)
				req.Header.Set("Accept", mcptest.SSE)
				req.Header.Set("Mcp-Session-Id", handshake.Header.Get("Mcp-Session-Id"))
				stream, err := client.Do(req)
				require.NoError(t, err)
				defer stream.Body.Close()

				r.expire()
				r.Always("/token", mcptest.ErrorPage(503))
				time.AfterFunc(time.Minute+outage, r.Mend)
				r.mcp.Push(`data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}` + "\n\n")
				lines := bufio.NewScanner(stream.Body)
				for !strings.Contains(lines.Text(), "list_changed") {
					require.True(t, lines.Scan(), "the stream ended: %v", lines.Err())
				}
				assert.Equal(t, "refresh-token-2", r.stored().RefreshToken)
			})
		})
	}
}
