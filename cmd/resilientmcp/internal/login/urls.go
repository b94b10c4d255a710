package login

import (
	"net/netip"
	"net/url"
	"strings"
)

// publicURL returns server without its query and userinfo, which may be
// secrets, and with its origin in canonical form.
func publicURL(server *url.URL) *url.URL {
	return &url.URL{Scheme: server.Scheme, Host: canonicalHost(server), Path: server.Path, RawPath: server.RawPath}
}

// serverKey returns the name under which the logins to server are stored.
func serverKey(server *url.URL) string {
	return strings.TrimSuffix(publicURL(server).String(), "/")
}

// canonicalHost returns u's host in lower case, without the scheme's own port.
func canonicalHost(u *url.URL) string {
	defaultPort := ":80"
	if u.Scheme == "https" {
		defaultPort = ":443"
	}
	return strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}

func origin(u *url.URL) string { return u.Scheme + "://" + canonicalHost(u) }

func sameOrigin(a, b string) bool {
	first, errFirst := url.Parse(a)
	second, errSecond := url.Parse(b)
	return errFirst == nil && errSecond == nil && origin(first) == origin(second)
}

// sameIssuer overlooks a last slash, on which a server and its provider often disagree.
func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// isSecure reports whether rawURL is HTTPS, or HTTP on loopback.
func isSecure(rawURL string) bool {
	u, err := url.Parse(rawURL)
	if err != nil || u.Hostname() == "" {
		return false
	}
	return u.Scheme == "https" || u.Scheme == "http" && isLoopback(u.Hostname())
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return strings.EqualFold(host, "localhost")
	}
	return ip.IsLoopback()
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
