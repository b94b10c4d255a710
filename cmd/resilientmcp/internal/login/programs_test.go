//go:build unix

package login

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func TestHeaderCommandRunsOnceAndAgainAfterA401(t *testing.T) {
	r := newRig(t)
	t.Chdir(t.TempDir())
	o := r.options()
	o.HeaderCommand = "echo >>runs; cat headers -"
	transport := r.transportWith(o)
	writeFile(t, "headers", "\ufeff"+`{"authorization": "Bearer access-token-0", "X-Tenant": "t"}`+"\r\n")
	for range 2 {
		assert.Equal(t, 200, r.status(transport))
	}
	assert.Equal(t, "\n", readFile(t, "runs"))
	assert.Equal(t, "t", r.Seen("tools/call")[0].Header.Get("X-Tenant"))
	assert.False(t, transport.CanAskUser())

	r.seed()
	r.requireCall(transport, 401, "refused the Authorization header")
	writeFile(t, "headers", `{"Authorization": "Bearer access-token-1"}`)
	assert.Equal(t, 200, r.status(transport))
	assert.Equal(t, "\n\n\n", readFile(t, "runs"))

	writeFile(t, "headers", `{"Authorization": "Bearer access-token-2"}`)
	r.Next("tools/call", challenged(mcptest.RPCError(401, "$id", -32001, "no")).Late())
	r.mcp.TakeRuns("k")
	assert.Equal(t, 401, r.status(transport))
	assert.Equal(t, 1, r.mcp.TakeRuns("k"))
}

func TestHeaderCommandServesAGatewayBesideALogin(t *testing.T) {
	r := newRig(t)
	o := r.options()
	o.HeaderCommand = `echo '{"X-Gateway-Key": "gateway-key"}'`
	require.NoError(t, LogIn(t.Context(), o))
	assert.Equal(t, 200, r.status(r.transportWith(o)))
	for _, req := range r.Seen(mcptest.Any) {
		assert.Equal(t, req.URL.Path == "/mcp", req.Header.Get("X-Gateway-Key") != "")
	}
	assert.NotContains(t, readFile(t, r.path()), "gateway-key")

	fromProxyClient := newCall(t.Context(), "")
	fromProxyClient.Header.Set("Authorization", "Bearer theirs")
	r.statusOf(r.transportWith(o), fromProxyClient)
	assert.Empty(t, r.Seen("tools/call")[1].Header.Get("X-Gateway-Key"))
}

func TestFailedHeaderCommandSendsNothingAndQuotesNothing(t *testing.T) {
	for line, want := range map[string]string{ //nolint:gosec // They are examples.
		"echo hunter2; echo hunter2 >&2; exit 7":   "exit status 7",
		"echo hunter2":                             "JSON object of strings",
		"true":                                     "JSON object of strings",
		"echo Bearer hunter2: a":                   "no header can have",
		"echo null":                                "JSON object of strings",
		`echo '{"A": ["hunter2"]}'`:                "JSON object of strings",
		`echo '{"Bearer hunter2": "a"}'`:           "no header can have",
		`printf %s '{"A": "hunter2\r\nB: c"}'`:     "line break",
		`printf %s '{"A": "Bearer\u00a0hunter2"}'`: "no-break space",
		"yes hunter2 | head -c 100000":             "more than 64 KiB",
	} {
		r := newRig(t)
		o := r.options()
		o.HeaderCommand = line
		_, err := r.transportWith(o).RoundTrip(newCall(t.Context(), ""))
		require.ErrorAs(t, err, new(*fault.NotSentError))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Empty(t, r.Seen(mcptest.Any))
	}
}

func TestHeaderCommandMayPrintLines(t *testing.T) {
	header, err := parseHeaders([]byte("\ufeff# from the vault\r\nauthorization:Bearer a:b \r\n\r\nX-Tenant : ${T}\n"))
	require.NoError(t, err)
	assert.Equal(t, http.Header{"Authorization": {"Bearer a:b"}, "X-Tenant": {"${T}"}}, header)
}

func TestHeaderCommandHasATimeLimit(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := runHeaderCommand(ctx, "sleep 60; :")
	require.ErrorContains(t, err, "did not end")
}

func TestBrowserGetsThePageAsOneArgument(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("PATH", dir)
	t.Setenv(SecretVariable, "hunter2")
	t.Setenv("BROWSER", "")
	for _, name := range []string{"my browser", "opener"} {
		writeFile(t, name, "#!/bin/sh\nprintf '[%s]' \"$@\" $"+SecretVariable+" >arguments\n")
		require.NoError(t, os.Chmod(name, 0o700)) //nolint:gosec // It is a program.
	}
	const page = "https://login.test/?a=$(b)&c;d"
	for browser, want := range map[string]string{filepath.Join(dir, "my browser"): "", "opener --new-tab %s": "[--new-tab]"} {
		t.Setenv("BROWSER", browser)
		require.NoError(t, FindBrowser().Open(Page{URL: page}))
		assert.Equal(t, want+"["+page+"]", readFile(t, "arguments"))
	}
	t.Setenv("BROWSER", "missing")
	assert.Nil(t, FindBrowser())
}
