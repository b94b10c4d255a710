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
