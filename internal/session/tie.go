package session

import (
	"net/http"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A Tie binds one request to its session, if it has one: it knows which generation
// the request goes to, and where its reply has got to. One goroutine at a time uses
// it, and it must not be copied once bound.
type Tie struct {
	Session *Session // Session is nil if there is none, or it is unknown.

	generation *Generation
	cursor     Cursor

	store    *Store
	began    Moment // began is when the client wrote the request's headers.
	clientID string
	req      *request.Request
	own      bool    // The request is the transport's, so no client will ask about it.
	entered  *ledger // entered is set once a ledger knows the request.
	cookies  Jar     // cookies has those that this request's own exchanges have set.
	reported int     // reported is the session's last reported loss when the request began.
}

// Bind ties a client's request to s, which may be nil. Release must follow.
func (t *Tie) Bind(store *Store, s *Session, req *request.Request) {
	*t = Tie{Session: s, store: store, began: now(), req: req, clientID: mcp.Header(req.HTTP.Header, mcp.HeaderSession)}
	if req.Kind == request.GETStream {
		t.cursor = parseCursor(mcp.Header(req.HTTP.Header, mcp.HeaderLastEvent))
	}
	if s != nil {
		s.calls.Add(1)
		t.reported = int(s.reported.Load())
	}
}

// BindOwn ties a request of the transport's own to a generation of s. Either may be nil.
// The request has the headers of a client's that began at the given moment.
func (t *Tie) BindOwn(s *Session, g *Generation, req *request.Request, began Moment) {
	*t = Tie{Session: s, generation: g, began: began, req: req, own: true, clientID: mcp.Header(req.HTTP.Header, mcp.HeaderSession)}
}

// Release keeps of the ended request what the client may yet ask about.
func (t *Tie) Release(silence Silence) {
	if t.cursor.ID != "" {
		t.EnterLedger()
	}
	if t.entered != nil {
		t.entered.settle(t, t.req.Pending.All, t.cursor, silence)
	}
	if t.Session != nil && !t.own {
		t.Session.calls.Add(-1)
	}
}

// Generation returns the one that the request goes to, or nil if none has been picked.
func (t *Tie) Generation() *Generation { return t.generation }

// Use sends the request to g from now on.
func (t *Tie) Use(g *Generation) { t.generation = g }

// Cursor returns how far the reply has got.
func (t *Tie) Cursor() Cursor { return t.cursor }

// SwapCursor goes on from another cursor, and returns the old one.
func (t *Tie) SwapCursor(at Cursor) (old Cursor) {
	old, t.cursor = t.cursor, at
	return old
}

// DropCursor forgets the last event id, and returns the old cursor.
func (t *Tie) DropCursor() (old Cursor) { return t.SwapCursor(Cursor{Generation: t.cursor.Generation}) }

// Began returns the moment at which the client wrote the request.
func (t *Tie) Began() Moment { return t.began }

// ClientID returns the session id that the client sent.
func (t *Tie) ClientID() string { return t.clientID }

// ServerID returns the session id that the server is sent.
func (t *Tie) ServerID() string {
	if t.generation != nil {
		return t.generation.ID
	}
	return t.ClientID()
}

// GenerationNumber returns the number of the request's generation.
func (t *Tie) GenerationNumber() int {
	if t.generation == nil {
		return 0
	}
	return t.generation.N
}

// Pick chooses the generation for the next attempt. If that is being replaced, it
// returns the recovery, which is worth waiting for.
func (t *Tie) Pick() *Recovery {
	current, staged, recovery := t.Session.state()
	t.generation = current
	if t.req.IsResponse() {
		// A session that is not, or not yet, the current one may wait for this answer.
		n, _ := untagRequestID(t.req.Messages[0].ID)
		asker := t.Session.ledger.asker(n)
		if staged != nil && staged.N == n {
			asker = staged
		}
		if asker != nil {
			t.generation = asker
			return nil
		}
	}
	if recovery != nil {
		if t.req.Method() == mcp.Cancelled { // It is in time to stop its request's resend.
			t.Session.ledger.cancel(t.req.Param(0, "requestId").Raw)
		}
		t.EnterLedger()
	}
	return recovery
}

// MissedLoss reports whether the request began before any call was told that the
// session's state had been lost.
func (t *Tie) MissedLoss() bool { return t.GenerationNumber() > t.reported }

// ReportLoss notes that the request's caller is being told of that loss.
func (t *Tie) ReportLoss() { t.Session.reportLoss(t.generation) }

func (t *Tie) ledger() *ledger {
	switch {
	case t.entered != nil:
		return t.entered
	case t.Session != nil:
		return &t.Session.ledger
	}
	return t.store.ledgers.Ensure(endpoint.CallerOf(t.req.HTTP))
}

// EnterLedger enters the request in the ledger, so that a cancellation can find it.
func (t *Tie) EnterLedger() {
	if t.own || t.req.Pending.Open() == 0 || t.req.Kind == request.Handshake {
		return
	}
	t.entered = t.ledger()
	t.entered.record(t.req.Pending.All, t.req.Method(), t.GenerationNumber())
}

// IsCancelled reports whether the client has cancelled its only request. Without a
// session, the cancellation may have been another client's.
func (t *Tie) IsCancelled() bool {
	requests := t.req.Pending.All
	return t.entered != nil && t.Session != nil && len(requests) == 1 && t.entered.isCancelled(requests[0].ID)
}

// AdoptAbandoned makes a GET the continuation of the reply that the client left at
// its cursor, and reports whether there is one.
func (t *Tie) AdoptAbandoned() (silence Silence, found bool) {
	if t.cursor.ID == "" {
		return Silence{}, false
	}
	left := t.ledger().takeAbandoned(t.cursor)
	for _, sent := range left {
		t.req.Continue(sent.method, sent.id, sent.wireID)
		silence = sent.silence
	}
	return silence, len(left) > 0
}

// LearnHints reads which tools one page of a tools/list result calls safe to repeat.
func (t *Tie) LearnHints(result []byte, firstPage bool) { t.ledger().learnHints(result, firstPage) }

// ForgetHints drops the hints, as a change of the server's tools requires.
func (t *Tie) ForgetHints() { t.ledger().forgetHints() }

// IsHinted reports whether the server has called a tool safe to repeat.
func (t *Tie) IsHinted(tool string) bool { return t.ledger().isHinted(tool) }

// KeepCookies takes the cookies of a response.
func (t *Tie) KeepCookies(h http.Header) { t.keepCookies(h, t.own) }

// HideCookies notes that the client will not see a response whose cookies were kept.
func (t *Tie) HideCookies(h http.Header) { t.keepCookies(h, true) }

func (t *Tie) keepCookies(h http.Header, hidden bool) {
	lines := h["Set-Cookie"]
	if len(lines) == 0 {
		return
	}
	set := parseCookies(t.req.HTTP, lines, hidden)
	t.cookies = t.cookies.with(set)
	if t.generation != nil {
		t.generation.keepCookies(set)
	}
}

// Cookies returns those that go with the next attempt.
func (t *Tie) Cookies() Jar {
	if t.generation != nil {
		return t.generation.Cookies()
	}
	return t.cookies
}

// ShowClient gives the header of a response the client's own session id, and the
// cookies that were set behind its back.
func (t *Tie) ShowClient(h http.Header) {
	if t.ServerID() != t.ClientID() && mcp.Header(h, mcp.HeaderSession) != "" {
		h.Set(mcp.HeaderSession, t.ClientID())
	}
	jar := t.Cookies()
	if len(jar) == 0 {
		return
	}
	if unseen := jar.unseen(t.req.HTTP.Header); len(unseen) > 0 {
		h["Set-Cookie"] = slices.Concat(unseen, h["Set-Cookie"])
	}
}
