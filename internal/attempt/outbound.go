package attempt

import (
	"context"
	"net/http"
	"net/http/httptrace"

	"github.com/resilientmcp/resilientmcp/internal/conntrace"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// This file makes the request that an attempt gives the base transport.

// newRequest returns the request as the server must get it.
func newRequest(x *Attempt) (*http.Request, *fault.Failure) {
	s := x.series
	var guard conntrace.ReplayGuard
	if !x.Resumes {
		guard = conntrace.NewReplayGuard(s.baseKind(), s.Endpoint.HTTPVersion(), s.Request, x.owner.IsRepeatable)
	}
	ctx := newContext(x, guard)
	if x.Resumes {
		req := s.Request.Template().WithContext(ctx)
		req.Method = http.MethodGet
		req.Header.Set("Accept", mcp.SSE)
		translateHeader(x, req)
		return req, nil
	}

	req := s.Request.HTTP.WithContext(ctx)
	translateHeader(x, req)
	body, f := s.Binding.OutboundBody()
	if f != nil {
		return nil, f
	}
	if body != nil {
		request.SetBody(req, body)
	} else {
		err := s.Request.Body.Attach(req)
		if err != nil {
			return nil, fault.Interrupted(err)
		}
	}
	guard.Apply(req, &x.trace)
	return req, nil
}

// translateHeader gives req a header of its own if it needs a different one.
func translateHeader(x *Attempt, req *http.Request) {
	shared := true
	set := func(name, value string) {
		if mcp.Header(req.Header, name) == value {
			return
		}
		if shared {
			req.Header, shared = req.Header.Clone(), false
		}
		mcp.SetHeader(req.Header, name, value)
	}
	x.series.Binding.OutboundHeader(req.Method, set)

	// The reply must be read. Without this header net/http asks for gzip, and undoes it.
	if mcp.HasCoding(req.Header, "Accept-Encoding") {
		set("Accept-Encoding", "")
	}
}

// newContext returns the context for the base. Closing x ends it, for closing a body does not
// end a Read of it since Go 1.27.
func newContext(x *Attempt, guard conntrace.ReplayGuard) context.Context {
	s, ctx := x.series, x.ctx
	var cancel context.CancelFunc
	if ctx.Done() != nil && s.Request.Pending.Open() > 0 && !s.Request.Kind.Listens() && s.Endpoint.HTTPVersion() != endpoint.HTTP2 {
		ctx, cancel = detach(ctx, x.Answered.Load)
	} else {
		ctx, cancel = context.WithCancel(ctx)
	}
	x.OnClose(cancel)
	direct := s.baseKind() == conntrace.Direct
	ctx = httptrace.WithClientTrace(ctx, x.trace.Start(guard, idleRule(x), direct, cancel))
	if !direct {
		ctx = context.WithValue(ctx, attemptKey{}, s.Request.HTTP.URL)
	}
	return ctx
}

// idleRule says which idle connections the attempt must not take.
func idleRule(x *Attempt) conntrace.IdleRule {
	s, req := x.series, x.series.Request
	if s.Endpoint.HTTPVersion() != endpoint.HTTP1 || !req.Body.Replayable() {
		return conntrace.IdleRule{}
	}
	isPOST := req.HTTP.Method == http.MethodPost && !x.Resumes
	isWrite := isPOST && !req.SafeOAuth && (req.HasWrite() || !mcp.IsRead(req.Method()))
	return conntrace.IdleRule{Idle: &s.Endpoint.Idle, IsWrite: isWrite}
}
