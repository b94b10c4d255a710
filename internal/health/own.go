package health

import (
	"bytes"
	"context"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// A manner says how hard one of the transport's own requests tries.
type manner struct {
	isLook  bool
	resends bool // It is resent after a failure that may pass.
	seeks   bool // It is resent at once after a known refusal, which may be the wrong replica's.
}

// An ownCall is one request of the transport's own. It implements [attempt.Owner].
type ownCall struct {
	attempt.Series
	manner

	failure  *fault.Failure // failure is nil if the server has answered.
	refusals int            // refusals counts the known refusals after which it was resent.

	value     []byte // value is the response's result, or its error member.
	rpc       *jsonrpc.Error
	sessionID string
}

// send takes a request for generation g, which may be nil, to its end.
func (k *Keeper) send(ctx context.Context, req *request.Request, g *session.Generation, how manner) *ownCall {
	c := &ownCall{Series: attempt.Series{Path: k.Path, Request: req, Record: report.New(k.Reporter, req)}, manner: how}
	c.Binding.BindOwn(k.Session, g, req, k.began)
	lane := endpoint.Lane{Credentials: c.Credentials(), Method: req.Subject(), Own: true}
	retrier := retry.New(&k.Policy.Retry, req, &c.Record, &k.Endpoint.Admission, lane, time.Time{})
	defer retrier.Leave()
	for {
		f := c.attempt(ctx)
		c.failure = f
		if f == nil {
			retrier.Answered()
			return c
		}
		c.Record.Failed(c.Record.Add(f))
		switch {
		case f.Suspicion() == fault.KnownRefusal && how.seeks && c.refusals < ReplicaTries:
			c.refusals++
			c.Record.Emit(report.EventResend, f, 0)
		case !how.resends, f.Cause() == fault.CauseAborted, f.Cause() == fault.CauseLost, f.Cause() == fault.CauseResponse:
			return c
		case f.Retry() == fault.Immediate && c.Record.Attempts() <= ReplicaTries:
			c.Record.Emit(report.EventResend, f, 0)
		case retrier.Wait(ctx, f) != nil:
			if err := request.ContextError(ctx); err != nil {
				c.failure = fault.Interrupted(err)
			}
			return c
		}
		if !f.NotRun() && !f.LacksOnlyTrust() {
			req.Rename()
		}
	}
}

// attempt sends the request once, and reads its reply up to the response.
func (c *ownCall) attempt(ctx context.Context) *fault.Failure {
	witness := NewWitness(c.Endpoint, &c.Binding, c.Request)
	x, f := c.Send(ctx, c, false)
	if f == nil {
		f = c.read(x)
	}
	if f != nil {
		// A check's refusal is no new sign, for the request that prompted it has raised one.
		if !x.SentAt.IsZero() && (c.isLook || f.Suspicion() == fault.NoSuspicion) {
			witness.Failed(f)
		}
		x.Fail(f)
		return f
	}
	if c.value != nil && !fault.SpeaksOfSession(c.rpc) {
		witness.Answered()
	}
	c.sessionID = mcp.Header(x.Response.Header, mcp.HeaderSession)
	x.Answered.Store(true)
	x.Discard()
	return nil
}

func (c *ownCall) read(x *attempt.Attempt) *fault.Failure {
	switch {
	case mcp.IsRedirect(x.Response):
		return x.Judge()
	case len(c.Request.Pending.All) == 0:
		return x.ReadReceipt()
	}
	f := x.ReadHead(false)
	if f == nil && x.Framed {
		f = x.ReadAhead(func([]byte) bool { return false })
	}
	return f
}

func (c *ownCall) Limit() (time.Duration, error) {
	switch {
	case c.isLook:
		return LookTimeout - time.Since(c.Latest.SentAt), fault.ErrLookUnanswered
	case c.Policy.AttemptTimeout > 0:
		return c.Policy.AttemptTimeout, fault.ErrAttemptTimeout
	}
	return 0, nil
}

// Message passes a question on to the listening stream, for only the client can answer it.
func (c *ownCall) Message(m *jsonrpc.Message, data []byte) []byte {
	c.Latest.ResetClock()
	s := c.Binding.Session
	if m.Method == mcp.ToolsChanged && s != nil {
		c.Binding.ForgetHints()
	}
	if m.ID != "" && s != nil && c.Request.Kind != request.Handshake {
		s.Listening.Post(bytes.Clone(c.Binding.InboundMessage(m, data, nil)))
	}
	return nil
}

func (c *ownCall) Answer(_ *request.PendingRequest, value []byte, rpc *jsonrpc.Error) []byte {
	c.value, c.rpc = bytes.Clone(value), rpc
	return nil
}

func (c *ownCall) IsRepeatable() bool       { return true }
func (c *ownCall) Position(*sse.Event) bool { return false }
func (c *ownCall) WillResume() bool         { return false }
func (c *ownCall) Repaired(what string)     { c.Record.EmitRepair(what) }
