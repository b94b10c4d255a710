package resilientmcp

import (
	"net/http"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/send"
	"github.com/resilientmcp/resilientmcp/internal/table"
)

// Transport is an [http.RoundTripper] for MCP clients. One Transport can serve
// any number of clients, users and servers at once.
//
// The zero Transport sends through [http.DefaultTransport], and has no options.
type Transport struct {
	base     base
	options  options
	shutdown retry.Halt

	own    memory
	shared *memory // shared is that of a Transport that was given as the base.
}

// A memory is what a Transport has learned, within bounds.
type memory struct {
	endpoints table.Table[endpoint.Digest, endpoint.Endpoint]
	send.Memory
	probes endpoint.Probes
}

// NewTransport returns a Transport that sends its requests through base. A Read of
// one of base's response bodies must end with the request's context, or when the body is closed.
//
// A nil base means [http.DefaultTransport]. The result may itself be installed as
// that, and then sends through the one that it has replaced.
//
// An MCP request follows only the redirects that [NewClient] would, whatever the client above.
//
// If base is a Transport, the result has its options, followed by opts. A Transport
// that lies further beneath another leaves that one's requests alone.
//
// [NewClient] is the better start for most programs.
func NewTransport(base http.RoundTripper, opts ...Option) *Transport {
	t := &Transport{}
	t.base.given, t.base.replaced = base, http.DefaultTransport
	if inner, ok := base.(*Transport); ok && inner != nil {
		t.base.given, t.base.replaced, t.shared = inner.base.given, inner.base.replaced, inner.memory()
		anotherClient := Option{set: func(p *policy) { p.ClientChecksRedirects = false }}
		opts = slices.Concat(inner.options.all, []Option{anotherClient}, opts)
	}
	t.options = newOptions(opts)
	return t
}

// RoundTrip implements [http.RoundTripper]. The response to an MCP or OAuth
// request may be one that the Transport made: see the package comment.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	next, looped := t.base.next(t, req)
	if looped || req.URL == nil || req.Header == nil || attempt.IsAttempt(req) {
		return next.RoundTrip(req)
	}

	mem, policy := t.memory(), t.options.resolve(req.URL)
	key := endpoint.KeyOf(req)
	l := mem.Links.Find(key, mcp.Header(req.Header, mcp.HeaderSession))
	var known *endpoint.Endpoint
	if l != nil {
		known = l.Endpoint
	} else {
		known = mem.endpoints.Get(key)
	}

	r := request.New(req, policy.MaxMessageSize)
	r.Kind = classify(r, known.Protocol(), policy.allOAuth || redirectedKind(req) == request.OAuth)
	if err := r.Body.Err(); err != nil {
		r.Body.Close()
		if mayHoldSecret(req.URL) && (r.Kind != request.Other || mcp.IsMarked(req.Header)) {
			return delivery{origin: req}.NewStream(failingBody{err}), nil
		}
		return nil, err
	}
	if r.Kind == request.Other && known.HasHadHandshake() && isStreamOrDelete(req) {
		return passKeepingSecrets(next, req, policy.ClientChecksRedirects)
	}
	if r.Kind == request.Other {
		return next.RoundTrip(r.Body.Restore(req))
	}

	if known == nil {
		known = mem.endpoints.Ensure(key)
	}
	if r.Kind.Negotiates() {
		l = nil
	}
	path := attempt.Path{Base: next, Policy: &policy.Policy, Reporter: &policy.reporter, Endpoint: known, Shutdown: &t.shutdown}
	d := delivery{call: send.New(path, &mem.Memory, r, l), origin: req}
	if r.Kind == request.Handshake {
		known.NoteHandshake()
		return handshake{d, policy, &mem.probes}.serve()
	}
	return d.serve()
}

// Shutdown ends all waiting, so that a program can close its sessions and exit in an outage.
// Held writes fail, and did not run. Calls that wait for a resend or a resume fail as they stand.
// Looks, checks of a session, recoveries and reconnects stop. Attempts that are under way go on.
//
// Later requests get one attempt and no hold, so that an SDK can still cancel its calls and
// delete its session. [ErrStateLost] and [ErrRepeated] still stop a call.
//
// Shutdown returns at once, and cannot be undone. It does not affect a Transport that was given
// as t's base. That of a client from [NewClient] or [WrapClient] is client.Transport.(*Transport).
func (t *Transport) Shutdown() { t.shutdown.Stop() }

// CloseIdleConnections closes the idle connections of the base transport, if
// it has such a method.
func (t *Transport) CloseIdleConnections() { t.base.closeIdleConnections() }

func (t *Transport) memory() *memory {
	if t.shared != nil {
		return t.shared
	}
	return &t.own
}
