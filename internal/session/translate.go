package session

import (
	"net/http"
	"slices"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/sse"
	"github.com/tidwall/gjson"
)

// The client and the server may know a session, a request or an event by different
// ids. The methods in this file turn one side's into the other's.

// OutboundHeader calls set with each header that the server must get for an
// attempt. An empty value means none.
func (b *Binding) OutboundHeader(method string, set func(name, value string)) {
	if b.ServerID() != b.ClientID {
		set(mcp.HeaderSession, b.ServerID())
	}
	if method != http.MethodPost && b.req.Kind != request.OAuth {
		set(mcp.HeaderLastEvent, b.Cursor.ID)
	}
	if jar := b.Cookies(); len(jar) > 0 {
		set("Cookie", jar.header(b.req.HTTP.Header, b.Began))
	}
}

// OutboundBody returns the body for the server, or nil if the client's will do.
func (b *Binding) OutboundBody() ([]byte, *fault.Failure) {
	if b.req.Pending.Renamed() || b.GenerationNumber() > 0 {
		b.EnterLedger()
	}
	onlyRequests := len(b.req.Pending.All) == len(b.req.Messages)
	if !b.req.Pending.Renamed() && (b.req.IsOwn || onlyRequests || !slices.ContainsFunc(b.req.Messages, b.refersToSession)) {
		return nil, nil
	}
	return b.translateBody()
}

func (b *Binding) translateBody() ([]byte, *fault.Failure) {
	body, ok := b.req.Load()
	if !ok {
		return nil, fault.NotSent("its ids must change, and its body cannot be read again", nil)
	}

	var out [][]byte
	changed, requests := false, b.req.Pending.All
	for i := range b.req.Messages {
		m := &b.req.Messages[i]
		var msg []byte
		if len(requests) > 0 && requests[0].Message == i {
			msg, requests = m.WithID(body, requests[0].WireID), requests[1:]
		} else {
			msg = b.outboundMessage(i, body)
		}
		changed = changed || !slices.Equal(msg, m.In(body))
		if msg != nil {
			out = append(out, msg)
		}
	}
	switch {
	case len(out) == 0:
		const reason = "it was meant for a session that the server has lost"
		if slices.ContainsFunc(b.req.Messages, func(m jsonrpc.Message) bool { return !m.HasMethod }) {
			return nil, fault.NotSent(reason, nil)
		}
		return nil, fault.NotNeeded(reason)
	case !changed:
		return nil, nil
	case b.req.IsSigned():
		return nil, fault.NotSent("its ids must change, and a header signs its body", nil)
	}
	return jsonrpc.Join(out, b.req.Batch), nil
}

// refersToSession reports whether m may mean something else to the server than to the client.
func (b *Binding) refersToSession(m jsonrpc.Message) bool {
	isRecovered := b.GenerationNumber() > 0
	switch {
	case !m.HasMethod:
		return isRecovered || strings.HasPrefix(m.ID, `"`+tagPrefix)
	case m.Method == mcp.Initialized:
		return isRecovered
	}
	return m.Method == mcp.Cancelled
}

// outboundMessage translates a notification or a response. It returns nil for one
// that the request's generation must not get.
func (b *Binding) outboundMessage(i int, body []byte) []byte {
	m := &b.req.Messages[i]
	switch {
	case m.Method == mcp.Cancelled:
		id := b.req.Param(i, "requestId")
		sent, known := b.ledger().cancel(id.Raw)
		if sent.generation != b.GenerationNumber() {
			return nil
		}
		if known {
			return jsonrpc.Replace(m.In(body), id, sent.wireID)
		}
	case m.Method == mcp.Initialized && b.GenerationNumber() > 0:
		return nil // Recovery has sent it.
	case !m.HasMethod:
		generation, id := untagRequestID(m.ID)
		if generation != b.GenerationNumber() {
			return nil
		}
		if generation > 0 {
			return m.WithID(body, id)
		}
	}
	return m.In(body)
}

// InboundMessage returns a server's request or notification as the client must see it. The
// asker stands for the request's call, and is nil if that cannot be failed from outside.
func (b *Binding) InboundMessage(m *jsonrpc.Message, data []byte, asker Asker) []byte {
	id := m.ID
	if id != "" && b.GenerationNumber() > 0 {
		id = tagRequestID(b.GenerationNumber(), id)
	}
	if id != "" && !b.req.IsOwn && b.req.Pending.Open() > 0 && b.req.Kind != request.Handshake {
		b.EnterLedger()
		b.ledger().noteQuestion(b, id, asker)
	}
	msg := m.In(data)
	switch {
	case id != m.ID:
		return m.WithID(data, id)
	case m.Method == mcp.Cancelled && b.GenerationNumber() > 0:
		cancelled := gjson.GetBytes(msg, "params.requestId")
		return jsonrpc.Replace(msg, cancelled, tagRequestID(b.GenerationNumber(), cancelled.Raw))
	}
	return msg
}

// InboundEvent moves the cursor to an event that has an id, and gives the event the
// id that the client must see. It reports whether that is another.
func (b *Binding) InboundEvent(ev *sse.Event) (changed bool) {
	b.Cursor = Cursor{ev.ID, b.GenerationNumber()}
	if b.GenerationNumber() > 0 {
		ev.ID = b.Cursor.EventID()
	}
	return b.GenerationNumber() > 0
}
