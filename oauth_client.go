package resilientmcp

import (
	"net/http"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/netguard"
)

const oauthTimeout = 30 * time.Second

// NewOAuthClient returns the client to give an SDK for its OAuth traffic. An SDK
// that is given any client drops the protections of its own, so this one has them:
//
//   - A request takes 30 s at most, resends included.
//   - A GET, which fetches metadata from a URL that a server chose, connects to no
//     private, link-local, multicast or carrier-grade NAT address. Loopback is
//     allowed. Behind a proxy only literal addresses can be checked.
//   - A GET may be redirected to another origin only if that is public, and never
//     from https to http. Other requests carry secrets, and stay with their origin.
//
// base supplies the TLS and proxy settings, and is not modified. Nil means those
// of [http.DefaultTransport]. GETs use its dial functions only to reach a proxy.
//
// For an authorization server on a private network, use [NewClient] instead.
func NewOAuthClient(base *http.Transport, opts ...Option) *http.Client {
	if base == nil {
		base = defaultSettings()
	}
	allOAuth := Option{set: func(p *policy) { p.allOAuth, p.OwnsBase = true, true }}
	t := NewTransport(netguard.NewMetadataGuard(base, oauthTimeout), append(slices.Clip(opts), allOAuth)...)
	return &http.Client{Transport: t, Timeout: oauthTimeout, CheckRedirect: hidingURL(netguard.OAuthRedirect)}
}
