package conntrace

import (
	"io"
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// Given a GetBody, net/http sends a request again by itself:
//
//   - over HTTP/2, after a GOAWAY, a REFUSED_STREAM or a PROTOCOL_ERROR, of which only
//     the first is proof that it did not run;
//   - over HTTP/1, if a reused connection drops and the request has an idempotency
//     key, or else only if nothing was written.

// A Base is a kind of base transport.
type Base uint8

// The kinds of base.
const (
	Direct       Base = iota // It is net/http's own.
	OwnedWrapper             // It is a wrapper whose user has agreed that it gets no GetBody.
	Wrapper
)

// A ReplayGuard keeps net/http from replaying a write. The zero value guards nothing.
type ReplayGuard struct {
	dropsGetBody  bool // The base gets no GetBody.
	guardsGetBody bool // guardsGetBody is true if it gets one that fails when net/http asks for an unsafe replay.

	// A wrapping base may need GetBody to sign the body, and may add headers. net/http does not
	// say why it wants a replay, so under such a base even a graceful GOAWAY proves nothing.
	stopsReplays   bool
	watchesHeaders bool

	replaysAreSafe bool // Nothing but net/http is beneath, so any replay is of an unwritten request.
}

// NewReplayGuard returns the guard for the next attempt at req.
func NewReplayGuard(base Base, version endpoint.HTTPVersion, req *request.Request, isRepeatable func() bool) ReplayGuard {
	if req.HTTP.Method != http.MethodPost || req.SafeOAuth {
		return ReplayGuard{}
	}
	direct, header := base == Direct, req.HTTP.Header
	plainHTTP1 := version == endpoint.HTTP1 && header[mcp.HeaderIdempotency] == nil && header[mcp.HeaderOldIdempotency] == nil
	switch {
	case direct && plainHTTP1 && req.HTTP.URL.Scheme == "http":
		return ReplayGuard{replaysAreSafe: true}
	case mcp.IsRead(req.Method()) && isRepeatable():
		return ReplayGuard{}
	case base == Wrapper:
		return ReplayGuard{guardsGetBody: true, stopsReplays: true, watchesHeaders: true}
	case !plainHTTP1:
		return ReplayGuard{dropsGetBody: true, replaysAreSafe: direct}
	}
	// The next connection may negotiate HTTP/2, and a wrapper may add a key.
	return ReplayGuard{guardsGetBody: true, watchesHeaders: !direct, replaysAreSafe: direct}
}

// Apply gives req the GetBody that the base may have.
func (g ReplayGuard) Apply(req *http.Request, trace *Trace) {
	getBody := req.GetBody
	switch {
	case g.dropsGetBody:
		req.GetBody = nil
	case g.guardsGetBody && getBody != nil:
		req.GetBody = func() (io.ReadCloser, error) {
			if trace.refuseReplay() {
				return nil, fault.ErrReplay
			}
			return getBody()
		}
	}
}
