// Package netguard decides where a request may go. It owns the redirect policies,
// and the guard that keeps OAuth metadata requests from private addresses. It knows
// nothing of MCP's messages, and never resends anything.
package netguard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const maxRedirects = 10

var (
	errRedirectLoop      = errors.New("resilientmcp: stopped after 10 redirects")
	errRedirectOrigin    = errors.New("resilientmcp: refused a redirect to another origin")
	errRedirectMethod    = errors.New("resilientmcp: refused a redirect that changes the request's method")
	errRedirectLocation  = errors.New("resilientmcp: refused a redirect whose Location is no URL")
	errRedirectDowngrade = errors.New("resilientmcp: refused a redirect from https to http")
)

// SameOrigin is an [http.Client.CheckRedirect] that follows only redirects which
// keep the origin and the method.
func SameOrigin(req *http.Request, via []*http.Request) error {
	switch {
	case len(via) >= maxRedirects:
		return errRedirectLoop
	case !IsOneServer(via[len(via)-1].URL, req.URL):
		return fmt.Errorf("%w, %s://%s", errRedirectOrigin, req.URL.Scheme, req.URL.Host)
	case req.Method != cmp.Or(via[0].Method, http.MethodGet):
		return errRedirectMethod
	}
	return nil
}

// Judge returns the error with which [SameOrigin] would refuse the redirect that req has got. With
// anyOrigin it refuses only what no client can follow.
func Judge(req *http.Request, resp *http.Response, anyOrigin bool) error {
	to, err := req.URL.Parse(resp.Header.Get("Location"))
	if err != nil {
		return errRedirectLocation
	}
	via := []*http.Request{req}
	for via[0].Response != nil && via[0].Response.Request != nil && len(via) < maxRedirects {
		via = slices.Insert(via, 0, via[0].Response.Request)
	}
	next := &http.Request{Method: cmp.Or(req.Method, http.MethodGet), URL: to}
	if resp.StatusCode < http.StatusTemporaryRedirect {
		next.Method = http.MethodGet
	}
	err = SameOrigin(next, via)
	if anyOrigin && !errors.Is(err, errRedirectLoop) {
		return nil
	}
	return err
}

// OAuthRedirect is like [SameOrigin], but lets a GET go on to a public origin.
func OAuthRedirect(req *http.Request, via []*http.Request) error {
	err := SameOrigin(req, via)
	switch {
	case !isGET(via[0]) || !errors.Is(err, errRedirectOrigin):
		return err
	case via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https":
		return errRedirectDowngrade
	}
	return checkPublicHost(req.Context(), req.URL.Hostname())
}

// IsOneServer reports whether a credential for from may go to to: they have the same
// origin, or to is the upgrade from http to https on the default ports.
func IsOneServer(from, to *url.URL) bool {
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
