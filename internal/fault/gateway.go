package fault

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Gateways says whose word to take that a request was not forwarded. A gateway
// speaks only of its last try, and some can be set to retry a delivered request.
// So the zero value takes nobody's.
type Gateways struct {
	Trusted bool
	Tests   []func(status int, header http.Header, body []byte) bool // Tests are the user's own.
}

func (g Gateways) sayNotForwarded(a Answer) bool {
	for _, test := range g.Tests {
		if test(a.Status, a.Header, a.Body) {
			return true
		}
	}
	return claimsNotForwarded(a)
}

// gatewayPages holds the 503 bodies by which gateways say that they forwarded
// nothing. Each is matched whole.
var gatewayPages = []*regexp.Regexp{
	// Envoy. Its other reset reasons, plain "connection failure" too, can follow a delivery.
	regexp.MustCompile(`^no healthy upstream$`),
	regexp.MustCompile(`^upstream connect error or disconnect/reset before headers\. reset reason: ` +
		`(local connection failure|remote connection failure|connection timeout|overflow)(, transport failure reason: .*)?$`),
	// HAProxy.
	regexp.MustCompile(`^(<html><body><h1>503 Service Unavailable</h1>\s*)?` +
		`No server is available to handle this request\.(\s*</body></html>)?$`),
	// Traefik. Its 502, HAProxy's 502 and Cloudflare's 52x can follow a delivery.
	regexp.MustCompile(`^no available server$`),
}

// proxyErrors are those of RFC 9209 that arise before a connection exists.
var proxyErrors = []string{
	"dns_timeout", "dns_error", "destination_not_found", "destination_ip_prohibited",
	"destination_ip_unroutable", "connection_refused", "tls_certificate_error",
}

func claimsNotForwarded(a Answer) bool {
	// Envoy adds this header to whatever came from behind it.
	if a.Status < 500 || a.Header.Get("X-Envoy-Upstream-Service-Time") != "" {
		return false
	}
	if slices.Contains(proxyErrors, proxyError(a.Header)) {
		return true
	}
	body := strings.TrimSpace(string(a.Body))
	isPage := func(page *regexp.Regexp) bool { return page.MatchString(body) }
	return a.Status == http.StatusServiceUnavailable && !a.Truncated && slices.ContainsFunc(gatewayPages, isPage)
}

var quotedString = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// proxyError returns the error in a Proxy-Status header. Only the first member
// counts, for it is the proxy nearest to the server: all others have forwarded.
func proxyError(h http.Header) (name string) {
	members := quotedString.ReplaceAllString(h.Get("Proxy-Status"), `""`)
	nearest, _, _ := strings.Cut(members, ",")
	for _, parameter := range strings.Split(strings.ToLower(nearest), ";")[1:] {
		switch key, value, _ := strings.Cut(strings.TrimSpace(parameter), "="); key {
		case "error":
			name = value
		case "received-status":
			return ""
		}
	}
	return name
}
