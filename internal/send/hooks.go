package send

import (
	"bytes"
	"net/http"
	"unique"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/health"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
	"github.com/resilientmcp/resilientmcp/internal/sse"
	"github.com/tidwall/gjson"
)

// hooks is an Exchange as its Reader sees it. It takes from a reply what later
// requests need, and translates what the client gets.
type hooks Exchange

func (h *hooks) Message(m *jsonrpc.Message, data []byte) []byte {
	x, c := (*Exchange)(h), h.call
	x.asked = x.asked || m.ID != ""
	if c.resumer.WasCut() {
		c.resumer.NoteMessage(!mcp.ConcernsSession(m.Method))
	}
	h.awaitNext()
	if m.Method == mcp.ToolsChanged && c.Policy.TrustHints && (c.role == health.ForClient || c.Binding.Session != nil) {
		c.Binding.ForgetHints()
	}

	var asker session.Asker
	if c.body.call != nil {
		asker = &c.body
		c.body.noteMessage(m)
	}
	msg := c.Binding.InboundMessage(m, data, asker)
	switch {
	case c.Stream != nil:
		return c.Stream.Message(h.EventID(), m.Method, msg)
	case c.role != health.ForClient:
		// Only the client can answer a question, and it hears the listening stream.
		if m.ID != "" && c.Binding.Session != nil && c.Request.Kind != request.Handshake {
			c.Binding.Session.Listening.Post(bytes.Clone(msg))
		}
		return nil
	case m.Method == mcp.Progress:
		deliver := c.progress.note(msg)
		if !deliver {
			return nil
		}
	}
	return msg
}

// awaitNext starts the clock for the next message, if one is awaited.
func (h *hooks) awaitNext() {
	if c := h.call; c.Request.Pending.Open() > 0 && c.Stream == nil {
		(*Exchange)(h).resetClock()
	}
}

func (h *hooks) Answer(req *request.PendingRequest, value []byte, rpc *jsonrpc.Error) []byte {
	x, c := (*Exchange)(h), h.call
	if c.resumer.WasCut() {
		c.resumer.NoteMessage(true)
	}
	h.awaitNext()
	c.Record.NoteResponse(rpc != nil)
	c.Answer.IsError = rpc != nil
	if rpc == nil || !fault.SpeaksOfSession(rpc) {
		h.noteAlive()
	}
	if c.Request.Kind == request.Handshake {
		c.Answer.Value, c.Answer.SessionID = bytes.Clone(value), mcp.Header(h.Response.Header, mcp.HeaderSession)
	}
	if c.role == health.ForClient {
		h.learn(req, value, rpc)
	}
	if c.Request.Pending.Open() == 0 {
		x.noteAnswered()
	}
	switch {
	case c.role != health.ForClient:
		return nil
	case c.Stream != nil:
		return c.Stream.Response(value, rpc != nil)
	}
	return value
}

// noteAlive notes a response that shows the server, and any session, to be there.
func (h *hooks) noteAlive() {
	c := h.call
	if c.Stream == nil {
		h.Witness.Answered()
	}
	if s := c.Binding.Session; s != nil && c.role == health.ForClient {
		s.Answered()
	}
}

func (h *hooks) Position(ev *sse.Event) (changed bool) {
	c := h.call
	if c.Stream != nil {
		c.Stream.Position(ev.Retry, ev.HasID && ev.ID != c.Binding.Cursor().ID)
	} else {
		c.expectResume()
		c.resumer.NotePosition(ev)
	}
	if c.Request.Kind == request.GETStream {
		h.Limit(0, nil) // The stream is not silent.
	}
	return ev.HasID && c.Binding.InboundEvent(ev)
}

func (h *hooks) WillResume() bool {
	c := h.call
	return c.isResumable() || c.Request.Kind == request.GETStream && c.Binding.Cursor().ID != ""
}

func (h *hooks) Repaired(what string) { h.call.Record.EmitRepair(what) }

// learn takes from the answer to a client's request what later calls need.
func (h *hooks) learn(req *request.PendingRequest, value []byte, rpc *jsonrpc.Error) {
	c, s := h.call, h.call.Binding.Session
	if c.Endpoint.Protocol() == endpoint.Unknown && rpc == nil && mcp.IsStateless(c.Request.HTTP.Header) {
		c.Endpoint.SetProtocol(endpoint.Streamable) // That protocol needs no handshake.
	}
	if c.Request.Kind == request.Resume || c.Request.Method() == mcp.CallTool {
		return // The request's params are gone, or teach nothing.
	}
	param := func(name string) gjson.Result { return c.Request.Param(req.Message, name) }
	switch method := c.Request.Messages[req.Message].Method; {
	case c.Request.Kind == request.Handshake:
		if rpc == nil {
			h.completeHandshake(value, h.Response.Header)
		}
	case method == mcp.ListTools && c.Policy.TrustHints && rpc == nil:
		c.Binding.LearnHints(value, param("cursor").Type == gjson.Null)
	case s == nil:
	case method == mcp.UnsubscribeResource: // Even if that is refused, the client no longer wants it.
		s.SetSubscribed(param("uri").Str, false)
	case rpc != nil:
	case method == mcp.SubscribeResource:
		s.SetSubscribed(param("uri").Str, true)
	case method == mcp.SetLevel:
		s.SetLevel(param("level").Str)
	}
}

// completeHandshake notes what the result of a client's handshake has established.
func (h *hooks) completeHandshake(result []byte, header http.Header) {
	c := h.call
	c.Endpoint.SetProtocol(endpoint.Streamable)
	serverID := mcp.Header(header, mcp.HeaderSession)
	if serverID == "" || c.Request.Method() != mcp.Initialize {
		return
	}
	body, ok := c.Request.Load()
	if !ok {
		return
	}
	clientID := serverID
	if !c.streaming { // The client has yet to see the header.
		clientID = c.Memory.Sessions.UnusedID(c.EndpointKey, serverID)
		header.Set(mcp.HeaderSession, clientID)
	}
	handshake := session.Handshake{
		Params:      unique.Make(string(c.Request.Messages[0].Params.In(body))),
		Version:     gjson.GetBytes(result, "protocolVersion").Str,
		CheckMethod: mcp.CheckMethod(result),
	}
	first := session.NewGeneration(0, serverID, c.Binding.Cookies())
	c.Memory.Sessions.Add(c.EndpointKey, clientID, session.New(c.Endpoint, handshake, first))
}
