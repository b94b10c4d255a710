// Package httpsse owns the HTTP+SSE transport of 2024-11-05, in which a GET opens a
// stream, its first event names an endpoint for POSTs, and every answer comes on
// that stream.
//
// A [Transport] shows such a server as a Streamable HTTP one, with a session for
// each stream. Beneath the library's transport it so gets resends and recovery.
// The end of a stream cuts the calls in flight and loses the session. No reply can be resumed.
package httpsse

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// A Mode says which transports are tried, and in which order.
type Mode string

// The modes, as mcp-remote spells them.
const (
	HTTPFirst Mode = "http-first"
	HTTPOnly  Mode = "http-only"
	SSEFirst  Mode = "sse-first"
	SSEOnly   Mode = "sse-only"
)

// Modes lists every Mode.
var Modes = []Mode{HTTPFirst, HTTPOnly, SSEFirst, SSEOnly}

// A protocol is the transport that the server has been found to speak.
type protocol int32

const (
	unknown protocol = iota
	streamableHTTP
	httpSSE
)

// sessionPrefix tells the ids that a Transport makes up from a server's.
const sessionPrefix = "http+sse-"

// A Transport is a RoundTripper for the requests to one MCP server. Once a handshake
// has worked, it keeps to the transport that brought it.
type Transport struct {
	base           http.RoundTripper
	mode           Mode
	maxMessageSize int

	protocol atomic.Int32
	sessions sync.Map // of *session, by id
}

// NewTransport returns a Transport that sends through base. An empty mode is HTTPFirst.
func NewTransport(base http.RoundTripper, mode Mode, maxMessageSize int) *Transport {
	t := &Transport{base: base, mode: mode, maxMessageSize: maxMessageSize}
	switch mode {
	case HTTPOnly:
		t.settle(streamableHTTP)
	case SSEOnly:
		t.settle(httpSSE)
	}
	return t
}

// InUse reports whether the server is spoken to by HTTP+SSE.
func (t *Transport) InUse() bool { return t.speaks(httpSSE) }

func (t *Transport) speaks(p protocol) bool { return protocol(t.protocol.Load()) == p }
func (t *Transport) settle(p protocol)      { t.protocol.CompareAndSwap(int32(unknown), int32(p)) }

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	id := mcp.Header(req.Header, mcp.HeaderSession)
	switch {
	case strings.HasPrefix(id, sessionPrefix):
		return t.serveSession(req, id)
	case t.speaks(streamableHTTP), id != "", req.Method != http.MethodPost:
		return t.base.RoundTrip(req)
	}
	p, err := readPost(req)
	if err != nil {
		return nil, err
	}
	switch method := p.sent.Method(); {
	case !p.sent.HasRequest():
	case method == mcp.Initialize:
		return t.initialize(p)
	case method == mcp.Discover:
		return t.probe(p)
	}
	return t.base.RoundTrip(p.request())
}

// CloseIdleConnections closes those of the base transport.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

func (t *Transport) serveSession(req *http.Request, id string) (*http.Response, error) {
	p, err := readPost(req)
	if err != nil {
		return nil, err
	}
	found, _ := t.sessions.Load(id)
	s, known := found.(*session)
	switch {
	case known && req.Method == http.MethodDelete:
		s.close()
		return newResponse(req, http.StatusNoContent, "", http.NoBody), nil
	case !known || s.ctx.Err() != nil:
		return nil, fault.ErrSessionEnded
	case req.Method == http.MethodGet:
		return s.listen(req), nil
	}
	return s.send(p)
}

// A post is a request whose body has been read, so that it can be sent more than once.
type post struct {
	*http.Request
	sent wire.Payload
}

func readPost(req *http.Request) (post, error) {
	body, err := wire.ReadBody(req)
	return post{req, wire.ParsePayload(body)}, err
}

func (p post) request() *http.Request { return wire.WithBody(p.Request, p.sent.Body) }

func newResponse(req *http.Request, status int, mediaType string, body io.ReadCloser) *http.Response {
	header := http.Header{}
	mcp.SetHeader(header, "Content-Type", mediaType)
	resp := mcp.NewResponse(req, status, header, nil)
	resp.Body, resp.ContentLength = body, -1
	return resp
}
