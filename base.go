package resilientmcp

import (
	"context"
	"net/http"
	"sync/atomic"
)

// A base finds the transport beneath a Transport. Without a given one, that is
// whatever http.DefaultTransport is at the time, which may lead back to the Transport.
type base struct {
	given    http.RoundTripper
	replaced http.RoundTripper // replaced was the default when the Transport was made.
	closing  atomic.Bool
}

// initialDefault is http.DefaultTransport before any program has replaced it.
var initialDefault = http.DefaultTransport

// next returns the transport for req, and whether req has already passed through t.
func (b *base) next(t *Transport, req *http.Request) (_ http.RoundTripper, looped bool) {
	if b.given != nil {
		return b.given, false
	}
	switch current := http.DefaultTransport.(type) {
	case *http.Transport:
		return current, false
	case *Transport:
		if current == t {
			return b.fallback(), false
		}
	}
	if req.Context().Value(viaDefault{b}) != nil {
		return b.fallback(), true
	}
	return viaDefault{b}, false
}

func (b *base) fallback() http.RoundTripper {
	if b.replaced == nil {
		return initialDefault
	}
	return b.replaced
}

func (b *base) closeIdleConnections() {
	next := b.given
	if next == nil {
		next = b.fallback()
		if b.closing.CompareAndSwap(false, true) {
			defer b.closing.Store(false)
			next = http.DefaultTransport
		}
	}
	(&http.Client{Transport: next}).CloseIdleConnections()
}

// viaDefault sends through http.DefaultTransport, and marks the request so that its
// base knows it again. It is its own context key.
type viaDefault struct{ base *base }

func (v viaDefault) RoundTrip(req *http.Request) (*http.Response, error) {
	return http.DefaultTransport.RoundTrip(req.WithContext(context.WithValue(req.Context(), v, true)))
}

func (v viaDefault) CloseIdleConnections() { v.base.closeIdleConnections() }
