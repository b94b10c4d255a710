package resilientmcp

import (
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/send"
	"github.com/resilientmcp/resilientmcp/internal/stream"
)

// A delivery turns what becomes of one call into what RoundTrip returns.
type delivery struct {
	call   *send.Call
	origin *http.Request // origin is the client's own.
}

// serve takes any call but a handshake to its response.
func (d delivery) serve() (*http.Response, error) {
	c, r := d.call, d.call.Request
	switch r.Kind {
	case request.GETStream:
		rest := send.ResumeAbandoned(c)
		if rest != nil {
			return d.NewStream(rest), nil
		}
		return d.opened(stream.Listen(c, d))
	case request.Subscription:
		return d.opened(stream.Subscribe(c, d))
	case request.Delete:
		return d.endSession(), nil
	}
	if r.IsResponse() {
		return d.deliver(send.Answer(r.HTTP.Context(), c))
	}
	return d.deliver(c.Send(r.HTTP.Context()))
}

// deliver returns the response for the end of the retry loop.
func (d delivery) deliver(x *attempt.Attempt, f *fault.Failure) (*http.Response, error) {
	if f != nil {
		defer d.call.End()
		d.call.Record.GiveUp(f)
		return d.Fail(f)
	}
	resp := d.Adopt(x)
	resp.Body = send.NewBody(d.call, x)
	if mcp.IsRedirect(resp) {
		_ = resp.Body.Close()
		mcp.WithoutBody(resp) // It may quote the URL.
	}
	return resp, nil
}

// endSession serves the client's DELETE, which must not fail its Close.
func (d delivery) endSession() *http.Response {
	defer d.call.End()
	x := send.EndSession(d.call)
	if x == nil {
		return d.newReply(http.StatusNoContent, nil)
	}
	defer x.Release()
	return mcp.WithoutBody(d.Adopt(x))
}

// Adopt returns the server's response with a head that fits what the client will
// read. The caller replaces its body.
func (d delivery) Adopt(x *attempt.Attempt) *http.Response {
	resp := x.HandOver()
	resp.Request = d.origin
	if mcp.IsRedirect(resp) {
		resp.Request = markRedirected(d.origin, d.call.Request.Kind)
	}
	d.call.Binding.ShowClient(resp.Header)
	if d.call.Request.Kind == request.OAuth || !x.Whole && !x.Framed {
		return resp
	}
	mediaType, length := mcp.JSON, int64(len(x.Ready))
	if x.Framed {
		mediaType, length = mcp.SSE, -1
	}
	// Some SDKs need the type in lower case, and they differ on statuses other than 200.
	if label, _, _ := strings.Cut(mcp.Header(resp.Header, "Content-Type"), ";"); label != mediaType {
		resp.Header.Set("Content-Type", mediaType)
	}
	if resp.StatusCode != http.StatusOK {
		resp.StatusCode, resp.Status = http.StatusOK, "200 OK"
	}
	if resp.ContentLength >= 0 && resp.ContentLength != length {
		resp.ContentLength = length
		resp.Header.Del("Content-Length")
	}
	return resp
}

// Fail gives each kind of request the failure that its client handles well.
func (d delivery) Fail(f *fault.Failure) (*http.Response, error) {
	r := d.call.Request
	f = d.call.Record.Describe(f)
	switch {
	case d.keepsStatus(f):
		return d.passStatus(f), nil
	case f.Cause == fault.CauseAborted, f.IsRefusedRedirect(), r.Kind.Negotiates():
		if mayHoldSecret(r.HTTP.URL) {
			return d.inPlaceOfError(f), nil
		}
		return nil, asError(f)
	case len(r.Pending.All) == 0:
		return d.newReply(http.StatusAccepted, nil), nil
	}
	return d.newReply(http.StatusOK, d.errorResponses(f)), nil
}

// keepsStatus reports whether the client acts on the status of f.
func (d delivery) keepsStatus(f *fault.Failure) bool {
	switch {
	case f.Cause == fault.CauseLost:
		return !d.call.Link.CanRecover()
	case f.Status/100 == 4 && f.Status != http.StatusTooManyRequests && d.call.Request.Kind.Negotiates():
		return true
	}
	return f.Cause == fault.CauseActionable
}

func (d delivery) errorResponses(f *fault.Failure) []byte {
	return jsonrpc.Join(d.call.ErrorResponses(f), d.call.Request.Batch)
}

// passStatus returns the server's status and headers, with only as much of its
// body as a client acts on.
func (d delivery) passStatus(f *fault.Failure) *http.Response {
	r, secrets := d.call.Request, d.call.Secrets()
	var body []byte
	mediaType := mcp.JSON
	switch {
	case f.IsChallenge() && r.Pending.Open() > 0:
		// This keeps go-sdk's session open when logging in cannot help.
		body = d.errorResponses(f)
	case f.IsChallenge() && r.Kind == request.Message:
		body = jsonrpc.NewError(`"notification"`, f.ErrorMember(secrets)) // go-sdk needs some id.
	case f.RPC != nil && r.Kind != request.OAuth:
		id := f.RPCID
		if req := r.Pending.Find(id); req != nil {
			id = req.ID
		}
		body = jsonrpc.NewError(id, jsonrpc.Encode(secrets.RedactError(f.RPC)))
	default:
		body, mediaType = oauthErrorBody(f.Body, secrets)
	}
	h := f.Header.Clone()
	if h == nil {
		h = http.Header{}
	}
	h.Del("Content-Encoding")
	h.Set("Content-Length", strconv.Itoa(len(body)))
	mcp.SetHeader(h, "Content-Type", mediaType)
	h.Del("Set-Cookie") // The call has kept them.
	d.call.Binding.ShowClient(h)
	return mcp.NewResponse(d.origin, f.Status, h, body)
}

// newReply returns a response of the transport's own, with a JSON body or none.
func (d delivery) newReply(status int, body []byte) *http.Response {
	h := http.Header{}
	d.call.Binding.ShowClient(h)
	if body != nil {
		h.Set("Content-Type", mcp.JSON)
	}
	return mcp.NewResponse(d.origin, status, h, body)
}

// NewStream returns an event stream of the transport's own.
func (d delivery) NewStream(body io.ReadCloser) *http.Response {
	resp := mcp.NewResponse(d.origin, http.StatusOK, http.Header{"Content-Type": {mcp.SSE}, "Cache-Control": {"no-cache"}}, nil)
	resp.Body, resp.ContentLength = body, -1
	return resp
}
