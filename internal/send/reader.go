package send

import (
	"bytes"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// maxReadAhead bounds what is held back of a handshake's stream before its response.
const maxReadAhead = 64 << 10

// A reader reads a call's replies for the client. It takes from them what later requests need,
// and translates what the client gets. It implements [attempt.Owner].
type reader struct {
	call     *Call
	asked    bool // The server has sent a request of its own on the latest reply.
	progress progressFilter
}

// readHead checks a 2xx or a redirect as far as it must before the client sees its headers.
func (r *reader) readHead(x *attempt.Attempt) *fault.Failure {
	c, req := r.call, r.call.Request
	var f *fault.Failure
	switch {
	case mcp.IsRedirect(x.Response) && c.streaming:
		return x.Judge()
	case mcp.IsRedirect(x.Response):
		return passRedirect(c, x)
	case req.Kind == request.GETStream:
		return x.ReadListening()
	case req.Kind == request.OAuth:
		f = x.ReadOpaque()
	case len(req.Pending.All) == 0:
		f = x.ReadReceipt()
	case r.isForClientToDecode(x):
	default:
		return r.readResponse(x)
	}
	if f == nil {
		r.noteAnswered()
	}
	return f
}

// isForClientToDecode reports whether the reply is in a coding that the client has
// asked for, and can be handed to it unread.
func (r *reader) isForClientToDecode(x *attempt.Attempt) bool {
	c := r.call
	isEncoded := mcp.HasCoding(x.Response.Header, "Content-Encoding") && mcp.HasCoding(c.Request.HTTP.Header, "Accept-Encoding")
	return isEncoded && !c.streaming && !c.Request.Pending.Renamed()
}

func (r *reader) readResponse(x *attempt.Attempt) *fault.Failure {
	c := r.call
	r.asked = false
	if x.Resumes {
		c.replicaTries = 0
		c.resumer.NoteHeaders()
		x.ResetClock()
	}
	f := x.ReadHead(c.streaming)
	if f == nil && x.Framed && c.Request.Kind == request.Handshake {
		f = x.ReadAhead(func(ahead []byte) bool { return r.asked || len(ahead) > maxReadAhead })
	}
	if f != nil && !x.Framed && r.isHTTPSSEReceipt(f) {
		c.Endpoint.SetProtocol(endpoint.HTTPSSE)
		r.noteAnswered()
		return nil
	}
	return r.complete(x, f)
}

// isHTTPSSEReceipt reports whether a 2xx lacks the response because that comes on
// the client's GET stream, as it did in 2024-11-05. A handshake shows that, or a
// later request to an endpoint that has been forgotten.
func (r *reader) isHTTPSSEReceipt(f *fault.Failure) bool {
	c := r.call
	forgotten := c.Endpoint.Protocol() == endpoint.Unknown && f.Status == http.StatusAccepted
	return (c.Request.Kind == request.Handshake || forgotten) && !mcp.Accepts(c.Request.HTTP.Header, mcp.SSE) && reply.IsAcknowledgement(f)
}

// complete returns f, in which a read of x has ended. If that is nil, it adds an error for each
// request that a whole reply to a batch leaves open.
func (r *reader) complete(x *attempt.Attempt, f *fault.Failure) *fault.Failure {
	if c := r.call; f == nil && x.Unanswered != nil && c.Request.Pending.Open() > 0 {
		c.Record.GiveUp(c.Record.Add(x.Unanswered))
		x.Append(c.ErrorResponses(x.Unanswered))
	}
	return f
}

// noteAnswered reports that the server has answered all that the call asked.
func (r *reader) noteAnswered() {
	c := r.call
	c.Latest.Answered.Store(true)
	c.Binding.NoteAnswered()
	c.queue.answered()
	if c.gate.guarded != nil {
		c.gate.guarded.Answered()
	}
	c.Record.Answered()
}

// awaitNext starts the clock for the next message, if one is awaited.
func (r *reader) awaitNext(isOwn bool) {
	c := r.call
	if c.resumer.WasCut() {
		c.resumer.NoteMessage(isOwn)
	}
	if c.Request.Pending.Open() > 0 && c.Stream == nil {
		c.Latest.ResetClock()
	}
}

func (r *reader) Limit() (limit time.Duration, cause error) {
	c := r.call
	switch {
	case c.Latest.Resumes:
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
	return limit, cause
}

func (r *reader) Message(m *jsonrpc.Message, data []byte) []byte {
	c := r.call
	r.asked = r.asked || m.ID != ""
	r.awaitNext(!mcp.ConcernsSession(m.Method))
	if m.Method == mcp.ToolsChanged && c.Policy.TrustHints {
		c.Binding.Hints().Forget()
	}

	var asker session.Asker
	if c.body.call != nil {
		asker = &c.body
		c.body.noteMessage(m)
	}
	msg := c.Binding.InboundMessage(m, data, asker)
	switch {
	case c.Stream != nil:
		return c.Stream.Message(c.Latest.EventID(), m.Method, msg)
	case m.Method == mcp.Progress && !r.progress.note(msg):
		return nil
	}
	return msg
}

func (r *reader) Answer(req *request.PendingRequest, value []byte, rpc *jsonrpc.Error) []byte {
	c := r.call
	r.awaitNext(true)
	c.Record.NoteResponse(rpc != nil)
	if c.Stream == nil && !fault.SpeaksOfSession(rpc) {
		c.Link.ReportAnswer()
	}
	if c.Request.Kind == request.Handshake {
		c.Result = bytes.Clone(value)
	}
	learn(c, req, value, rpc)
	if c.Request.Pending.Open() == 0 {
		r.noteAnswered()
	}
	if c.Stream != nil {
		return c.Stream.Response(value, rpc != nil)
	}
	return value
}

func (r *reader) Position(ev *sse.Event) (changed bool) {
	c := r.call
	if c.Stream != nil {
		c.Stream.Position(ev.Retry, ev.HasID && ev.ID != c.Binding.Cursor.ID)
	} else {
		c.expectResume()
		c.resumer.NotePosition(ev)
	}
	if c.Request.Kind == request.GETStream {
		c.Latest.Limit(0, nil) // The stream is not silent.
	}
	return ev.HasID && c.Binding.InboundEvent(ev)
}

func (r *reader) WillResume() bool {
	c := r.call
	return c.isResumable() || c.Request.Kind == request.GETStream && c.Binding.Cursor.ID != ""
}

func (r *reader) Repaired(what string) { r.call.Record.EmitRepair(what) }
func (r *reader) IsRepeatable() bool   { return r.call.isRepeatable() }
