package login

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withParams(params ...string) func(*Options) {
	return func(o *Options) { o.AuthorizeParams = params }
}

func TestOnlyALoginWithTheSameParametersServes(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.logIn(withParams("login_hint=ann", "audience=a")))
	assert.True(t, r.finds(withParams("audience=a", "login_hint=ann")))
	assert.True(t, r.finds(noFlags), "an entry with none uses whichever is stored")

	for _, other := range [][]string{{"login_hint=bob", "audience=a"}, {"audience=a"}, {"login_hint=ann", "audience=a", "login_hint=bob"}} {
		o := r.options()
		o.AuthorizeParams = other
		_, err := NewTransport(nil, o)
		require.ErrorContains(t, err, "--account")
		removed, err := LogOut(t.Context(), o)
		require.NoError(t, err)
		assert.False(t, removed)
	}
}

func TestLoginReplacesAnotherUsersAndARunningCopyDoesNotFollow(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.logIn(func(o *Options) { o.AuthorizeParams, o.AssumePKCE = []string{"login_hint=ann"}, true }))
	o := r.options()
	o.AuthorizeParams = []string{"login_hint=ann"}
	anns := r.transportWith(o)
	assert.Equal(t, 200, r.status(anns))

	require.NoError(t, r.logIn(withParams("login_hint=bob")))
	assert.Equal(t, Settings{AuthorizeParams: []string{"login_hint=bob"}, AssumePKCE: true}, r.stored().Settings)
	_, err := anns.RoundTrip(newCall(t.Context(), ""))
	require.ErrorContains(t, err, "--account")
	assert.Len(t, r.Seen("tools/call"), 1)
}

func TestTwoUsersThatStartTogetherDoNotShareTheFirstLogin(t *testing.T) {
	r := newRig(t)
	o, pages := r.slowUser()
	o.AuthorizeParams = []string{"login_hint=ann"}
	anns := r.transportWith(o)
	o.AuthorizeParams = []string{"login_hint=bob"}
	bobs := r.transportWith(o)

	var calls sync.WaitGroup
	calls.Go(func() { r.requireCall(anns, 200, "") })
	page := <-pages
	calls.Go(func() { r.requireCall(bobs, 401, "--account") })
	awaitUser(t, bobs)
	require.NoError(t, r.browser("code=c")(page))
	calls.Wait()
	assert.Empty(t, pages)
	assert.Equal(t, 1, r.mcp.TakeRuns("k"))
}
