// Package urls owns the command's rules for a server's URL: how it is shown, which
// spellings name one server, and which hosts are this machine.
package urls

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Public returns u without its query and userinfo, which may be secrets, and with
// its origin in canonical form.
func Public(u *url.URL) *url.URL {
	return &url.URL{Scheme: u.Scheme, Host: canonicalHost(u), Path: u.Path, RawPath: u.RawPath}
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

var (
	uuid    = regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	longRun = regexp.MustCompile(`[A-Za-z0-9]{16,}`)
)

// PathKeys returns the segments of u's path that look like keys, which some servers take there.
func PathKeys(u *url.URL) []string {
	hasDigit := func(run string) bool { return strings.ContainsAny(run, "0123456789") }
	return slices.DeleteFunc(strings.Split(u.EscapedPath(), "/"), func(segment string) bool {
		return !uuid.MatchString(segment) && !slices.ContainsFunc(longRun.FindAllString(segment, -1), hasDigit)
	})
}
