package login

import (
	"net/url"
	"strings"
)

// Hint returns the sentence that tells the user to log in to server.
func Hint(server *url.URL) string {
	return "Run `resilientmcp login " + publicURL(server).String() + "` to log in."
}

// publicURL returns server without its query and userinfo, which may be
// secrets, and with its origin in canonical form.
func publicURL(server *url.URL) *url.URL {
	return &url.URL{Scheme: server.Scheme, Host: canonicalHost(server), Path: server.Path, RawPath: server.RawPath}
}

// serverKey returns the name under which the login to server is stored.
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

// sameServer reports whether target may get server's token: it has the same
// origin, or is the upgrade to https on the default ports.
func sameServer(server, target *url.URL) bool {
	if canonicalHost(server) != canonicalHost(target) {
		return false
	}
	return server.Scheme == target.Scheme || target.Scheme == "https" && server.Port() == ""
}

func origin(u *url.URL) string { return u.Scheme + "://" + canonicalHost(u) }
