package login

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func challenged(f mcptest.Fault) mcptest.Fault { return f.With("WWW-Authenticate", "Bearer") }

func TestAny401RenewsAndAWriteIsResentOnlyIfItCannotHaveRun(t *testing.T) {
	const ownError = `{"jsonrpc":"2.0","id":$id,"error":{"code":-32001,"message":"no"}}`
	for name, test := range map[string]struct {
		refusal mcptest.Fault
		resent  bool
	}{
		"a challenge":            {challenged(mcptest.ErrorPage(401)), true},
		"a renamed challenge":    {mcptest.ErrorPage(401).With("x-amzn-remapped-www-authenticate", "Bearer"), true},
		"an error under no id":   {challenged(mcptest.RPCError(401, "null", -32001, "no")), true},
		"no challenge":           {mcptest.ErrorPage(401), false},
		"an error under its id":  {challenged(mcptest.Respond(401, mcptest.JSON, ownError)), false},
		"the id as a string":     {challenged(mcptest.RPCError(401, `"1"`, -32001, "no")), false},
		"the error in an event":  {challenged(mcptest.Respond(401, mcptest.SSE, "data: "+ownError+"\r\n\r\n")), false},
		"a notification":         {challenged(mcptest.Respond(401, mcptest.SSE, `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{}}`)), false},
		"a body that is cut":     {challenged(mcptest.Respond(401, mcptest.JSON, `{"jsonrpc":"2.0",`)).Then(mcptest.Drop), false},
		"a body with no end":     {challenged(mcptest.Respond(401, mcptest.SSE, "")).Then(mcptest.Hang), false},
		"an id after much noise": {challenged(mcptest.Respond(401, mcptest.JSON, strings.Repeat(" ", wire.MaxRefusal)+ownError)), false},
	} {
		t.Run(name, func(t *testing.T) {
			withLogin(t, func(t *testing.T, r *rig) {
				r.Next("tools/call", test.refusal)
				assert.Equal(t, test.resent, r.status(r.transport()) == 200)
				assert.Equal(t, test.resent, len(r.Seen("tools/call")) == 2)
				assert.Len(t, r.Seen("/token"), 1)
			})
		})
	}
}

func TestRefusalThatIsNotResentKeepsItsBody(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.Next("tools/call", challenged(mcptest.RPCError(401, "$id", -32001, "step 2 failed")))
		r.Always("/token", mcptest.ErrorPage(503))
		resp, err := r.transport().RoundTrip(newCall(t.Context(), ""))
		require.NoError(t, err, "it must not pass for a call that did not run")
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Contains(t, string(body), "step 2 failed")
	})
}

func TestReadIsResentWithoutAChallenge(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.Next("initialize", mcptest.ErrorPage(401))
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, strings.NewReader(initialize))
		require.NoError(t, err)
		assert.Equal(t, 200, r.statusOf(r.transport(), req))
	})
}

// endsIn gives a stored token that long to live, and makes it due now.
func endsIn(d time.Duration) func(*record) {
	return func(login *record) { login.RenewAt, login.ExpiresAt = time.Now().Add(-time.Hour), time.Now().Add(d) }
}

func TestFailingRenewalBacksOff(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.seed(endsIn(30 * time.Second))
		r.Always("/token", mcptest.ErrorPage(503))
		transport := r.transport()
		for range 290 {
			require.Equal(t, 200, r.status(transport))
			time.Sleep(100 * time.Millisecond)
		}
		assert.Len(t, r.Seen("/token"), 4)

		time.Sleep(2 * time.Second)
		start := time.Now()
		for range 5 {
			_, err := transport.RoundTrip(newCall(t.Context(), ""))
			require.ErrorAs(t, err, new(*fault.NotSentError))
		}
		assert.Equal(t, 4*failurePause, time.Since(start))
		assert.Len(t, r.Seen("tools/call"), 290, "a token past its end was sent")
	})
}

func TestEndedTokenIsRenewedBeforeTheRequest(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.seed(endsIn(-time.Second))
		r.expire()
		assert.Equal(t, 200, r.status(r.transport()))
		assert.Len(t, r.Seen("tools/call"), 1)
	})
}

func TestVerdictsThatEndALogin(t *testing.T) {
	for name, verdict := range map[string]mcptest.Fault{
		"422":           mcptest.ErrorPage(422),
		"404 with JSON": mcptest.Respond(404, mcptest.JSON, `{"detail":"no such client"}`),
		"403 with JSON": mcptest.Respond(403, mcptest.JSON, `{"error":"unauthorized_client"}`),
	} {
		t.Run(name, func(t *testing.T) {
			withLogin(t, func(t *testing.T, r *rig) {
				r.expire()
				r.Always("/token", verdict)
				assert.Equal(t, 401, r.status(r.transport()))
			})
		})
	}
}

func TestReplacedProviderEndsALogin(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.Always("/token", mcptest.Drop)
		r.seed(endsIn(-time.Second), func(login *record) { login.ResourceMetadata = site + "/metadata" })
		_, err := r.transport().RoundTrip(newCall(t.Context(), ""))
		require.ErrorIs(t, err, ErrNotRenewed)

		r.seed(func(login *record) { login.ResourceMetadata, login.Issuer = site+"/metadata", site+"/former" })
		r.expire()
		assert.Equal(t, 401, r.status(r.transport()))
	})
}

func TestRefreshIsTriedOnceMoreWithItsScopes(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.seed(func(login *record) { login.Scopes = []string{"api://app/tools", offlineScope} })
		r.Next("/token", mcptest.Respond(400, mcptest.JSON, `{"error":"invalid_request"}`))
		for _, want := range []int{2, 3} {
			r.expire()
			assert.Equal(t, 200, r.status(r.transport()))
			assert.Equal(t, "api://app/tools offline_access", r.form().Get("scope"))
			assert.Len(t, r.Seen("/token"), want)
		}
	})
}

// blockSaves puts a directory in the place of the stored login, since permissions do not stop root.
func (r *rig) blockSaves(path string) {
	assert.NoError(r.t, os.Remove(path))
	assert.NoError(r.t, os.Mkdir(path, 0o700))
}

func TestTokenThatCannotBeSavedIsKeptUnderTheLock(t *testing.T) {
	for name, wait := range map[string]func(*Transport){
		"until it can be":        func(*Transport) { time.Sleep(time.Second) },
		"until the process ends": (*Transport).Close,
	} {
		t.Run(name, func(t *testing.T) {
			withLogin(t, func(t *testing.T, r *rig) {
				path, transport := r.path(), r.transport()
				r.Next("/token", func(w http.ResponseWriter, req *mcptest.Request) {
					r.blockSaves(path)
					req.Forward(w)
				})
				for range 2 {
					r.expire()
					assert.Equal(t, 200, r.status(transport))
				}
				assert.Contains(t, r.log.String(), "kept in memory")
				lock := flock.New(file(path).sibling(".lock"))
				defer lock.Close()
				free, err := lock.TryLock()
				require.NoError(t, err)
				assert.False(t, free)

				require.NoError(t, os.Remove(path))
				wait(transport)
				assert.Equal(t, "refresh-token-3", r.stored().RefreshToken)
				free, err = lock.TryLock()
				require.NoError(t, err)
				assert.True(t, free)
			})
		})
	}
}
