package session

import (
	"cmp"
	"math"
	"net/http"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A Binding ties one request to its session, if it has one: it knows which generation
// the request goes to, and where its reply has got to. One goroutine at a time uses
// it, and it must not be copied once bound.
type Binding struct {
	Session    *Session    // Session is nil if there is none, or it is unknown.
	Generation *Generation // Generation is the one that the request goes to, or nil if none has been picked.
	Cursor     Cursor      // Cursor is how far the reply has got.
	ClientID   string      // ClientID is the session id that the client sent.
	Began      Moment      // Began is when the client wrote the request's headers.

	ledgers *Ledgers
	req     *request.Request
	entered *ledger // entered is set once a ledger knows the request.
	cookies Jar     // cookies has those that this request's own exchanges have set.

	cancelled int64       // cancelled is the ledger's count of cancellations when the request began.
	admitted  *Generation // admitted is the one in which the request counts as a tool call.
}

// Bind ties a client's request to s, which may be nil. Release must follow.
func (b *Binding) Bind(ledgers *Ledgers, s *Session, req *request.Request) {
	*b = Binding{Session: s, ledgers: ledgers, Began: now(), req: req, ClientID: mcp.Header(req.HTTP.Header, mcp.HeaderSession)}
	if req.Kind == request.GETStream {
		b.Cursor = parseCursor(mcp.Header(req.HTTP.Header, mcp.HeaderLastEvent))
	}
	b.cancelled = math.MaxInt64 // Without a session, earlier cancellations may be other clients'.
	if s != nil {
		s.calls.Add(1)
		b.cancelled = s.ledger.cancelled.Load()
	}
}

// BindOwn ties a request of the transport's own to a generation of s. Either may be nil.
// The request has the headers of a client's that began at the given moment.
func (b *Binding) BindOwn(s *Session, g *Generation, req *request.Request, began Moment) {
	*b = Binding{Session: s, Generation: g, Began: began, req: req, ClientID: mcp.Header(req.HTTP.Header, mcp.HeaderSession)}
}

// Release keeps of the ended request what the client may yet ask about.
func (b *Binding) Release(silence Silence) {
	b.endToolCall()
	if b.Cursor.ID != "" {
		b.EnterLedger()
	}
	if b.entered != nil {
		b.entered.settle(b, b.req.Pending.All, b.Cursor, silence)
	}
	if b.Session != nil && !b.req.IsOwn {
		b.Session.calls.Add(-1)
	}
}

// DropCursor forgets the last event id.
func (b *Binding) DropCursor() { b.Cursor.ID = "" }

// ServerID returns the session id that the server is sent.
func (b *Binding) ServerID() string {
	if b.Generation != nil {
		return b.Generation.ID
	}
	return b.ClientID
}

// GenerationNumber returns the number of the request's generation.
func (b *Binding) GenerationNumber() int {
	if b.Generation == nil {
		return 0
	}
	return b.Generation.N
}

// PickGeneration chooses the one for the next attempt. It reports whether that waits for the
// request, which is the answer to its question, and so must not wait for a recovery.
func (b *Binding) PickGeneration() (awaited bool) {
	var asking *Generation
	if b.req.IsResponse() {
		n, _ := untagRequestID(b.req.Messages[0].ID)
		asking = b.Session.asking(n)
	}
	b.Generation = cmp.Or(asking, b.Session.Current())
	return asking != nil
}

func (b *Binding) ledger() *ledger {
	switch {
	case b.entered != nil:
		return b.entered
	case b.Session != nil:
		return &b.Session.ledger
	}
	return b.ledgers.byCaller.Ensure(endpoint.CallerOf(b.req.HTTP))
}

// EnterLedger enters the request in the ledger, so that a cancellation can find it. A
// cancellation that enters is in time to stop its request, though it has yet to be sent.
func (b *Binding) EnterLedger() {
	if !b.req.IsOwn && b.req.Method() == mcp.Cancelled && b.Session != nil {
		b.Session.ledger.cancel(b.req.Param(0, "requestId").Raw)
	}
	if b.req.IsOwn || b.req.Pending.Open() == 0 || b.req.Kind == request.Handshake {
		return
	}
	b.entered = b.ledger()
	b.entered.record(b.req.Pending.All, b.req.Method(), b.GenerationNumber(), b.cancelled)
}

// IsCancelled reports whether the client has cancelled its only request. Without a session id,
// the cancellation may have been another client's. It then counts only if the request is unsent,
// and so can fail at no risk.
func (b *Binding) IsCancelled(unsent bool) bool {
	requests := b.req.Pending.All
	return b.entered != nil && (b.ClientID != "" || unsent) && len(requests) == 1 && b.entered.isCancelled(requests[0].ID)
}

// AdoptAbandoned makes a GET the continuation of the reply that the client left at
// its cursor, and reports whether there is one.
func (b *Binding) AdoptAbandoned() (silence Silence, found bool) {
	if b.Cursor.ID == "" {
		return Silence{}, false
	}
	left := b.ledger().takeAbandoned(b.Cursor)
	for _, sent := range left {
		b.req.Continue(sent.method, sent.id, sent.wireID)
		silence = sent.silence
	}
	return silence, len(left) > 0
}

// Asker returns the call whose question the request answers, or nil if that came on no
// call's stream.
func (b *Binding) Asker() Asker { return b.ledger().askerOf(b.req.Messages[0].ID) }

// Hints returns those of the request's session or, without one, of its caller.
func (b *Binding) Hints() *Hints { return &b.ledger().hints }

// KeepCookies takes the cookies of a response.
func (b *Binding) KeepCookies(h http.Header) { b.keepCookies(h, b.req.IsOwn) }

// HideCookies notes that the client will not see a response whose cookies were kept.
func (b *Binding) HideCookies(h http.Header) { b.keepCookies(h, true) }

func (b *Binding) keepCookies(h http.Header, hidden bool) {
	lines := h["Set-Cookie"]
	if len(lines) == 0 {
		return
	}
	set := parseCookies(b.req.HTTP, lines, hidden)
	b.cookies = b.cookies.with(set)
	if b.Generation != nil {
		b.Generation.keepCookies(set)
	}
}

// Cookies returns those that go with the next attempt.
func (b *Binding) Cookies() Jar {
	if b.Generation != nil {
		return b.Generation.Cookies()
	}
	return b.cookies
}

// ShowClient gives the header of a response the client's own session id, and the
// cookies that were set behind its back.
func (b *Binding) ShowClient(h http.Header) {
	if b.ServerID() != b.ClientID && mcp.Header(h, mcp.HeaderSession) != "" {
		h.Set(mcp.HeaderSession, b.ClientID)
	}
	jar := b.Cookies()
	if len(jar) == 0 {
		return
	}
	if unseen := jar.unseen(b.req.HTTP.Header); len(unseen) > 0 {
		h["Set-Cookie"] = slices.Concat(unseen, h["Set-Cookie"])
	}
}
