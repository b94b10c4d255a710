package send

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/conntrace"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/health"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// maxReadAhead bounds what is held back of a handshake's stream before its response.
const maxReadAhead = 64 << 10

var errNoResponse = errors.New("resilientmcp: the base transport returned neither a response nor an error")

// An Exchange is one request to the base transport, and its response. If its
// Reader is neither whole nor framed, the body is not the transport's to read.
type Exchange struct {
	reply.Reader
	Response *http.Response // Response is nil if none came, and once a message's client reads it as a stream.
	Witness  health.Witness

	call     *Call
	ctx      context.Context
	began    time.Time
	resumed  bool // resumed is true if it asks for the rest of a reply.
	redials  bool // redials is true if it stands in for one whose connection was dropped unused.
	decodes  bool // The client has offered to undo a content coding.
	asked    bool // The server has sent a request of its own.
	sent     bool // The base has been given the request.
	trace    conntrace.Trace
	answered atomic.Bool // Every request has its response. See detach.
}

// run gets x a reply, or a redirect for the client.
func (x *Exchange) run(ctx context.Context) *fault.Failure {
	c := x.call
	x.ctx, x.began = ctx, time.Now()
	if err := ctx.Err(); err != nil {
		return fault.Interrupted(err)
	}
	req, f := newRequest(x)
	if f != nil {
		return f
	}
	x.Witness = health.NewWitness(c.Endpoint, &c.Binding, c.Request, c.role)
	x.sent = true
	c.Record.Sending(x.resumed || x.redials)
	if !x.resumed {
		c.running = runningAttempt{active: true, generation: c.Binding.GenerationNumber()}
	}
	f = x.roundTrip(req)
	if f != nil {
		return f
	}

	resp := x.Response
	c.sent = resp.Request
	c.Record.Received(resp.StatusCode, resp.Header)
	c.Endpoint.NoteResponse(resp)
	c.Endpoint.Idle.NoteResponse(mcp.Header(resp.Header, "Keep-Alive"), x.began)
	c.Binding.KeepCookies(resp.Header)
	switch {
	case resp.StatusCode/100 == 2:
		if x.resumed {
			c.replicaTries = 0
		}
		return x.readHead()
	case mcp.IsRedirect(resp) && c.role == health.ForClient && !c.streaming:
		return passRedirect(x)
	}
	return x.Judge()
}

// HandOver returns the response for the client, which may change it while x is still being read.
func (x *Exchange) HandOver() *http.Response {
	c, resp := x.call, x.Response
	switch {
	case x.Framed && c.Request.Kind == request.Message:
		var kept http.Header
		if c.Record.IsFollowed() {
			kept = fault.RequestIDHeader(resp.Header)
		}
		x.UseHeader(kept)
		c.Record.Received(resp.StatusCode, kept)
		x.Response = nil
	case x.Framed, c.Stream != nil:
		own := *resp
		resp, own.Header = &own, own.Header.Clone()
	}
	return resp
}

// resetClock bounds the wait for the server's next message, and reports whether
// there is a bound.
func (x *Exchange) resetClock() bool {
	c := x.call
	var limit time.Duration
	var cause error
	switch {
	case c.role == health.ForLook:
		limit, cause = health.LookTimeout-time.Since(x.began), fault.ErrLookUnanswered
	case x.resumed:
		limit, cause = c.resumer.Limit()
	case c.Stream != nil && c.Stream.SilenceLimit() > 0:
		limit, cause = c.Stream.SilenceLimit(), fault.ErrSilent
	case c.Policy.AttemptTimeout > 0:
		limit, cause = c.Policy.AttemptTimeout, fault.ErrAttemptTimeout
	}
	// A client that tires of its probe falls back, so it must hear of the fault first.
	if c.Record.LastFault() != nil && c.Request.Method() == mcp.Discover {
		if until := c.resendsUntil(); !until.IsZero() && (cause == nil || time.Until(until) < limit) {
			limit, cause = time.Until(until), fault.ErrResendsOver
		}
	}
	x.Limit(limit, cause)
	return cause != nil
}

func (x *Exchange) roundTrip(req *http.Request) *fault.Failure {
	var err error
	x.Await(func() io.ReadCloser {
		x.Response, err = x.call.Base.RoundTrip(req)
		if err != nil || x.Response == nil {
			x.Response = nil
			return nil
		}
		if x.Response.Body == nil {
			x.Response.Body = http.NoBody
		}
		return x.Response.Body
	})
	if x.Response != nil {
		if x.Response.Header == nil {
			x.Response.Header = http.Header{}
		}
		return nil
	}

	var ended *fault.Failure
	if ctxErr := request.ContextError(x.ctx); ctxErr != nil {
		ended = fault.Aborted(ctxErr)
	} else if cause := x.Expired(); cause != nil {
		ended = fault.Expired(cause)
	}
	trace, stopped := x.trace.Result()
	if stopped {
		err = fault.ErrReplay
	}
	return fault.JudgeError(cmp.Or(err, errNoResponse), ended, trace)
}

// Judge reads the start of a response that the client will not get, and says what it proves.
func (x *Exchange) Judge() *fault.Failure {
	c, kind := x.call, x.call.Request.Kind
	body, whole := x.ReadBriefly()
	protocol := c.Endpoint.Protocol()
	negotiates := kind.Negotiates()
	return fault.Judge(fault.Question{
		Method:      c.Request.Method(),
		IsOAuth:     kind == request.OAuth,
		Negotiates:  negotiates,
		HasSession:  !negotiates && c.Binding.ServerID() != "" && (c.Binding.Session != nil || protocol != endpoint.Redirects),
		Established: protocol == endpoint.Streamable || c.role != health.ForClient || c.Binding.ClientID() != "",
		IsOwnID:     c.Request.Pending.Has,
		Gateways:    c.Policy.Gateways,
	}, fault.Answer{Status: x.Response.StatusCode, Header: x.Response.Header, Body: body, Truncated: !whole, Received: time.Now()})
}

// readHead checks a 2xx as far as it must before the client sees its headers.
func (x *Exchange) readHead() *fault.Failure {
	c, req := x.call, x.call.Request
	x.Init(x.ctx, x.Response, req, c.Policy.MaxMessageSize, (*hooks)(x))
	var f *fault.Failure
	switch {
	case req.Kind == request.GETStream:
		return x.ReadListening()
	case req.Kind == request.OAuth:
		f = x.ReadOpaque()
	case len(req.Pending.All) == 0:
		f = x.ReadReceipt()
	case x.isForClientToDecode():
	default:
		return x.readResponse()
	}
	if f == nil {
		x.noteAnswered()
	}
	return f
}

// isForClientToDecode reports whether the reply is in a coding that the client has
// asked for, and can be handed to it unread.
func (x *Exchange) isForClientToDecode() bool {
	c := x.call
	isEncoded := x.decodes && mcp.HasCoding(x.Response.Header, "Content-Encoding")
	return isEncoded && c.role == health.ForClient && !c.streaming && !c.Request.Pending.Renamed()
}

func (x *Exchange) readResponse() *fault.Failure {
	c, req := x.call, x.call.Request
	if x.resumed {
		c.resumer.NoteHeaders()
		x.resetClock()
	}
	x.Doubts = !x.resumed && req.Kind == request.Message && c.Binding.ServerID() != ""
	f := x.ReadHead(c.streaming)
	if f == nil && x.Framed && (c.role != health.ForClient || req.Kind == request.Handshake) {
		f = x.ReadAhead(func(ahead []byte) bool {
			return c.role == health.ForClient && (x.asked || len(ahead) > maxReadAhead)
		})
	}
	switch {
	case f != nil && x.isHTTPSSEReceipt(f):
		c.Endpoint.SetProtocol(endpoint.HTTPSSE)
		x.noteAnswered()
		return nil
	case f == nil:
		x.failUnanswered()
	}
	return f
}

// isHTTPSSEReceipt reports whether a 2xx lacks the response because that comes on
// the client's GET stream, as it did in 2024-11-05. A handshake shows that, or a
// later request to an endpoint that has been forgotten.
func (x *Exchange) isHTTPSSEReceipt(f *fault.Failure) bool {
	c := x.call
	forgotten := c.Endpoint.Protocol() == endpoint.Unknown && f.Status() == http.StatusAccepted
	return (c.Request.Kind == request.Handshake || forgotten) && !x.Framed &&
		!mcp.Accepts(c.Request.HTTP.Header, mcp.SSE) && reply.IsAcknowledgement(f)
}

// Advance is the Reader's, with an error for each request that a whole reply leaves open.
func (x *Exchange) Advance() *fault.Failure {
	f := x.Reader.Advance()
	if f == nil {
		x.failUnanswered()
	}
	return f
}

// AcceptDoubted is the Reader's, with the same addition.
func (x *Exchange) AcceptDoubted() *fault.Failure {
	f := x.Reader.AcceptDoubted()
	if f == nil {
		x.failUnanswered()
	}
	return f
}

func (x *Exchange) failUnanswered() {
	if c, f := x.call, x.Unanswered; f != nil && c.Request.Pending.Open() > 0 {
		c.Record.GiveUp(c.Record.Add(f))
		x.Append(c.ErrorResponses(f))
	}
}

// noteAnswered reports that the server has answered all that the call asked.
func (x *Exchange) noteAnswered() {
	c := x.call
	x.answered.Store(true)
	c.Binding.NoteAnswered()
	c.queue.answered()
	if c.gate.guarded != nil {
		c.gate.guarded.Answered()
	}
	c.Record.Answered()
}

// witness notes what the failure of an exchange says of the endpoint and the session.
func (x *Exchange) witness(f *fault.Failure) {
	isPolling := f.IsOrderlyEnd() && x.call.isResumable()
	if x.sent && !isPolling {
		x.Witness.Failed(f)
	}
}

// fail releases an exchange that has ended in f, and undoes what it leaves behind.
func (x *Exchange) fail(f *fault.Failure) {
	c := x.call
	rejectsOpenStream := x.Framed && !x.Ended() && f.Cause() == fault.CauseReply && f.Retry() == fault.Final
	x.Release()
	if x.Response != nil {
		c.Binding.HideCookies(x.Response.Header)
	}
	timedOutAfterSend := errors.Is(f.Err(), fault.ErrAttemptTimeout) && c.Request.Kind != request.GETStream && !f.NotRun()
	if timedOutAfterSend || f.Status() == http.StatusMisdirectedRequest {
		x.retireConnection()
	}
	willResume := !x.resumed && c.isResumable()
	if rejectsOpenStream || timedOutAfterSend && !willResume {
		c.cancelRunning()
	}
}

// Discard releases an exchange. If it has been answered and its stream has yet to
// end, that is awaited in the background, to save the connection.
func (x *Exchange) Discard() {
	if x.Ended() || !x.Framed || !x.answered.Load() {
		x.Release()
		return
	}
	go func() {
		x.Drain()
		x.Release()
	}()
}

// retireConnection keeps the endpoint's later requests off the exchange's connection, which may
// have gone silent, and off those that are idle now. Calls in progress are not harmed.
func (x *Exchange) retireConnection() {
	c := x.call
	if !c.Endpoint.Idle.Retire(x.began) {
		return
	}
	if c.Endpoint.HTTPVersion() == endpoint.HTTP2 || x.trace.UsedHTTP2() {
		conntrace.CloseAfterUse(x.ctx, c.Base, c.Request.HTTP)
	}
}
