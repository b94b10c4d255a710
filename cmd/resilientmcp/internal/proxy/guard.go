package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
)

// A guard keeps web pages out. A page's request shows its Origin, or else the
// page's own name as the Host, if that name was made to resolve to this machine.
type guard struct {
	hosts      []string
	anyAddress bool // a page cannot make an IP address resolve elsewhere
	port       uint16
}

func (g guard) check(r *http.Request) error {
	host := withoutPort(r.Host)
	if !g.isOwnHost(host) {
		return fmt.Errorf("the Host %q is not this proxy's; --allow-host adds a name", host)
	}
	for _, origin := range r.Header.Values("Origin") {
		if !g.isOwnOrigin(origin, r.Host) {
			return errors.New("a web page may not use this proxy: the request has a foreign Origin")
		}
	}
	// A browser sends no Origin for an image or a script.
	site := r.Header.Get("Sec-Fetch-Site")
	if site == "cross-site" || site == "same-site" {
		return errors.New("a web page may not use this proxy: the request comes from another site")
	}
	return nil
}

func (g guard) isOwnHost(host string) bool {
	_, notAddress := netip.ParseAddr(host)
	named := slices.ContainsFunc(g.hosts, func(own string) bool { return strings.EqualFold(withoutPort(own), host) })
	return host != "" && named || urls.IsLoopback(host) || g.anyAddress && notAddress == nil
}

// isOwnOrigin takes no other port for its own: any program may serve pages on loopback.
func (g guard) isOwnOrigin(origin, host string) bool {
	u, err := url.Parse(origin)
	if err != nil || u.Scheme != "http" {
		return false
	}
	return strings.EqualFold(u.Host, host) || urls.IsLoopback(u.Hostname()) && u.Port() == strconv.Itoa(int(g.port))
}

func withoutPort(host string) string { return (&url.URL{Host: host}).Hostname() }
