package login

import (
	"net/netip"
	"net/url"
	"strings"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
)

func sameOrigin(a, b string) bool {
	first, errFirst := url.Parse(a)
	second, errSecond := url.Parse(b)
	return errFirst == nil && errSecond == nil && urls.Origin(first) == urls.Origin(second)
}

// sameIssuer overlooks a last slash, on which a server and its provider often disagree.
func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// isSecure reports whether rawURL is HTTPS, or HTTP on loopback.
func isSecure(rawURL string) bool {
	u, err := url.Parse(rawURL)
	if err != nil || u.Hostname() == "" {
		return false
	}
	return u.Scheme == "https" || u.Scheme == "http" && urls.IsLoopback(u.Hostname())
}

var carrierGradeNAT = netip.MustParsePrefix("100.64.0.0/10")

// namesPrivateAddress reports whether rawURL's host is a literal address that is
// neither public nor loopback.
func namesPrivateAddress(rawURL string) bool {
	u, err := url.Parse(rawURL)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(u.Hostname())
	if err != nil || ip.IsLoopback() {
		return false
	}
	return !ip.IsGlobalUnicast() || ip.IsPrivate() || carrierGradeNAT.Contains(ip.Unmap())
}
