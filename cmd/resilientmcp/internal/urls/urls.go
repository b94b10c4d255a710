// Package urls owns the command's rules for a server's URL: how it is shown, which
// spellings name one server, and which hosts are this machine.
package urls

import (
	"net/netip"
	"net/url"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// Public returns u without its query and userinfo, which may be secrets, and with
// its origin in canonical form.
func Public(u *url.URL) *url.URL {
	return &url.URL{Scheme: u.Scheme, Host: canonicalHost(u), Path: u.Path, RawPath: u.RawPath}
}

// Omitted stands for a segment of a path that may be a key.
const Omitted = "OMITTED"

// Shown returns Public(u) for a person to read, without the segments of its path that may be keys.
func Shown(u *url.URL) string { return WithoutKeysOf(u, Public(u).String()) }

// WithoutKeysOf returns text without the segments of u's path that may be keys.
func WithoutKeysOf(u *url.URL, text string) string {
	for _, key := range redact.PathKeys(u) {
		text = strings.ReplaceAll(text, key, Omitted)
	}
	return text
}

// ServerKey returns the name under which the logins to a server, and its answers, are stored.
func ServerKey(u *url.URL) string { return strings.TrimSuffix(Public(u).String(), "/") }

// Origin returns u's scheme and host in canonical form.
func Origin(u *url.URL) string { return u.Scheme + "://" + canonicalHost(u) }

// canonicalHost returns u's host in lower case, without the scheme's own port.
func canonicalHost(u *url.URL) string {
	defaultPort := ":80"
	if u.Scheme == "https" {
		defaultPort = ":443"
	}
	return strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}

// IsLoopback reports whether host, a name or an address without a port, is this machine's loopback.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
	}
	return ip.IsLoopback()
}
