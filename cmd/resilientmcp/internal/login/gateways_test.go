package login

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const otherSite = "http://127.0.0.1:2"

func TestUsersHeadersGoOnOAuthRequestsToTheServersOrigin(t *testing.T) {
	r := newRig(t)
	r.metadata["registration_endpoint"], r.metadata["revocation_endpoint"] = otherSite+"/register", site+"/revoke"
	o := r.options()
	o.Header = http.Header{"Gate-Secret": {"s"}, "Content-Type": {"text/plain"}, "Authorization": {"Bearer given"}}
	require.NoError(t, LogIn(t.Context(), o))
	r.expire()
	require.Equal(t, 200, r.status(r.transportWith(o)))
	_, err := LogOut(t.Context(), o)
	require.NoError(t, err)

	require.Len(t, r.Seen("/token"), 2)
	assert.Equal(t, "application/x-www-form-urlencoded", r.Seen("/token")[1].Header.Get("Content-Type"))
	for _, path := range []string{"/metadata", issuerPath, "/register", "/token", "/revoke"} {
		require.NotEmpty(t, r.Seen(path))
		for _, req := range r.Seen(path) {
			assert.Equal(t, path != "/register", req.Header.Get("Gate-Secret") == "s", path)
			assert.Empty(t, req.Header.Get("Authorization"), path)
			assert.Equal(t, "resilientmcp", req.UserAgent(), path)
		}
	}
}

func TestUsersHeadersAreDecidedAtEachHop(t *testing.T) {
	r := newRig(t)
	r.Next("/metadata", mcptest.Respond(302, "", "").With("Location", otherSite+"/away"))
	r.Next("/away", mcptest.Respond(302, "", "").With("Location", site+"/metadata"))
	o := r.options()
	o.Header = http.Header{"Gate-Secret": {"s"}}
	o.OAuth.CheckRedirect = nil
	o.OAuth.Transport = r.network.Transport()
	require.NoError(t, LogIn(t.Context(), o))
	assert.Empty(t, r.Seen("/away")[0].Header.Get("Gate-Secret"))
	assert.Equal(t, "s", r.Seen("/metadata")[1].Header.Get("Gate-Secret"))
}

func TestHandshakesBare401HasALoginIfTheServerHasMetadata(t *testing.T) {
	document := mcptest.Respond(200, mcptest.JSON, `{"resource":"`+endpoint+`","authorization_servers":["`+site+`"]}`)
	for name, c := range map[string]struct {
		request, header string
		metadata        mcptest.Fault
		logsIn          bool
	}{
		"with metadata":       {initialize, "X-Tenant", document, true},
		"without metadata":    {initialize, "X-Tenant", mcptest.ErrorPage(404), false},
		"with a credential":   {initialize, "X-Api-Key", document, false},
		"for another request": {listTools, "X-Tenant", document, false},
	} {
		r := newRig(t)
		r.Always(resourcePath+"/mcp", c.metadata)
		r.Always("/mcp", mcptest.ErrorPage(401))
		o := r.options()
		o.Header = http.Header{c.header: {"v"}}
		transport := r.transportWith(o)
		ctx := transport.ForRequest(t.Context(), true)
		status := r.statusOf(transport, wire.WithBody(newCall(ctx, ""), []byte(c.request)))
		assert.Equal(t, c.logsIn, transport.LogInAfter(ctx, Answer{payload(c.request), status, true}), name)
		assert.Equal(t, c.logsIn, transport.HasLogin(), name)
	}
}
