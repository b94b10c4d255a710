package resilientmcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"
)

const oauthTimeout = 30 * time.Second

var (
	errPrivateAddress    = errors.New("resilientmcp: refused to fetch OAuth metadata from an address that is not public")
	errRedirectDowngrade = errors.New("resilientmcp: refused a redirect from https to http")
)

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
// of [http.DefaultTransport]. GETs do not use its dial functions.
//
// For an authorization server on a private network, use [WrapClient] instead.
func NewOAuthClient(base *http.Transport, opts ...Option) *http.Client {
	if base == nil {
		if base, _ = http.DefaultTransport.(*http.Transport); base == nil {
			base = &http.Transport{Proxy: http.ProxyFromEnvironment}
		}
	}
	guarded := base.Clone()
	guarded.Proxy, guarded.DialTLSContext = nil, nil
	guarded.DialTLS = nil //nolint:staticcheck // It would bypass DialContext.
	guarded.DialContext = (&net.Dialer{Timeout: oauthTimeout, Control: refusePrivate}).DialContext

	t := NewTransport(&metadataGuard{base, guarded}, opts...)
	t.allOAuth = true
	return &http.Client{Transport: t, Timeout: oauthTimeout, CheckRedirect: checkOAuthRedirect}
}

// A metadataGuard gives GETs connections of their own, which are checked as they
// are dialled. A check of the name beforehand could be outrun by its DNS.
type metadataGuard struct{ plain, guarded *http.Transport }

func (g *metadataGuard) RoundTrip(req *http.Request) (*http.Response, error) {
	t, err := g.route(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	return t.RoundTrip(req)
}

func (g *metadataGuard) route(req *http.Request) (*http.Transport, error) {
	if !isGET(req) {
		return g.plain, nil
	}
	if ip, err := netip.ParseAddr(req.URL.Hostname()); err == nil && isPrivate(ip) {
		return nil, errPrivateAddress
	}
	if g.plain.Proxy != nil {
		if proxy, err := g.plain.Proxy(req); proxy != nil || err != nil {
			return g.plain, err
		}
	}
	return g.guarded, nil
}

func (g *metadataGuard) CloseIdleConnections() {
	g.plain.CloseIdleConnections()
	g.guarded.CloseIdleConnections()
}

func isGET(req *http.Request) bool { return req.Method == http.MethodGet || req.Method == "" }

// refusePrivate is a [net.Dialer.Control].
func refusePrivate(_, address string, _ syscall.RawConn) error {
	if to, _ := netip.ParseAddrPort(address); isPrivate(to.Addr()) {
		return errPrivateAddress
	}
	return nil
}

var carrierGradeNAT = netip.MustParsePrefix("100.64.0.0/10")

// isPrivate reports whether go-sdk's default client refuses metadata from ip.
func isPrivate(ip netip.Addr) bool {
	ip = ip.Unmap()
	return !ip.IsValid() || ip.IsPrivate() || ip.IsLinkLocalUnicast() || ip.IsMulticast() ||
		ip.IsUnspecified() || carrierGradeNAT.Contains(ip)
}

func checkOAuthRedirect(req *http.Request, via []*http.Request) error {
	err := sameOriginOnly(req, via)
	switch {
	case !isGET(via[0]) || !errors.Is(err, errRedirectOrigin):
		return err
	case via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https":
		return errRedirectDowngrade
	}
	return checkPublicHost(req.Context(), req.URL.Hostname())
}

// checkPublicHost refuses loopback too: only the user may point the client there.
func checkPublicHost(ctx context.Context, host string) error {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return fmt.Errorf("resilientmcp: checking a redirect: %w", err)
	}
	for _, ip := range ips {
		if isPrivate(ip) || ip.Unmap().IsLoopback() {
			return errPrivateAddress
		}
	}
	return nil
}
