package test

import (
	"strconv"
	"testing"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhichOAuthRequestsAreResent(t *testing.T) {
	form := func(body string) func(*rig) reply { return func(r *rig) reply { return r.form(body) } }
	get := func(path string) func(*rig) reply { return func(r *rig) reply { return r.metadata(path) } }
	for name, tc := range map[string]struct {
		send func(*rig) reply
		safe bool
	}{
		"resource metadata":  {get("/.well-known/oauth-protected-resource/mcp"), true},
		"server metadata":    {get("/.well-known/oauth-authorization-server"), true},
		"OpenID metadata":    {get("/tenant/.well-known/openid-configuration"), true},
		"client credentials": {form("grant_type=client_credentials"), true},
		"refresh":            {form("refresh_token=r&grant_type=refresh_token"), true},
		"code exchange":      {form("grant_type=authorization_code&code=c"), false},
		"device":             {form("client_id=c&scope=s"), false},
		"revocation":         {form("token=t&token_type_hint=access_token"), false},
		"registration":       {(*rig).register, false},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			const answer = `{"access_token": "t"}`
			r.Next(mcptest.Any, page(429), asJSON(answer), page(503))
			r.Always(mcptest.Any, asJSON(answer))
			assert.Equal(t, answer, tc.send(r).body) //nolint:testifylint // Byte for byte.
			if got := tc.send(r); tc.safe {
				assert.Equal(t, 200, got.status)
			} else {
				assert.Equal(t, 503, got.httpError().StatusCode)
			}
		})
	}
}

func TestOAuthErrorsKeepOnlyTheirStandardFields(t *testing.T) {
	for name, tc := range map[string]struct {
		fault  mcptest.Fault
		status int
		body   string
	}{
		"JSON": {respond(400, mcptest.JSON, `{"trace":"`+mcptest.Secret+`","error":"invalid_grant","error_description":"a \"b\""}`), 400, `{"error":"invalid_grant","error_description":"a \"b\""}`},
		"form": {respond(400, typeForm, "trace="+mcptest.Secret+"&error=slow_down"), 400, "error=slow_down"},
		"page": {page(404), 404, ""},
		"401":  {page(401), 401, ""},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always(mcptest.Any, tc.fault)
			got := r.form("grant_type=refresh_token")
			assert.Equal(t, tc.status, got.status)
			assert.Equal(t, tc.body, got.body)
			assert.Equal(t, 1, r.count(mcptest.Any))
		})
	}
}

func TestACutTokenIsNeverDelivered(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		cut := asJSON(`{"access_token":"half`).Then(drop)
		r.Next(mcptest.Any, cut, asJSON("{}"), cut)
		assert.Equal(t, "{}", r.form("grant_type=client_credentials").body)
		assert.Empty(t, r.form("grant_type=authorization_code").httpError().BodyPrefix())
	})
}

func TestAnOAuthURLWithAQueryFailsAsAResponse(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always(mcptest.Any, page(500))
		got := r.oauth("/token?key=1", typeForm).post("grant_type=authorization_code")
		assert.Equal(t, 500, got.status)
		assert.Contains(t, got.body, "temporarily_unavailable")
		assert.NotContains(t, got.body, mcptest.Secret)
	})
}

func TestAnOAuthErrorDoesNotQuoteTheFormsSecrets(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.Always("/token", respond(400, mcptest.JSON, `{"error":"invalid_grant","error_description":"bad token: `+mcptest.Secret+`"}`))
		for _, field := range []string{"refresh_token", "code", "client_secret"} {
			assert.JSONEq(t, `{"error":"invalid_grant","error_description":"bad token: [redacted]"}`,
				r.form("grant_type=any&"+field+"="+mcptest.Secret).body)
		}
	})
}

func TestADeviceLoginsSlowDownReachesTheClient(t *testing.T) {
	for _, status := range []int{400, 403, 429, 503} {
		for contentType, body := range map[string]string{mcptest.JSON: `{"error":"slow_down"}`, typeForm: "error=slow_down"} {
			subtest(t, strconv.Itoa(status)+"/"+contentType, func(t *testing.T, r *rig) {
				r.Always("/token", respond(status, contentType, body))
				got := r.form("grant_type=urn:ietf:params:oauth:grant-type:device_code&device_code=d")
				require.NoError(t, got.err)
				assert.Equal(t, status, got.status)
				assert.Equal(t, body, got.body)
				assert.Equal(t, 1, r.count("/token"))
			})
		}
	}
}
