package test

import (
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/resilientmcp/resilientmcp"
)

// seamless lets a write that meets a lost session go on in the new one, for the tests
// that are about the recovery and not about the write.
var seamless = resilientmcp.ForEndpoint(nil, resilientmcp.WithTrustedGateways(), resilientmcp.WithStatelessTools())

func under(prefix string) func(*url.URL) bool {
	return func(u *url.URL) bool { return strings.HasPrefix(u.Path, prefix) }
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// wrapper hides the type of base, as the transports of OAuth and tracing do.
func wrapper(base http.RoundTripper) http.RoundTripper { return roundTripperFunc(base.RoundTrip) }

// madeUp returns a 200 that no server sent.
func madeUp(contentType string, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {contentType}}, Body: body, ContentLength: -1}
}

// stacks are the ways to put the transport over an *http.Transport.
var stacks = map[string]func(*rig, http.RoundTripper){
	"WrapClient":             (*rig).wrap,
	"WrapClient, a wrapper":  func(r *rig, base http.RoundTripper) { r.wrap(wrapper(base)) },
	"NewClient":              (*rig).newClient,
	"NewClient, a wrapper":   func(r *rig, base http.RoundTripper) { r.newClient(wrapper(base)) },
	"NewClient, a Transport": func(r *rig, base http.RoundTripper) { r.newClient(resilientmcp.NewTransport(base)) },
}

// bases are what a transport may sit on.
var bases = map[string]func(*rig){
	"HTTP/1":              func(r *rig) { r.wrap(r.network.Transport()) },
	"HTTP/2":              func(r *rig) { r.wrap(r.network.HTTP2Transport()) },
	"a wrapper of HTTP/1": func(r *rig) { r.wrap(wrapper(r.network.Transport())) },
	"a wrapper of HTTP/2": func(r *rig) { r.newClient(wrapper(r.network.HTTP2Transport())) },
}
