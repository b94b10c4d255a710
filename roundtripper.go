package resilientmcp

import (
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/table"
)

// Transport is an [http.RoundTripper] for MCP clients. One Transport can serve
// any number of clients, users and servers at once.
//
// The zero Transport is the same as NewTransport(nil).
type Transport struct {
	base http.RoundTripper
	config

	endpoints    table.Table[digest, endpoint]
	sessions     table.Table[sessionKey, session]
	ledgers      table.Table[callerKey, ledger] // for clients that have no session
	failedProbes table.Table[probeKey, failedProbes]
}

// NewTransport returns a Transport that sends its requests through base.
// A nil base means [http.DefaultTransport]. Closing one of base's response
// bodies must end a Read of it, as it does in net/http.
func NewTransport(base http.RoundTripper, opts ...Option) *Transport {
	t := &Transport{base: base}
	for _, opt := range opts {
		if opt.apply != nil {
			opt.apply(&t.config)
		}
	}
	return t
}

// RoundTrip implements [http.RoundTripper]. The response to an MCP or OAuth
// request may be one that the Transport made: see the package comment.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	c, req, err := t.classify(req)
	if err != nil {
		return nil, err
	}
	if c == nil {
		return t.next().RoundTrip(req)
	}
	c.begin()

	switch c.kind {
	case kindHandshake:
		return c.handshake()
	case kindListen:
		return c.listen()
	case kindSubscribe:
		return c.subscribe()
	case kindDelete:
		return c.endSession()
	default:
		return c.deliver(c.send(req.Context(), nil))
	}
}

// CloseIdleConnections closes the idle connections of the base transport, if
// it has such a method.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.next()}).CloseIdleConnections()
}

func (t *Transport) next() http.RoundTripper {
	if t.base == nil {
		return http.DefaultTransport
	}
	return t.base
}
