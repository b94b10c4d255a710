package resilientmcp

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// A call is one request of the client's, or of the transport's own, from
// classification to delivery. One goroutine at a time works on it.
type call struct {
	t      *Transport
	origin *http.Request // as the client gave it
	req    *http.Request // origin, or a copy with a body that can be replayed
	sent   *http.Request // as the base last sent it, with any token that it added
	kind   kind

	own       bool // the transport made it, and no client waits for the reply
	safeOAuth bool
	form      url.Values // of an OAuth request

	unsent io.ReadCloser // the caller's body, until an attempt takes it
	body   []byte        // see loadBody
	msgs   []message
	batch  bool
	wants  []want
	open   int // wants not yet answered

	endpointKey digest
	endpoint    *endpoint // nil if nothing is known
	sessionID   string    // the client's
	session     *session  // nil if there is none, or it is unknown
	gen         *generation
	book        *ledger // set once the ledger knows the call
	cookies     cookies

	attempts   int
	mayHaveRun bool
	retry      *retryState // nil until an attempt fails
	streaming  bool        // the client is reading the reply as SSE
	acked      bool        // the client has its subscription's acknowledgement
	decodes    bool        // the client has offered to undo a content coding
	asked      bool        // the server has sent a request of its own
	result     *result     // for an own call
	tracker    *tracker

	cursor      cursor
	progressed  bool          // cursor has moved since the last cut
	serverRetry time.Duration // the stream's retry field
	resumedAt   time.Time

	// Most calls have one message, and then need no allocation for these.
	oneMsg  [1]message
	oneWant [1]want
}

// A want is a JSON-RPC request that awaits its response.
type want struct {
	msg      int    // index in call.msgs
	id       string // the client's
	wire     string // the one that the server was sent
	answered bool
}

// begin ties a classified call to its session.
func (c *call) begin() {
	c.wants = c.oneWant[:0]
	for i := range c.msgs {
		if m := &c.msgs[i]; m.isRequest() {
			c.wants = append(c.wants, want{msg: i, id: m.id, wire: m.id})
		}
	}
	c.open = len(c.wants)
	if c.own {
		return
	}
	if c.sessionID != "" && c.kind != kindHandshake && c.kind != kindOAuth {
		c.session = c.t.sessions.Get(sessionKey{c.endpointKey, c.sessionID})
	}
	if c.session != nil {
		c.session.calls.Add(1)
	}
	if c.open > 0 && c.kind != kindSubscribe { // which go-sdk issues with the context of Connect
		c.tracker = trackerFrom(c.req.Context())
	}
}

// end releases what the call has taken. It is called once.
func (c *call) end() {
	c.closeUnsentBody()
	c.settleLedger()
	if c.session != nil && !c.own {
		c.session.calls.Add(-1)
	}
}

var calls = sync.Pool{New: func() any { return new(call) }}

// recycle is for a call that has ended, and that nothing refers to.
func (c *call) recycle() {
	*c = call{}
	calls.Put(c)
}

// method names the call in errors and events.
func (c *call) method() string {
	if len(c.msgs) != 1 {
		return ""
	}
	return c.msgs[0].method
}

// subject names the call in a sentence.
func (c *call) subject() string {
	switch {
	case c.method() != "":
		return c.method()
	case c.batch:
		return "the batch"
	case c.kind == kindOAuth:
		return "the OAuth request"
	case c.kind == kindListen:
		return "the listening stream"
	case c.kind == kindDelete:
		return "ending the session"
	}
	return "the response"
}

// template returns what the transport's own calls take from c's request: a copy
// without its body, or the headers that describe that one message.
func (c *call) template() *http.Request {
	req := c.req.Clone(c.req.Context())
	req.Body, req.GetBody, req.ContentLength, req.TransferEncoding = nil, nil, 0, nil
	req.Cancel = nil //nolint:staticcheck // http.Client sets it, and it must not end shared work.
	for name := range req.Header {
		switch name {
		case "Content-Type", "Content-Length", "Idempotency-Key", "Mcp-Method", "Mcp-Name", headerLastEvent:
			delete(req.Header, name)
		}
		if strings.HasPrefix(name, "Mcp-Param-") {
			delete(req.Header, name)
		}
	}
	return req
}

// newOwnCall returns a call that POSTs one message with c's URL and headers.
func (c *call) newOwnCall(ctx context.Context, method, params string) *call {
	req := c.template().WithContext(ctx)
	req.Method = http.MethodPost
	req.Header.Set("Content-Type", typeJSON)
	req.Header.Set("Accept", acceptBoth)
	own := &call{
		t: c.t, origin: req, req: req, kind: kindMessage, own: true,
		endpointKey: c.endpointKey, endpoint: c.endpoint, sessionID: c.sessionID, cookies: c.cookies,
	}
	id := ""
	if !strings.HasPrefix(method, "notifications/") {
		id = freshID("0")
	}
	own.setBody(newMessage(id, method, params))
	own.begin()
	return own
}

// run sends an own call and discards its response. c.result has the answer.
func (c *call) run() *failure {
	x, f := c.send(c.req.Context(), nil)
	if f == nil {
		x.release()
	}
	c.end()
	return f
}
