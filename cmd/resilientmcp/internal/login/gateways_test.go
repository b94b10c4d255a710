package login

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
