package standby

import (
	"errors"
	"net/http"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/httpsse"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// An ending is the kind of answer that a handshake got.
type ending int

const (
	accepted   ending = iota
	refused           // the server is there, and says no
	needsLogin        // it answered 401
	unclear           // a plain 404 or a 2xx without the response, as from a gateway or a captive portal
	away              // a network error, or a status that says to come back
)

func endingOf(a connection.Answer) ending {
	if a.Response.ResultObject() != nil {
		return accepted
	}
	cause, status := a.Reply.Outcome().Err, a.Reply.Status()
	isServers := a.Response.Err().Code != resilientmcp.CodeTransportFailure
	var httpErr *resilientmcp.HTTPError
	switch {
	case status == http.StatusUnauthorized:
		return needsLogin
	case errors.As(cause, &httpErr) && fault.SaysMethodUnknown(status, httpErr.BodyPrefix()):
		return refused
	case status >= http.StatusInternalServerError, fault.IsPassing4xx(status):
		return away
	case isServers, cause == nil, errors.As(cause, new(*httpsse.EndpointError)), errors.Is(cause, upstream.ErrProxyLogin):
		return refused
	case status == http.StatusNotFound, status/100 == 2, errors.Is(cause, fault.ErrAttemptTimeout):
		return unclear
	case status == 0:
		return away
	}
	return refused
}

// isTrouble reports whether the server may answer otherwise later, with nothing changed on our side.
func (e ending) isTrouble() bool { return e == unclear || e == away }

// refusesInitialize reports whether a is how a server of the stateless protocol alone answers that request.
func refusesInitialize(a connection.Answer) bool {
	code := a.Response.Err().Code
	return wire.IsStatelessCode(code) || code == jsonrpc.CodeMethodNotFound
}
