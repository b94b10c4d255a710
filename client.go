package resilientmcp

import (
	"net/http"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/netguard"
)

// NewClient returns the client to give an MCP SDK. It sends through a new
// [Transport] around base. A nil base means [NewBaseTransport].
//
// The client follows only redirects that keep the method, and keep the origin or
// upgrade it to HTTPS: a token or a session id must not travel to another host.
//
// Given a request's GetBody, net/http may send the request a second time by itself.
// So wherever that could run a tool twice, base gets no GetBody. A base that needs
// one, to sign the body, belongs under [NewTransport] or [WrapClient].
func NewClient(base http.RoundTripper, opts ...Option) *http.Client {
	if base == nil {
		base = NewBaseTransport()
	}
	ownsBase := Option{set: func(p *policy) { p.OwnsBase = true }}
	return &http.Client{Transport: NewTransport(base, append(slices.Clip(opts), ownsBase)...), CheckRedirect: hidingURL(netguard.SameOrigin)}
}

// WrapClient returns a copy of c, with its timeout, cookie jar and redirect
// policy, that sends through a new [Transport] around c's own.
//
// Unless c has a CheckRedirect, an MCP request follows only the redirects that [NewClient]
// would. If c is nil, so does any request, and the client sends through [http.DefaultTransport].
func WrapClient(c *http.Client, opts ...Option) *http.Client {
	wrapped := http.Client{CheckRedirect: netguard.SameOrigin}
	if c != nil {
		wrapped = *c
	}
	hasOwnPolicy := c != nil && c.CheckRedirect != nil
	checksRedirects := Option{set: func(p *policy) { p.ClientChecksRedirects = hasOwnPolicy }}
	wrapped.Transport = NewTransport(wrapped.Transport, append(slices.Clip(opts), checksRedirects)...)
	if wrapped.CheckRedirect != nil {
		wrapped.CheckRedirect = hidingURL(wrapped.CheckRedirect)
	}
	return &wrapped
}
