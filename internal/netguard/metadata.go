package netguard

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

// ErrPrivateAddress is the guard's refusal.
var ErrPrivateAddress = errors.New("resilientmcp: refused to fetch OAuth metadata from an address that is not public")

// A MetadataGuard gives GETs connections of their own, which are checked as they
// are dialled. A check of the name beforehand could be outrun by its DNS.
type MetadataGuard struct{ plain, guarded *http.Transport }

// NewMetadataGuard returns a guard with the settings of base, which it does not modify.
func NewMetadataGuard(base *http.Transport, dialTimeout time.Duration) *MetadataGuard {
	guarded := base.Clone()
	guarded.Proxy, guarded.DialTLSContext = nil, nil
	guarded.DialTLS = nil //nolint:staticcheck // It would bypass DialContext.
	guarded.DialContext = (&net.Dialer{Timeout: dialTimeout, Control: refusePrivate}).DialContext
	return &MetadataGuard{base, guarded}
}

// RoundTrip implements [http.RoundTripper].
func (g *MetadataGuard) RoundTrip(req *http.Request) (*http.Response, error) {
	t, err := g.route(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	return t.RoundTrip(req)
}

func (g *MetadataGuard) route(req *http.Request) (*http.Transport, error) {
	if !isGET(req) {
		return g.plain, nil
	}
	if ip, err := netip.ParseAddr(req.URL.Hostname()); err == nil && isPrivate(ip) {
		return nil, ErrPrivateAddress
	}
	if g.plain.Proxy != nil {
		if proxy, err := g.plain.Proxy(req); proxy != nil || err != nil {
			return g.plain, err
		}
	}
	return g.guarded, nil
}

// CloseIdleConnections closes the idle connections of both transports.
func (g *MetadataGuard) CloseIdleConnections() {
	g.plain.CloseIdleConnections()
	g.guarded.CloseIdleConnections()
}

func isGET(req *http.Request) bool { return req.Method == http.MethodGet || req.Method == "" }

// refusePrivate is a [net.Dialer.Control].
func refusePrivate(_, address string, _ syscall.RawConn) error {
	if to, _ := netip.ParseAddrPort(address); isPrivate(to.Addr()) {
		return ErrPrivateAddress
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

// checkPublicHost refuses loopback too: only the user may point the client there.
func checkPublicHost(ctx context.Context, host string) error {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return fmt.Errorf("resilientmcp: checking a redirect: %w", err)
	}
	for _, ip := range ips {
		if isPrivate(ip) || ip.Unmap().IsLoopback() {
			return ErrPrivateAddress
		}
	}
	return nil
}
