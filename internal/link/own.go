package link

import (
	"bytes"
	"context"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// An ownCall is one request of the transport's own. It implements [attempt.Owner].
type ownCall struct {
	attempt.Series
	witness witness
	isLook  bool

	failure  *fault.Failure // failure is nil if the server has answered.
	refusals int            // refusals counts the known refusals after which it was resent.

	value     []byte // value is the response's result, or its error member.
	rpc       *jsonrpc.Error
	sessionID string
}

// attempt sends the request once, and reads its reply up to the response.
func (c *ownCall) attempt(ctx context.Context) *fault.Failure {
	c.witness.sending()
	x, f := c.Send(ctx, c, false)
	if f == nil {
		f = c.read(x)
	}
	if f != nil {
		// A check's refusal is no new sign, for the request that prompted it has raised one.
		if c.witness.counts(f) && (c.isLook || f.Suspicion == fault.NoSuspicion) {
			c.witness.failed(f, c.isLook)
		}
		x.Fail(f)
		return f
	}
	if c.value != nil && !fault.SpeaksOfSession(c.rpc) {
		c.witness.answered()
	}
	if admission := &c.Endpoint.Admission; admission.Troubled() {
		admission.Answered(endpoint.Lane{})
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
		return lookTimeout - time.Since(c.Latest.SentAt), fault.ErrLookUnanswered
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
		s.Hints().Forget()
	}
	if m.ID != "" && s != nil && c.Request.Kind != request.Handshake {
		s.Listening.Ask(c.Binding.InboundMessage(m, data, nil))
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
