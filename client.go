package resilientmcp

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
)

const maxRedirects = 10

var (
	errRedirectLoop   = errors.New("resilientmcp: stopped after 10 redirects")
	errRedirectOrigin = errors.New("resilientmcp: refused a redirect to another origin")
	errRedirectMethod = errors.New("resilientmcp: refused a redirect that changes the request's method")
)

// WrapClient returns a copy of c, with its timeout, cookie jar and redirect
// policy, that sends through a new [Transport] around c's own.
//
// If c is nil, the client follows only redirects that keep the origin and the
// method, as the SDKs' default clients do: a session id must not travel to
// another host.
func WrapClient(c *http.Client, opts ...Option) *http.Client {
	wrapped := http.Client{CheckRedirect: sameOriginOnly}
	if c != nil {
		wrapped = *c
	}
	wrapped.Transport = NewTransport(wrapped.Transport, opts...)
	return &wrapped
}

func sameOriginOnly(req *http.Request, via []*http.Request) error {
	switch {
	case len(via) >= maxRedirects:
		return errRedirectLoop
	case !sameOrigin(via[len(via)-1].URL, req.URL):
		return errRedirectOrigin
	case req.Method != via[0].Method:
		return errRedirectMethod
	}
	return nil
}

// sameOrigin also allows the upgrade from http to https on the default ports.
func sameOrigin(from, to *url.URL) bool {
	if !strings.EqualFold(from.Hostname(), to.Hostname()) || to.User != nil && to.User.String() != from.User.String() {
		return false
	}
	a, b := schemeAndPort(from), schemeAndPort(to)
	return a == b || a == "http:80" && b == "https:443"
}

func schemeAndPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return u.Scheme + ":" + cmp.Or(u.Port(), port)
}
