package send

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

// This file makes the request that an exchange gives the base transport.

// newRequest returns the request as the server must get it.
func newRequest(x *Exchange) (*http.Request, *fault.Failure) {
	c := x.call
	var guard conntrace.ReplayGuard
	if !x.resumed {
		guard = conntrace.NewReplayGuard(c.baseKind(), c.Endpoint.HTTPVersion(), c.Request, c.isRepeatable)
	}
	hasTimeout := x.resetClock()
	ctx := newContext(x, hasTimeout || guard.NeedsCancel(), guard)
	if x.resumed {
		req := c.Request.Template().WithContext(ctx)
		req.Method = http.MethodGet
		req.Header.Set("Accept", mcp.SSE)
		translateHeader(x, req)
		return req, nil
	}

	req := c.Request.HTTP.WithContext(ctx)
	translateHeader(x, req)
	body, f := c.Binding.OutboundBody()
	if f != nil {
		return nil, f
	}
	if body != nil {
		request.SetBody(req, body)
	} else {
		err := c.Request.Body.Attach(req)
		if err != nil {
			return nil, fault.Interrupted(err)
		}
	}
	guard.Apply(req, &x.trace)
	return req, nil
}

// translateHeader gives req a header of its own if it needs a different one.
func translateHeader(x *Exchange, req *http.Request) {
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
	x.call.Binding.OutboundHeader(req.Method, set)

	// The reply must be read. Without this header net/http asks for gzip, and undoes it.
	x.decodes = mcp.HasCoding(req.Header, "Accept-Encoding")
	if x.decodes {
		set("Accept-Encoding", "")
	}
}

// newContext returns the context for the base. Closing x ends it if it is cancellable.
func newContext(x *Exchange, cancellable bool, guard conntrace.ReplayGuard) context.Context {
	c, ctx := x.call, x.ctx
	var cancel context.CancelFunc
	switch {
	case ctx.Done() != nil && c.Request.Pending.Open() > 0 && c.Stream == nil && c.Endpoint.HTTPVersion() != endpoint.HTTP2:
		ctx, cancel = detach(ctx, x.answered.Load)
	case cancellable:
		ctx, cancel = context.WithCancel(ctx)
	}
	if cancel != nil {
		x.OnClose(cancel)
	}
	direct := c.baseKind() == conntrace.Direct
	ctx = httptrace.WithClientTrace(ctx, x.trace.Start(guard, idleRule(x), direct, cancel))
	if !direct {
		ctx = context.WithValue(ctx, attemptKey{}, c.Request.HTTP.URL)
	}
	return ctx
}

// idleRule says which idle connections the attempt must not take.
func idleRule(x *Exchange) conntrace.IdleRule {
	c, req := x.call, x.call.Request
	if c.Endpoint.HTTPVersion() != endpoint.HTTP1 || !req.Body.Replayable() {
		return conntrace.IdleRule{}
	}
	isPOST := req.HTTP.Method == http.MethodPost && !x.resumed
	isWrite := isPOST && !req.SafeOAuth && (req.HasWrite() || !mcp.IsRead(req.Method()))
	return conntrace.IdleRule{Idle: &c.Endpoint.Idle, IsWrite: isWrite}
}
