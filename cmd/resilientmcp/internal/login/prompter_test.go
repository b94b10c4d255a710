package login

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const discoverRequest = `{"jsonrpc":"2.0","id":1,"method":"server/discover"}`

func payload(body string) wire.Payload { return wire.ParsePayload([]byte(body)) }

// hostCall sends a tool call as stdio does, and returns its last status and the advice for that.
func (r *rig) hostCall(transport *Transport) (status int, advice string) {
	request := transport.ForRequest(r.t.Context(), true)
	for resend := true; resend; {
		ctx, outcome := resilientmcp.TrackOutcome(request)
		status = r.statusOf(resilientmcp.NewTransport(transport), newCall(ctx, ""))
		resend = transport.LogInAfter(request, Answer{payload(call), status, outcome().MayHaveRun})
	}
	return status, AdviceAfter(request, status)
}

func (r *rig) requireCall(transport *Transport, wantStatus int, wantAdvice string) {
	r.t.Helper()
	status, advice := r.hostCall(transport)
	require.Equal(r.t, wantStatus, status, advice)
	require.Contains(r.t, advice, wantAdvice)
}

// slowUser returns options whose pages go to the channel, and are not answered.
func (r *rig) slowUser() (Options, chan Page) {
	pages := make(chan Page, 8)
	o := r.options()
	o.ShowPage = func(page Page) error { pages <- page; return nil }
	return o, pages
}

func awaitUser(t *testing.T, transports ...*Transport) {
	for _, transport := range transports {
		require.Eventually(t, transport.AwaitsUser, time.Minute, time.Millisecond)
	}
}

func TestCallLogsInAtFirstAndWhenTheLoginIsDead(t *testing.T) {
	r := newRig(t)
	transport := r.transport()
	assert.True(t, transport.CanAskUser())
	r.requireCall(transport, 200, "")
	r.revoke()
	r.requireCall(transport, 200, "")
	assert.Len(t, r.Seen("/register"), 2)
	assert.Equal(t, 2, r.mcp.TakeRuns("k"))
}

func TestReadIsResentAfterALoginWhateverItsRefusalHeld(t *testing.T) {
	underItsID := challenged(mcptest.RPCError(401, "$id", -32001, "Unauthorized"))
	for name, test := range map[string]struct {
		prepare func(*rig)
		refusal mcptest.Fault
	}{
		"no login":                      {func(*rig) {}, underItsID},
		"a login that renews in vain":   {func(r *rig) { r.seed() }, underItsID},
		"a dead login and no challenge": {func(r *rig) { r.seed(); r.revoke() }, mcptest.ErrorPage(401)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			test.prepare(r)
			r.Always("tools/list", test.refusal)
			transport := r.transport()
			request := transport.ForRequest(t.Context(), true)
			ctx, outcome := resilientmcp.TrackOutcome(request)
			list := newCall(ctx, "")
			list.Body = io.NopCloser(strings.NewReader(listTools))
			status := r.statusOf(resilientmcp.NewTransport(transport), list)
			assert.True(t, transport.LogInAfter(request, Answer{payload(listTools), status, outcome().MayHaveRun}))
			assert.Len(t, r.pages(), 1)
		})
	}
}

func TestCallAsksForMoreScopesAndTheOldOnes(t *testing.T) {
	r := newRig(t)
	r.seed(func(login *record) { login.Scopes = []string{"read"} })
	forbidden := mcptest.ErrorPage(403).With("WWW-Authenticate", `Bearer error="insufficient_scope", scope="write", resource_metadata="`+site+`/metadata"`)
	r.Next("tools/call", forbidden, forbidden)
	o := r.options()
	o.ShowPage = nil
	r.requireCall(r.transportWith(o), 403, "--scope read --scope write`")

	r.requireCall(r.transport(), 200, "")
	assert.Equal(t, "read write", r.pages()[0].Get("scope"))
}

func TestMoreScopesAfterVersion1KeepTheServers(t *testing.T) {
	r := newRig(t)
	r.seed(asVersion1)
	r.Next("tools/call", mcptest.ErrorPage(403).With("WWW-Authenticate", `Bearer error="insufficient_scope", scope="write", resource_metadata="`+site+`/metadata"`))
	r.requireCall(r.transport(), 200, "")
	assert.Equal(t, "tools write", r.pages()[0].Get("scope"))
}

func TestCallDoesNotWaitOutTheRoundForConsent(t *testing.T) {
	r := newRig(t)
	r.metadata["scopes_supported"], r.offline = []string{"openid"}, func(url.Values) bool { return false }
	o := r.options()
	o.ShowPage = func(page Page) error {
		asked := mustParse(t, page.URL).Query()
		r.mu.Lock()
		r.approved = asked
		r.mu.Unlock()
		browse(asked.Get("redirect_uri") + "?code=c&state=" + asked.Get("state"))
		return nil
	}
	r.requireCall(r.transportWith(o), 200, "")
}

func TestCopiesOpenOnePageAndOneTakesOver(t *testing.T) {
	r := newRig(t)
	o, pages := r.slowUser()
	owner := r.transportWith(o)
	var calls sync.WaitGroup
	calls.Go(func() {
		status, _ := r.hostCall(owner)
		assert.Equal(t, 401, status)
	})
	<-pages
	others := []*Transport{r.transportWith(o), r.transportWith(o)}
	for _, other := range append(others, others...) {
		calls.Go(func() {
			status, advice := r.hostCall(other)
			assert.Equal(t, 200, status, advice)
		})
	}
	awaitUser(t, others...)
	assert.Empty(t, pages)

	owner.Close()
	require.NoError(t, r.browser("code=c")(<-pages))
	calls.Wait()
	assert.Empty(t, pages)
	assert.Equal(t, 4, r.mcp.TakeRuns("k"))
}

func TestLoginFromATerminalEndsTheWait(t *testing.T) {
	r := newRig(t)
	o, pages := r.slowUser()
	go func() {
		<-pages
		assert.NoError(t, LogIn(t.Context(), r.options()))
	}()
	r.requireCall(r.transportWith(o), 200, "")
}

func TestCallWaitsAMinuteForTheUser(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		r.revoke()
		otherCopy := newTurn(r.store(), r.options())
		require.True(t, otherCopy.tryTake())
		transport, start := r.transport(), time.Now()
		r.requireCall(transport, 401, "waiting in the browser")
		assert.Equal(t, userWait, time.Since(start))
		assert.True(t, transport.AwaitsUser())

		r.seed()
		otherCopy.release()
		time.Sleep(time.Second)
		assert.False(t, transport.AwaitsUser())
		r.requireCall(transport, 200, "")
	})
}

func TestDeniedLoginIsNotOfferedByAnyCopy(t *testing.T) {
	r := newRig(t)
	o := r.options()
	o.ShowPage = r.browser("error=access_denied")
	for range 3 {
		r.requireCall(r.transportWith(o), 401, "access_denied")
	}
	assert.Len(t, r.pages(), 1)

	o = r.options()
	o.AssumePKCE = true
	r.requireCall(r.transportWith(o), 200, "")
}

func TestIgnoredLoginIsOfferedAgainAfterTenMinutes(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		_, err := new(callback).wait(t.Context())
		turn := newTurn(r.store(), r.options())
		turn.conclude(err)
		time.Sleep(quietTime - time.Second)
		require.ErrorContains(t, turn.declined(), "did not come back")
		time.Sleep(time.Second)
		require.NoError(t, turn.declined())
	})
}

func TestServerThatNoLoginSatisfiesGetsOnePage(t *testing.T) {
	r := newRig(t)
	r.Always("tools/call", mcptest.ErrorPage(401).With("WWW-Authenticate", `Bearer resource_metadata="`+site+`/metadata"`))
	transport := r.transport()
	for range 3 {
		r.requireCall(transport, 401, "resilientmcp login")
	}
	assert.Len(t, r.pages(), 1)
}

func TestBrowserThatFailsIsTriedOnce(t *testing.T) {
	r := newRig(t)
	o := r.options()
	o.ShowPage = func(Page) error { return errors.New("exit status 3") }
	transport := r.transportWith(o)
	for range 2 {
		r.requireCall(transport, 401, "no browser could be opened: exit status 3. Run `resilientmcp login")
	}
	assert.Len(t, r.Seen("/register"), 1)
}

func TestRefusalsThatCauseNoLogin(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*rig)
		advice  string
	}{
		"no challenge":   {func(r *rig) { r.Always("tools/call", mcptest.ErrorPage(401)) }, "resilientmcp login"},
		"another scheme": {func(r *rig) { r.Always("tools/call", mcptest.ErrorPage(401).With("WWW-Authenticate", "Basic")) }, "resilientmcp login"},
		"a handler's 401": {func(r *rig) {
			r.seed()
			r.Always("tools/call", challenged(mcptest.RPCError(401, "$id", -32001, "no")))
		}, "There is a new token"},
		"a machine's dead login": {func(r *rig) {
			r.seed(func(login *record) { login.Grant, login.ClientID = grantClientCredentials, "job" })
			r.revoke()
		}, "--client-id job --client-credentials`"},
		"a device's dead login": {func(r *rig) {
			r.seed(func(login *record) { login.Settings.Device = true })
			r.revoke()
		}, "--device`"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			test.arrange(r)
			r.requireCall(r.transport(), 401, test.advice)
			assert.Empty(t, r.Seen("/metadata"))
		})
	}
}

func TestOnlyAHostsRequestWithoutAuthorizationCausesALogin(t *testing.T) {
	r := newRig(t)
	transport := r.transport()
	send := func(ctx context.Context, header string) {
		req := newCall(ctx, "")
		req.Header.Set("Authorization", header)
		assert.False(t, transport.LogInAfter(ctx, Answer{Request: payload(call), Status: r.statusOf(transport, req)}))
	}
	send(transport.ForRequest(t.Context(), false), "")
	ctx := transport.ForRequest(t.Context(), true)
	send(ctx, "Bearer mine")
	assert.Regexp(t, "refused the Authorization header.*`resilientmcp login", AdviceAfter(ctx, http.StatusUnauthorized))
	assert.Empty(t, r.Seen("/metadata"))
}

func TestDeadLoginIsReplacedWithoutAChallengeButTheWriteIsNotResent(t *testing.T) {
	r := newRig(t)
	r.seed()
	r.revoke()
	r.Next("tools/call", mcptest.ErrorPage(401))
	transport := r.transport()
	r.requireCall(transport, 401, "There is a new token")
	assert.Len(t, r.Seen("tools/call"), 1)
	r.requireCall(transport, 200, "")
}

func TestFallbackFromARefusedProbeCausesItsLogin(t *testing.T) {
	r := newRig(t)
	transport := r.transport()
	probe := transport.ForRequest(t.Context(), false)
	assert.False(t, transport.LogInAfter(probe, Answer{Request: payload(discoverRequest), Status: r.statusOf(transport, newCall(probe, ""))}))
	assert.False(t, transport.HasLogin())

	transport.LogInAfter(transport.ForRequest(t.Context(), true), Answer{Request: payload(initialize), Status: http.StatusBadRequest})
	assert.True(t, transport.HasLogin())
}

func TestMachineLogsInWhenAsked(t *testing.T) {
	r := newRig(t)
	r.authMethod = authBasic
	o := r.options()
	o.ClientID, o.ClientSecret, o.ClientCredentials, o.ShowPage = "job", clientSecret, true, nil
	r.requireCall(r.transportWith(o), 200, "")
}
