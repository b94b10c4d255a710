package test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANetworkErrorIsNamedInOurOwnWords(t *testing.T) {
	alert := func(text string) error { return &net.OpError{Op: "remote error", Err: errors.New(text)} }
	for cause, tc := range map[string]struct {
		err    error
		resent bool
	}{
		"certificate was refused":    {&tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}, false},
		"does not speak TLS":         {tls.RecordHeaderError{Msg: mcptest.Secret}, false},
		"tls: certificate required":  {alert("tls: certificate required"), false},
		"refused the TLS connection": {alert("tls: internal error"), true},
		"could not be resolved":      {&net.DNSError{Name: mcptest.Secret}, true},
		"was reset":                  {&net.OpError{Op: "read", Err: syscall.ECONNRESET}, true},
		"timed out":                  {&net.OpError{Op: "read", Err: os.ErrDeadlineExceeded}, true},
		"the connection failed":      {&net.OpError{Op: "write", Err: errors.New(mcptest.Secret)}, true},
	} {
		subtest(t, cause, func(t *testing.T, r *rig) {
			r.setBase(func(*http.Request) (*http.Response, error) { return nil, tc.err })
			e := r.client().read().failed()
			assert.Contains(t, e.Get("message").Str, cause)
			assert.Equal(t, tc.resent, e.Get("data.attempts").Int() > 1)
		})
	}
}

func TestAHandshakesTimeoutSaysThatItIsOne(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"a hang": hang, "a drop": drop} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("initialize", fault)
			var err *url.Error
			require.ErrorAs(t, r.client().initialize().err, &err)
			assert.Equal(t, name == "a hang", err.Timeout())
		}, resilientmcp.WithAttemptTimeout(time.Second))
	}
}

func TestAnHTTPErrorThatAUserMade(t *testing.T) {
	err := &resilientmcp.HTTPError{StatusCode: 502}
	require.EqualError(t, err, "resilientmcp: the server answered HTTP 502 Bad Gateway")
	assert.Empty(t, err.BodyPrefix())
	assert.NoError(t, err.Unwrap())
}

func TestAFailureAsAResponseKeepsWhatAClientNeeds(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		c := r.oauth("/token?key=1", typeForm)
		r.Next("/token", page(503).With("Retry-After", "60"), asJSON(`{"access_token":"half`).Then(drop))
		assert.Equal(t, "60", c.post("grant_type=authorization_code").header.Get("Retry-After"))
		assert.Equal(t, 502, c.post("grant_type=authorization_code").status)
	})
}

func TestErrorsNameTheTrueCause(t *testing.T) {
	for encoding, body := range map[string]string{"gzip": "$answer", "br": "\x1b\x03\x00\xf8\x25"} {
		subtest(t, "a body that is not in "+encoding, func(t *testing.T, r *rig) {
			r.Next("tools/call", asJSON(body).With("Content-Encoding", encoding))
			assert.Contains(t, r.connect().write().failed().Get("message").Str, "Content-Encoding")
		})
	}
	for name, fault := range map[string]mcptest.Fault{"as SSE": stream("\x1b\x2a\x00\xf8"), "that starts like JSON": asJSON("[\x2a\x00\xf8")} {
		subtest(t, "a compressed body "+name, func(t *testing.T, r *rig) {
			r.Next("tools/call", fault.With("Content-Encoding", "br"))
			assert.Contains(t, r.connect().write().failed().Get("message").Str, "Content-Encoding that was not asked for (br)")
		})
	}
	subtest(t, "the origin of a refused redirect", func(t *testing.T, r *rig) {
		r.newClient(r.network.Transport())
		r.Always("/mcp", respond(307, "", "").With("Location", "https://login.test:8443/sso?ticket="+mcptest.Secret))
		var outer *url.Error
		require.ErrorAs(t, r.client().list().err, &outer)
		assert.Contains(t, outer.Err.Error(), "https://login.test:8443")
		assert.NotContains(t, outer.Err.Error(), mcptest.Secret)
	})
}

func TestOnlyAFailedWriteSaysWhetherItRan(t *testing.T) {
	for name, fault := range map[string]mcptest.Fault{"it did not run": page(429).With("Retry-After", "60"), "it may have run": page(501)} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect()
			r.Always(mcptest.Any, fault)
			write, list := c.write().failed(), c.list().failed()
			assert.Equal(t, "tools/call", write.Get("data.method").Str)
			assert.Contains(t, write.Get("message").Str, name)

			assert.Equal(t, "tools/list", list.Get("data.method").Str)
			assert.NotContains(t, list.Get("message").Str, " run")
			assert.Equal(t, write.Get("data.mayHaveRun").Raw, list.Get("data.mayHaveRun").Raw)
		})
	}
}
