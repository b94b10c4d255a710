package netguard

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The addresses in this file go to pure functions only. None is dialled.

func TestTheAddressRule(t *testing.T) {
	for address, refused := range map[string]bool{
		"10.0.0.1:443": true, "172.16.0.1:443": true, "192.168.1.1:443": true, "169.254.0.1:80": true,
		"100.64.0.1:443": true, "224.0.0.1:443": true, "0.0.0.0:443": true, "[::]:443": true, "[fd00::1]:443": true,
		"[fe80::1%eth0]:443": true, "[::ffff:10.0.0.1]:443": true, "[::ffff:100.64.0.1]:443": true, "nonsense": true,

		"127.0.0.1:443": false, "[::1]:443": false, "203.0.113.1:443": false, "100.128.0.1:443": false, "[2001:db8::1]:443": false,
	} {
		assert.Equal(t, refused, refusePrivate("tcp", address, nil) != nil, address)
	}
}

func newRequest(t *testing.T, method, url string) *http.Request {
	req, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	require.NoError(t, err)
	return req
}

func TestWhichOAuthRequestsAreGuarded(t *testing.T) {
	base := &http.Transport{Proxy: func(req *http.Request) (*url.URL, error) {
		if req.URL.Path == "/proxied" {
			return &url.URL{Host: "proxy.test"}, nil
		}
		return nil, nil
	}}
	guard := NewMetadataGuard(base, time.Second)
	for _, tc := range []struct {
		method, url string
		want        *http.Transport
	}{
		{"GET", "https://as.test/metadata", guard.guarded},
		{"GET", "https://as.test/proxied", base},
		{"GET", "https://10.0.0.1/proxied", nil},
		{"POST", "https://10.0.0.1/token", base},
	} {
		got, err := guard.route(newRequest(t, tc.method, tc.url))
		assert.Same(t, tc.want, got, tc.url)
		assert.Equal(t, tc.want == nil, err != nil, tc.url)
	}
}

func TestOAuthRedirects(t *testing.T) {
	for _, tc := range []struct {
		method, from, to string
		want             error
	}{
		{"GET", "https://as.test/a", "https://AS.test:443/b", nil},
		{"GET", "http://as.test/a", "https://as.test/a", nil},
		{"GET", "https://as.test/a", "https://203.0.113.1/a", nil},
		{"GET", "https://as.test/a", "http://as.test/a", errRedirectDowngrade},
		{"GET", "https://as.test/a", "https://10.0.0.1/a", ErrPrivateAddress},
		{"GET", "https://as.test/a", "https://127.0.0.1/a", ErrPrivateAddress},
		{"POST", "https://as.test/a", "https://as.test/b", nil},
		{"POST", "https://as.test/a", "https://203.0.113.1/a", errRedirectOrigin},
	} {
		err := OAuthRedirect(newRequest(t, tc.method, tc.to), []*http.Request{newRequest(t, tc.method, tc.from)})
		assert.ErrorIs(t, err, tc.want, "%s %s to %s", tc.method, tc.from, tc.to)
	}
}
