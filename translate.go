package resilientmcp

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// The client and the server may know a session, a request or an event by
// different ids. This file turns one side's into the other's.

// tagPrefix starts the ids that the client gets in place of the server's.
const tagPrefix = "resilientmcp:"

var (
	firstFreshID = rand.Uint32()
	freshIDs     atomic.Uint32
)

// freshID returns an unused id of the same JSON type as like. Its number is far
// beyond any client's counter, yet fits a server's int32.
func freshID(like string) string {
	n := strconv.Itoa(1<<30 + int((firstFreshID+freshIDs.Add(1))%(1<<30)))
	if like[0] == '"' {
		return `"resend-` + n + `"`
	}
	return n
}

// renameRequests gives the next attempt fresh ids, as the spec requires of a
// request that the server may have seen.
func (c *call) renameRequests() {
	if c.kind == kindHandshake && !accepts(c.req.Header, typeSSE) {
		return // an HTTP+SSE client's answer comes on a stream that we do not translate
	}
	for i := range c.wants {
		c.wants[i].wire = freshID(c.wants[i].id)
	}
}

func (c *call) renamed() bool { return len(c.wants) > 0 && c.wants[0].wire != c.wants[0].id }

// outbound returns the request for the next attempt.
func (c *call) outbound(ctx context.Context) (*http.Request, *failure) {
	if c.resuming() {
		req := c.template().WithContext(ctx)
		req.Method = http.MethodGet
		req.Header.Set("Accept", typeSSE)
		c.translateHeader(req)
		return req, nil
	}
	req := c.req.WithContext(ctx)
	c.translateHeader(req)
	body, f := c.translateBody()
	if f != nil {
		return nil, f
	}
	if c.renamed() || c.generation() > 0 {
		c.enterLedger()
	}
	if body != nil {
		setBody(req, body)
		return req, nil
	}
	var err error
	if req.Body, err = c.takeBody(); err != nil {
		f = aborted(err)
		f.notRun = true
	}
	return req, f
}

// translateHeader gives req a header of its own if it needs a different one.
func (c *call) translateHeader(req *http.Request) {
	shared := true
	own := func() http.Header {
		if shared {
			req.Header, shared = req.Header.Clone(), false
		}
		return req.Header
	}
	set := func(name, value string) {
		if first(req.Header, name) != value {
			setOrDelete(own(), name, value)
		}
	}
	if c.gen != nil {
		set(headerSession, c.gen.id)
	}
	if req.Method != http.MethodPost && c.kind != kindOAuth {
		set(headerLastEvent, c.cursor.id)
	}
	if c.own && c.kind == kindHandshake {
		set(headerVersion, "")
	}
	// We must read the reply. Without this header net/http asks for gzip, and undoes it.
	if c.decodes = encoded(req.Header, "Accept-Encoding"); c.decodes {
		set("Accept-Encoding", "")
	}
	if len(c.cookies) > 0 {
		c.cookies.apply(own())
	}
}

// translateBody returns the body for the server, or nil if the client's will do.
func (c *call) translateBody() ([]byte, *failure) {
	if c.own && !c.renamed() || !c.mayNeedTranslation() {
		return nil, nil
	}
	if !c.loadBody() {
		return nil, notSent("its ids must change, and its body cannot be read again")
	}
	var out [][]byte
	wants, lost := c.wants, false
	for i := range c.msgs {
		m := &c.msgs[i]
		msg := m.in(c.body)
		switch {
		case len(wants) > 0 && wants[0].msg == i:
			msg, wants = m.withID(c.body, wants[0].wire), wants[1:]
		case m.method == methodCancelled:
			msg = c.translateCancellation(i)
		case c.generation() == 0:
		case m.method == methodInitialized:
			msg = nil // recovery has sent it
		case !m.hasMethod:
			// An answer to an earlier session's question must not answer another.
			id, ok := strings.CutPrefix(gjson.Parse(m.id).Str, c.requestTag())
			if msg = m.withID(c.body, id); !ok || !validID(id) || !gjson.Valid(id) {
				msg, lost = nil, true
			}
		}
		if msg != nil {
			out = append(out, msg)
		}
	}
	if len(out) == 0 {
		f := notSent("it was meant for a session that the server has lost")
		f.moot = !lost
		return nil, f
	}
	if !c.batch && slices.Equal(out[0], c.msgs[0].in(c.body)) {
		return nil, nil
	}
	return joinMessages(out, c.batch), nil
}

func (c *call) mayNeedTranslation() bool {
	for i := range c.msgs {
		m := &c.msgs[i]
		if m.method == methodCancelled || c.generation() > 0 && (!m.hasMethod || m.method == methodInitialized) {
			return true
		}
	}
	return c.renamed()
}

// translateCancellation returns nil if the request was not sent in this session.
func (c *call) translateCancellation(i int) []byte {
	id := c.param(i, "requestId")
	sent, ok := c.ledger().cancel(id.Raw)
	switch {
	case sent.generation != c.generation():
		return nil
	case ok:
		return withValue(c.msgs[i].in(c.body), id, sent.wire)
	}
	return c.msgs[i].in(c.body)
}

// requestTag starts the ids of the server's requests in a recovered session,
// which would otherwise repeat ids that the client has still to answer.
func (c *call) requestTag() string {
	return tagPrefix + strconv.Itoa(c.generation()) + ":"
}

// taggedGeneration returns the generation of the server's request with that raw id.
func taggedGeneration(id string) (n int) {
	if rest, ok := strings.CutPrefix(gjson.Parse(id).Str, tagPrefix); ok {
		number, _, _ := strings.Cut(rest, ":")
		n, _ = strconv.Atoi(number)
	}
	return n
}

// inbound returns a server's request or notification as the client must see it,
// or nil if the client must not.
func (c *call) inbound(m *message, data []byte) []byte {
	msg := m.in(data)
	if m.method == methodToolsChanged && c.t.trustHints {
		c.ledger().forgetHints()
	}
	if m.id != "" {
		c.asked = true
		c.noteQuestion()
	}
	switch {
	case c.kind == kindSubscribe:
		return c.inboundSubscription(m, msg)
	case c.generation() == 0:
	case m.id != "":
		return m.withID(data, string(encode(c.requestTag()+m.id)))
	case m.method == methodCancelled:
		id := gjson.GetBytes(msg, "params.requestId")
		return withValue(msg, id, string(encode(c.requestTag()+id.Raw)))
	}
	return msg
}

// A cursor is a place in an event stream.
type cursor struct {
	id         string // the server's last event id
	generation int    // of the session that id belongs to
}

var madeUpIDs atomic.Uint64

// eventID returns an id for the client that carries the cursor, and that no
// event has had before.
func (at cursor) eventID() string {
	return tagPrefix + strconv.Itoa(at.generation) + ":" + strconv.FormatUint(madeUpIDs.Add(1), 10) + ":" + at.id
}

func isOurEventID(id string) bool { return strings.HasPrefix(id, tagPrefix) }

// parseEventID returns the cursor in a client's Last-Event-ID.
func parseEventID(id string) cursor {
	if parts := strings.SplitN(id, ":", 4); isOurEventID(id) && len(parts) == 4 {
		generation, _ := strconv.Atoi(parts[1])
		return cursor{parts[3], generation}
	}
	return cursor{id: id}
}
