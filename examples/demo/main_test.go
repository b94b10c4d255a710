package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestComparison(t *testing.T) {
	t.Parallel()
	const bare, retrying, wrapped = 0, 1, 2
	results, err := measure(t.Context())
	require.NoError(t, err)
	mixed, cut, restart, redeploy, stateless := results[0], results[1], results[2], results[3], results[4]

	for i, sc := range scenarios {
		r := results[i][wrapped]
		assert.Equal(t, sc.reads, r.reads, sc.name)
		if sc.toolCalls != overloadCalls || !sc.stateless { // How many get through a limit depends on the machine's speed.
			assert.GreaterOrEqual(t, r.toolCalls, results[i][bare].toolCalls, sc.name)
		}
		assert.Zero(t, r.ranTwice, sc.name)
		assert.Zero(t, r.sessionsLost, sc.name)
		assert.Zero(t, results[i][bare].ranTwice, sc.name)
	}
	assert.Positive(t, mixed[retrying].ranTwice)
	assert.Greater(t, mixed[retrying].toolCalls, mixed[wrapped].toolCalls, "the price of never running a tool twice")
	for _, peer := range []int{bare, retrying} {
		assert.Positive(t, mixed[peer].sessionsLost)
		assert.Greater(t, mixed[peer].reads, mixed[wrapped].reads*3/4, "a dead session is replaced")
		assert.Equal(t, cut[wrapped].reads-1, cut[peer].reads)
		assert.Equal(t, 1, restart[peer].sessionsLost)
		assert.Equal(t, 1, redeploy[peer].sessionsLost)
	}
	assert.Positive(t, results[5][wrapped].toolCalls)
	assert.Equal(t, 1, stateless[retrying].ranTwice)
	for _, r := range [][]result{redeploy, stateless} {
		// On a busy machine, a few more calls are sent before the first has failed.
		assert.Greater(t, r[wrapped].toolCalls, r[bare].toolCalls)
		assert.Less(t, r[wrapped].toolCalls, redeployCalls, "the call that was running fails")
	}

	var table strings.Builder
	require.NoError(t, printTable(&table, results))
	assert.Regexp(t, `a cut stream +reads ok +9/10 +9/10 +10/10\n`, table.String())
	assert.Regexp(t, `session +died +died +lived\n`, table.String())
	for line := range strings.Lines(table.String()) {
		assert.Less(t, len(line), 90, line)
	}
}

func runDemo(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, errOut strings.Builder
	status = run(t.Context(), args, &out, &errOut)
	return status, out.String(), errOut.String()
}

func TestListsToolsThroughAFault(t *testing.T) {
	t.Parallel()
	s := startServer(nil)
	defer s.Close()
	s.gateway.Next("tools/list", mcptest.ErrorPage(http.StatusServiceUnavailable))

	status, stdout, stderr := runDemo(t, s.URL)
	assert.Zero(t, status)
	assert.Regexp(t, `charge +Charges for an order`, stdout)
	assert.Regexp(t, `503.*resending`, stderr)
}

func TestErrorsLeaveOutTheURL(t *testing.T) {
	t.Parallel()
	const secret = mcptest.Secret
	for name, tt := range map[string]struct {
		method string
		fault  mcptest.Fault
		want   string
	}{
		"outage":       {mcptest.Any, mcptest.ErrorPage(http.StatusServiceUnavailable).With("Retry-After", "60"), "503"},
		"login":        {mcptest.Any, mcptest.ErrorPage(http.StatusUnauthorized), "401"},
		"wrong path":   {mcptest.Any, mcptest.ErrorPage(http.StatusNotFound), "404"},
		"redirect":     {mcptest.Any, mcptest.ErrorPage(http.StatusFound).With("Location", "/login?key="+secret), "redirect"},
		"bad redirect": {mcptest.Any, mcptest.ErrorPage(http.StatusTemporaryRedirect).With("Location", "/%zz?key="+secret), "Location"},
		"no list":      {"tools/list", mcptest.ErrorPage(http.StatusForbidden), "listing tools"},
	} {
		t.Run(name, func(t *testing.T) {
			s := startServer(nil)
			defer s.Close()
			s.gateway.Always(tt.method, tt.fault)

			status, stdout, stderr := runDemo(t, "http://"+secret+":"+secret+"@"+s.Listener.Addr().String()+"?key="+secret)
			assert.Equal(t, 1, status)
			assert.Contains(t, stderr, tt.want)
			assert.NotContains(t, stdout+stderr, secret)
		})
	}
}

func TestArguments(t *testing.T) {
	t.Parallel()
	status, stdout, _ := runDemo(t, "-h")
	assert.Zero(t, status)
	assert.Equal(t, usage, stdout)

	for args, want := range map[string]int{
		"-key=secret":      2,
		"secret secret":    2,
		"localhost?secret": 1,
		"ftp://secret":     1,
		"http://[secret":   1,
	} {
		status, stdout, stderr := runDemo(t, strings.Fields(args)...)
		assert.Equal(t, want, status, args)
		assert.Empty(t, stdout, args)
		assert.Contains(t, stderr, "URL", args)
		assert.NotContains(t, stderr, "secret", args)
	}
}
