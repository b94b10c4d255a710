package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// An exchange is the ReverseProxy's transport for one request of a client's. It
// makes a response of every failure.
type exchange struct {
	proxy            *Proxy
	sent             wire.Payload
	clientAuthorized bool // the request came with an Authorization of its own
}

func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	reconnected := req.Method == http.MethodGet && x.proxy.clients.reconnects(req.Header)
	reply := x.proxy.client.Send(req.Context(), relay.Request{Method: req.Method, Header: req.Header, Payload: x.sent})
	resp := reply.Response
	if resp != nil && !reply.OK() {
		reply.Redact()
	}
	if reply.OK() && x.sent.IsHandshake() {
		x.proxy.clients.noteHandshake(x.sent, resp.Header)
	}
	switch {
	case resp == nil, resp.StatusCode/100 == 3:
		return x.failure(req.Context(), reply), nil
	case !reply.OK() && !x.clientAuthorized && reply.LoginAdvice() != "":
		return x.failure(req.Context(), reply), nil
	case !reply.OK() && x.sent.IsHandshake() && reply.Advice() != "":
		return x.failure(req.Context(), reply), nil
	case !reply.OK() && resp.StatusCode < 500 && resp.StatusCode != http.StatusTooManyRequests:
		// The client acts on these: it logs in, or tells the server's protocol.
		return resp, nil
	case !reply.OK():
		return x.failure(req.Context(), reply), nil
	case wire.IsStream(resp):
		resp.Body = x.relayStream(reply, reconnected)
		resp.ContentLength = -1
		resp.Header.Del("Content-Length")
		return resp, nil
	case reply.Outcome().Err != nil && x.sent.HasRequest() && x.sent.Method() != "":
		// The transport has made this response, which holds the request's error.
		return x.failure(req.Context(), reply), nil
	}
	return resp, nil
}

// failure returns the response to a request that failed.
func (x *exchange) failure(ctx context.Context, reply *relay.Reply) *http.Response {
	failure := reply.Failure()
	clientLeft := errors.Is(context.Cause(ctx), context.Canceled)
	if !reply.OK() && !clientLeft {
		x.proxy.client.Logger.Warn("resilientmcp: request failed", "error", failure.Message)
	}
	header := http.Header{}
	if reply.Response != nil {
		header = reply.Response.Header
		header.Del("Location") // a client that followed it would bypass the proxy
	}
	if seconds := reply.RetryAfterSeconds(); seconds > 0 && header.Get("Retry-After") == "" {
		header.Set("Retry-After", strconv.FormatInt(seconds, 10))
	}

	status := x.statusOfFailure(reply)
	var body []byte
	if status != http.StatusAccepted {
		body = x.sent.ErrorResponse(failure)
		header.Set("Content-Type", mcp.JSON)
	}
	header.Set("Content-Length", strconv.Itoa(len(body)))
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body))}
}

// statusOfFailure gives an error status to a handshake, and puts the failure of
// any other message in band, since an error status ends a Python client's session.
func (x *exchange) statusOfFailure(reply *relay.Reply) int {
	status := reply.Status()
	inBand := len(x.sent.Messages) > 0 && !x.sent.IsHandshake()
	switch {
	case reply.LoginAdvice() != "" && !x.proxy.ownsLogin():
		return status // the client may have a login of its own
	case inBand && x.sent.HasRequest():
		return http.StatusOK
	case inBand:
		return http.StatusAccepted
	case status >= 400:
		return status
	case reply.OK() && x.sent.Method() == mcp.Discover:
		return status // the transport lets the client fall back
	}
	return http.StatusBadGateway
}
