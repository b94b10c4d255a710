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
func (t *Tie) OutboundHeader(method string, set func(name, value string)) {
	if t.ServerID() != t.clientID {
		set(mcp.HeaderSession, t.ServerID())
	}
	if method != http.MethodPost && t.req.Kind != request.OAuth {
		set(mcp.HeaderLastEvent, t.cursor.ID)
	}
	if jar := t.Cookies(); len(jar) > 0 {
		set("Cookie", jar.header(t.req.HTTP.Header, t.began))
	}
}

// OutboundBody returns the body for the server, or nil if the client's will do.
func (t *Tie) OutboundBody() ([]byte, *fault.Failure) {
	if t.req.Pending.Renamed() || t.GenerationNumber() > 0 {
		t.EnterLedger()
	}
	onlyRequests := len(t.req.Pending.All) == len(t.req.Messages)
	if !t.req.Pending.Renamed() && (t.own || onlyRequests || !slices.ContainsFunc(t.req.Messages, t.refersToSession)) {
		return nil, nil
	}
	return t.translateBody()
}

func (t *Tie) translateBody() ([]byte, *fault.Failure) {
	body, ok := t.req.Load()
	if !ok {
		return nil, fault.NotSent("its ids must change, and its body cannot be read again")
	}

	var out [][]byte
	changed, requests := false, t.req.Pending.All
	for i := range t.req.Messages {
		m := &t.req.Messages[i]
		var msg []byte
		if len(requests) > 0 && requests[0].Message == i {
			msg, requests = m.WithID(body, requests[0].WireID), requests[1:]
		} else {
			msg = t.outboundMessage(i, body)
		}
		changed = changed || !slices.Equal(msg, m.In(body))
		if msg != nil {
			out = append(out, msg)
		}
	}
	switch {
	case len(out) == 0:
		f := fault.NotSent("it was meant for a session that the server has lost")
		f.Superfluous = !slices.ContainsFunc(t.req.Messages, func(m jsonrpc.Message) bool { return !m.HasMethod })
		return nil, f
	case !changed:
		return nil, nil
	case t.req.IsSigned():
		return nil, fault.NotSent("its ids must change, and a header signs its body")
	}
	return jsonrpc.Join(out, t.req.Batch), nil
}

// refersToSession reports whether m may mean something else to the server than to the client.
func (t *Tie) refersToSession(m jsonrpc.Message) bool {
	isRecovered := t.GenerationNumber() > 0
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
func (t *Tie) outboundMessage(i int, body []byte) []byte {
	m := &t.req.Messages[i]
	switch {
	case m.Method == mcp.Cancelled:
		id := t.req.Param(i, "requestId")
		sent, known := t.ledger().cancel(id.Raw)
		if sent.generation != t.GenerationNumber() {
			return nil
		}
		if known {
			return jsonrpc.Replace(m.In(body), id, sent.wireID)
		}
	case m.Method == mcp.Initialized && t.GenerationNumber() > 0:
		return nil // Recovery has sent it.
	case !m.HasMethod:
		generation, id := untagRequestID(m.ID)
		if generation != t.GenerationNumber() {
			return nil
		}
		if generation > 0 {
			return m.WithID(body, id)
		}
	}
	return m.In(body)
}

// InboundMessage returns a server's request or notification as the client must see it.
func (t *Tie) InboundMessage(m *jsonrpc.Message, data []byte) []byte {
	if m.ID != "" && t.Session != nil && !t.own && t.req.Pending.Open() > 0 {
		t.EnterLedger()
		t.ledger().noteQuestion(t, t.generation)
	}
	msg := m.In(data)
	switch {
	case t.GenerationNumber() == 0:
	case m.ID != "":
		return m.WithID(data, tagRequestID(t.GenerationNumber(), m.ID))
	case m.Method == mcp.Cancelled:
		id := gjson.GetBytes(msg, "params.requestId")
		return jsonrpc.Replace(msg, id, tagRequestID(t.GenerationNumber(), id.Raw))
	}
	return msg
}

// InboundEvent moves the cursor to an event that has an id, and gives the event the
// id that the client must see. It reports whether that is another.
func (t *Tie) InboundEvent(ev *sse.Event) (changed bool) {
	t.cursor = Cursor{ev.ID, t.GenerationNumber()}
	if t.GenerationNumber() > 0 {
		ev.ID = t.cursor.EventID()
	}
	return t.GenerationNumber() > 0
}
