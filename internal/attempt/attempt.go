package attempt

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
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

var errNoResponse = errors.New("resilientmcp: the base transport returned neither a response nor an error")

// An Attempt is one request to the base transport, and its response. If its Reader is neither
// whole nor framed, the body is not the transport's to read.
type Attempt struct {
	reply.Reader
	Response *http.Response // Response is nil if none came, and once a message's client reads it as a stream.
	Resumes  bool           // Resumes is true if it asks for the rest of a reply.
	SentAt   time.Time      // SentAt is zero unless the base has been given the request.

	// Answered is set by the owner once every request has its response. The connection is then
	// worth a moment's wait.
	Answered atomic.Bool

	series *Series
	owner  Owner
	ctx    context.Context
	trace  conntrace.Trace
}

// run gets x a 2xx or a redirect. With continues, it does not count as another attempt.
func (x *Attempt) run(continues bool) *fault.Failure {
	s := x.series
	if err := x.ctx.Err(); err != nil {
		return fault.Interrupted(err)
	}
	req, f := newRequest(x)
	if f != nil {
		return f
	}
	x.SentAt = time.Now()
	x.ResetClock()
	s.Record.Sending(continues)
	f = x.roundTrip(req)
	if f != nil {
		return f
	}

	resp := x.Response
	s.sent = resp.Request
	s.Record.Received(resp.StatusCode, resp.Header)
	s.Endpoint.NoteResponse(resp)
	s.Endpoint.Idle.NoteResponse(resp.Header, x.SentAt)
	s.Binding.KeepCookies(resp.Header)
	switch {
	case resp.StatusCode/100 == 2:
		x.Init(x.ctx, resp, s.Request, s.Policy.MaxMessageSize, x.owner)
		x.Doubts = !x.Resumes && s.Request.Kind == request.Message && s.Binding.ServerID() != ""
	case !mcp.IsRedirect(resp):
		return x.Judge()
	}
	return nil
}

// ResetClock starts the wait for the server's next message.
func (x *Attempt) ResetClock() { x.Limit(x.owner.Limit()) }

func (x *Attempt) roundTrip(req *http.Request) *fault.Failure {
	var err error
	x.Await(func() io.ReadCloser {
		x.Response, err = x.series.Base.RoundTrip(req)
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
func (x *Attempt) Judge() *fault.Failure {
	s, req := x.series, x.series.Request
	body, whole := x.ReadBriefly()
	protocol := s.Endpoint.Protocol()
	negotiates := req.Kind.Negotiates()
	return fault.Judge(fault.Question{
		Method:      req.Method(),
		IsOAuth:     req.Kind == request.OAuth,
		Negotiates:  negotiates,
		HasSession:  !negotiates && s.Binding.ServerID() != "" && (s.Binding.Session != nil || protocol != endpoint.Redirects),
		Established: protocol == endpoint.Streamable || req.IsOwn || s.Binding.ClientID != "",
		IsOwnID:     req.Pending.Has,
		Gateways:    s.Policy.Gateways,
	}, fault.Answer{Status: x.Response.StatusCode, Header: x.Response.Header, Body: body, Truncated: !whole, Received: time.Now()})
}

// HandOver returns the response for the client, which may change it while x is still being read.
func (x *Attempt) HandOver() *http.Response {
	s, resp, kind := x.series, x.Response, x.series.Request.Kind
	switch {
	case x.Framed && kind == request.Message:
		var kept http.Header
		if s.Record.IsFollowed() {
			kept = fault.RequestIDHeader(resp.Header)
		}
		x.UseHeader(kept)
		s.Record.Received(resp.StatusCode, kept)
		x.Response = nil
	case x.Framed, kind.Listens():
		own := *resp
		resp, own.Header = &own, own.Header.Clone()
	}
	return resp
}

// TimedOut reports whether the attempt timeout has ended x in f, after the server may have got it.
func (x *Attempt) TimedOut(f *fault.Failure) bool {
	return errors.Is(f.Err, fault.ErrAttemptTimeout) && x.series.Request.Kind != request.GETStream && !f.NotRun()
}

// Fail releases an attempt that has ended in f, and undoes what it leaves behind.
func (x *Attempt) Fail(f *fault.Failure) {
	x.Release()
	if x.Response != nil {
		x.series.Binding.HideCookies(x.Response.Header)
	}
	if x.TimedOut(f) || f.Status == http.StatusMisdirectedRequest {
		x.retireConnection()
	}
}

// Discard releases an attempt. If it has been answered and its stream has yet to
// end, that is awaited in the background, to save the connection.
func (x *Attempt) Discard() {
	if x.Ended() || !x.Framed || !x.Answered.Load() {
		x.Release()
		return
	}
	go func() {
		x.Drain()
		x.Release()
	}()
}

// retireConnection keeps the endpoint's later requests off the attempt's connection, which may
// have gone silent, and off those that are idle now. Calls in progress are not harmed.
func (x *Attempt) retireConnection() {
	s := x.series
	if !s.Endpoint.Idle.Retire(x.SentAt) {
		return
	}
	if s.Endpoint.HTTPVersion() == endpoint.HTTP2 || x.trace.UsedHTTP2() {
		conntrace.CloseAfterUse(x.ctx, s.Base, s.Request.HTTP)
	}
}
