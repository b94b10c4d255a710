package interop

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"

	"github.com/resilientmcp/resilientmcp"
)

// patience turns a hang into a failure. No passing test comes near it.
const patience = time.Minute

// A user is a program with one session, as the cases see it whatever the SDK, the
// path and the server.
type user struct {
	session // set by connect

	t       *testing.T
	ctx     context.Context
	sdk     sdk
	url     string
	expects protocol
	base    *http.Transport
	layer   layer                // between the library and base
	ran     func(key string) int // the server's count of a call's runs
	heard   inbox

	mu     sync.Mutex
	events []resilientmcp.Event
}

func newUser(t *testing.T, sdk sdk, url string, p protocol, base *http.Transport, ran func(string) int) *user {
	// Not t.Context, which ends before the session is closed.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	t.Cleanup(base.CloseIdleConnections)
	return &user{t: t, ctx: ctx, sdk: sdk, url: url, expects: p, base: base, layer: layers[0], ran: ran, heard: newInbox()}
}

// A layer is what a user puts beneath the library. One that wraps the *http.Transport,
// as authentication and tracing do, hides it from the library.
type layer struct {
	name string
	wrap func(*http.Transport) http.RoundTripper
}

var layers = []layer{
	{"plain base", func(base *http.Transport) http.RoundTripper { return base }},
	{"wrapping base", func(base *http.Transport) http.RoundTripper {
		return &oauth2.Transport{Base: base, Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "token"})}
	}},
}

// connect opens the session through the library.
func (u *user) connect(opts ...resilientmcp.Option) {
	u.t.Helper()
	u.connectWith(u.wrapped(opts...))
}

func (u *user) connectWith(c *http.Client) {
	u.t.Helper()
	s, err := u.sdk.connect(u.ctx, u.url, u.expects, c, u.heard)
	require.NoError(u.t, err)
	u.t.Cleanup(func() { _ = s.Close() })
	u.session = s
}

// failToConnect returns the error in which a caller would look for the cause: the
// SDK's, or TrackOutcome's where the SDK has flattened that.
func (u *user) failToConnect(c *http.Client) error {
	u.t.Helper()
	ctx, outcome := resilientmcp.TrackOutcome(u.ctx)
	_, err := u.sdk.connect(ctx, u.url, u.expects, c, u.heard)
	cause := outcome().Err
	require.Error(u.t, cause)
	require.ErrorContains(u.t, err, cause.Error())
	if u.sdk.flattens {
		return cause
	}
	return err
}

func (u *user) bare() *http.Client { return &http.Client{Transport: u.base} }

func (u *user) wrapped(opts ...resilientmcp.Option) *http.Client {
	return resilientmcp.NewClient(u.layer.wrap(u.base), append(opts, resilientmcp.WithObserver(u.observe))...)
}

func (u *user) observe(_ context.Context, e resilientmcp.Event) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.events = append(u.events, e)
}

// observed returns the library's events of that kind so far.
func (u *user) observed(kind resilientmcp.EventKind) []resilientmcp.Event {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(u.events), func(e resilientmcp.Event) bool { return e.Kind != kind })
}

// A result is what became of one call of the tool "work".
type result struct {
	key, text string
	err       error
	outcome   resilientmcp.Outcome
}

// work calls the tool under a new key.
func (u *user) work() result { return u.workWith(arguments{Key: rand.Text()}) }

func (u *user) workWith(args arguments) result { return callWork(u.ctx, u.session, args) }

func callWork(ctx context.Context, s session, args arguments) result {
	ctx, outcome := resilientmcp.TrackOutcome(ctx)
	text, err := s.call(ctx, "work", args)
	return result{args.Key, text, err, outcome()}
}

// workAtOnce has each of the workers make that many calls, and returns all results.
func (u *user) workAtOnce(workers, calls int) []result {
	results := make([]result, workers*calls)
	var done sync.WaitGroup
	for share := range slices.Chunk(results, calls) {
		done.Go(func() {
			for i := range share {
				share[i] = u.work()
			}
		})
	}
	done.Wait()
	return results
}

// hold starts a call that lasts until the server is told to release it, and
// returns once the tool runs. The function waits for the call's end.
func (u *user) hold() func() result {
	u.t.Helper()
	args, done := arguments{Key: rand.Text(), Hold: true}, make(chan result, 1)
	go func() { done <- u.workWith(args) }()
	u.until("the held tool runs", func() bool { return u.ran(args.Key) > 0 })
	return func() result { return <-done }
}

func (u *user) until(what string, condition func() bool) {
	u.t.Helper()
	for !condition() {
		require.NoError(u.t, u.ctx.Err(), "waiting until %s", what)
		time.Sleep(10 * time.Millisecond)
	}
}

func (u *user) requireHeard(what string) {
	u.t.Helper()
	require.True(u.t, u.heard.await(u.ctx, what), "never heard %q", what)
}

// requireSuccess checks that the call got its own result, from that many runs.
func (u *user) requireSuccess(r result, runs int) {
	u.t.Helper()
	require.NoError(u.t, r.err)
	require.Equal(u.t, r.key, r.text)
	require.Equal(u.t, runs, u.ran(r.key), "runs")
}

// requireFailure checks that the call failed after that many runs, and that its
// caller is warned off repeating it.
func (u *user) requireFailure(r result, runs int) {
	u.t.Helper()
	require.ErrorContains(u.t, r.err, "it may have run")
	require.True(u.t, r.outcome.MayHaveRun)
	require.Equal(u.t, runs, u.ran(r.key), "runs")
}

// requireStateLost checks that the call did not run, and that its caller is told why.
func (u *user) requireStateLost(r result) {
	u.t.Helper()
	require.ErrorContains(u.t, r.err, "the server has lost the session")
	require.ErrorIs(u.t, r.outcome.Err, resilientmcp.ErrStateLost)
	require.False(u.t, r.outcome.SafeToRetry())
	require.Zero(u.t, u.ran(r.key), "runs")
}

// requireAlive checks that the session can still list and call tools.
func (u *user) requireAlive() {
	u.t.Helper()
	tools, err := u.list(u.ctx)
	require.NoError(u.t, err)
	require.Contains(u.t, tools, "work")
	u.requireSuccess(u.work(), 1)
}
