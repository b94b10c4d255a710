// Package request holds one request while the transport works on it: its kind, its
// replayable body, and the ids that await a response. It knows what was asked. It
// sends nothing, judges no answer, and keeps no state of a session.
package request

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/tidwall/gjson"
)

// A Kind of request has its own way to fail.
type Kind uint8

// The kinds.
const (
	Other        Kind = iota // It is not ours to touch.
	Message                  // It is a request, a notification, a response or a batch.
	Handshake                // It is server/discover or initialize.
	GETStream                // It is the GET stream.
	Resume                   // It is the client's own GET for the rest of a reply.
	Subscription             // It is subscriptions/listen.
	Delete                   // It ends a session.
	OAuth
)

// Negotiates reports whether the client takes a 4xx to such a request as control flow.
func (k Kind) Negotiates() bool { return k == Handshake || k == OAuth }

// Listens reports whether such a request opens a listening stream.
func (k Kind) Listens() bool { return k == GETStream || k == Subscription }

// A Request is one of the client's, or one of the transport's own. One goroutine
// at a time works on it.
type Request struct {
	// HTTP has the context, the URL and the headers. It may be replaced by a copy,
	// but is never modified, and its body is read only through Body.
	HTTP *http.Request

	IsOwn    bool // IsOwn is true of the transport's own, for whose reply no client waits.
	Kind     Kind
	Body     Body
	Messages []jsonrpc.Message
	Batch    bool
	Pending  Pending

	Form      url.Values // Form is the body of an OAuth request that has one.
	SafeOAuth bool       // SafeOAuth is true of an OAuth request that may be repeated.

	hasWrite   bool
	oneMessage [1]jsonrpc.Message // oneMessage saves most requests an allocation.
}

// New returns a request of kind Other, whose body has not been touched. Of a body
// that has no GetBody, up to limit bytes will be kept for a resend.
func New(req *http.Request, limit int) *Request {
	r := &Request{HTTP: req}
	r.Body.init(req, limit)
	return r
}

// NewOwn returns a request that POSTs one message with the URL and headers of template.
func NewOwn(ctx context.Context, template *http.Request, method, params string) *Request {
	req := template.Clone(ctx)
	req.Method = http.MethodPost
	req.Header.Set("Content-Type", mcp.JSON)
	req.Header.Set("Accept", mcp.AcceptBoth)

	r := &Request{HTTP: req, IsOwn: true, Kind: Message}
	if method == mcp.Initialize {
		r.Kind = Handshake
		req.Header.Del(mcp.HeaderVersion)
	}
	if mcp.IsStateless(req.Header) {
		req.Header.Set("Mcp-Method", method)
	}
	id := ""
	if !strings.HasPrefix(method, "notifications/") {
		id = jsonrpc.FreshID("0")
	}
	r.SetMessage(jsonrpc.NewRequest(id, method, params))
	return r
}

// Template returns what the transport's own requests take from r: a copy without
// its body, or the headers that describe that one message.
func (r *Request) Template() *http.Request {
	req := r.HTTP.Clone(r.HTTP.Context())
	req.Body, req.GetBody, req.ContentLength, req.TransferEncoding = nil, nil, 0, nil
	req.Cancel = nil //nolint:staticcheck // http.Client sets it, and it must not end shared work.
	for name := range req.Header {
		if mcp.DescribesMessage(name) {
			delete(req.Header, name)
		}
	}
	return req
}

// Scan finds the body's messages with s, and reports whether it has any.
func (r *Request) Scan(s *jsonrpc.Scanner) (found bool) {
	r.Messages, r.Batch, found = s.Peek(r.oneMessage[:0])
	return found
}

// SetMessage replaces the body by one message.
func (r *Request) SetMessage(msg []byte) {
	r.Body.replace(msg)
	r.Scan(&jsonrpc.Scanner{Data: msg})
	r.Await()
}

// Continue makes a GET the continuation of a request whose reply the client has left.
func (r *Request) Continue(method, id, wireID string) {
	r.Kind, r.Messages = Resume, []jsonrpc.Message{{Method: method}}
	r.Pending.Add(PendingRequest{ID: id, WireID: wireID})
	r.Batch = r.Pending.Open() > 1
}

// Load returns the whole body, which healthy calls do without. It reports whether
// that can be had, in which case Messages describe all of it.
func (r *Request) Load() ([]byte, bool) {
	if len(r.Messages) == 0 || r.Kind == Resume {
		return nil, false
	}
	body, ok := r.Body.load()
	if !ok || r.Messages[0].Exists() {
		return body, ok
	}
	// The first scan stopped early.
	msgs, _, found := (&jsonrpc.Scanner{Data: body}).Peek(nil)
	if found {
		r.Messages[0] = msgs[0]
	}
	return body, found
}

// Param looks up a gjson path in the params of message i. The result's Index
// counts from the start of the message.
func (r *Request) Param(i int, path string) gjson.Result {
	body, ok := r.Load()
	if !ok {
		return gjson.Result{}
	}
	return gjson.GetBytes(r.Messages[i].In(body), "params."+path)
}

// Method returns the method of a request that has one message.
func (r *Request) Method() string {
	if len(r.Messages) != 1 {
		return ""
	}
	return r.Messages[0].Method
}

// Tool returns the name in a tools/call. It loads the body only if the name is not at its start.
func (r *Request) Tool() string {
	if r.Method() != mcp.CallTool {
		return ""
	}
	name := gjson.GetBytes(r.Body.head, "params.name")
	if !gjson.Valid(name.Raw) {
		name = r.Param(0, "name")
	}
	return name.Str
}

// Subject names the request in a sentence.
func (r *Request) Subject() string {
	switch {
	case r.Method() != "":
		return r.Method()
	case r.Batch:
		return "the batch"
	case r.Kind == OAuth:
		return "the OAuth request"
	case r.Kind == GETStream:
		return "the listening stream"
	case r.Kind == Delete:
		return "ending the session"
	}
	return "the response"
}

// IsResponse reports whether r is the client's answer to a question of the server's.
func (r *Request) IsResponse() bool {
	return r.Kind == Message && len(r.Messages) == 1 && !r.Messages[0].HasMethod
}

// OutlivesSession reports whether r would mean anything to another session.
// Responses and cancellations would not.
func (r *Request) OutlivesSession() bool {
	return slices.ContainsFunc(r.Messages, func(m jsonrpc.Message) bool { return m.HasMethod && m.Method != mcp.Cancelled })
}

// Await makes the requests among the messages pending, and finds out whether any is a write.
// That loads the body, unless a method settles it.
func (r *Request) Await() {
	r.Pending.Await(r.Messages)
	r.hasWrite = slices.ContainsFunc(r.Pending.All, func(req PendingRequest) bool {
		if r.Messages[req.Message].Method == mcp.CallTool {
			return true
		}
		body, ok := r.Load()
		return !ok || r.Messages[req.Message].IsWrite(body)
	})
}

// HasWrite reports whether r has a request, and not just a notification, that is a write.
func (r *Request) HasWrite() bool { return r.Kind == Message && r.hasWrite }

// MayUseState reports whether r has a tool call, or a request of an unknown method. Either
// may leave state in its session, or depend on some. A request about a task fails by itself
// if that is lost.
func (r *Request) MayUseState() bool {
	return r.HasWrite() && !strings.HasPrefix(r.Method(), "tasks/")
}

// SharedMeta returns params that hold the _meta of r, less what belongs to that one call. It
// returns "" if nothing is left.
func (r *Request) SharedMeta() string {
	var members []string
	for key, value := range r.Param(0, "_meta").ForEach {
		if key.Type == gjson.String && key.Str != "progressToken" {
			members = append(members, key.Raw+":"+value.Raw)
		}
	}
	if len(members) == 0 {
		return ""
	}
	return `{"_meta":{` + strings.Join(members, ",") + `}}`
}

// IsSigned reports whether a header digests or signs the body, which then must not change.
func (r *Request) IsSigned() bool {
	for name := range r.HTTP.Header {
		if mcp.CoversBody(name) {
			return true
		}
	}
	return strings.HasPrefix(r.HTTP.Header.Get("Authorization"), "AWS4-")
}

// Repeatable reports whether r may be sent again though it may have run.
// safeTool says so of a tool.
func (r *Request) Repeatable(safeTool func(name string) bool) bool {
	switch r.Kind {
	case OAuth:
		return r.SafeOAuth
	case GETStream, Resume, Delete:
		return true
	}
	body, ok := r.Load()
	if !ok {
		return false
	}
	for i, m := range r.Messages {
		isSafeTool := m.Method == mcp.CallTool && safeTool(r.Param(i, "name").Str) && !m.IsAlwaysWrite(body)
		if !isSafeTool && m.IsWrite(body) {
			return false
		}
	}
	return true
}

// ContinuesOperation reports whether r is a later round of an operation, whose earlier
// rounds have run.
func (r *Request) ContinuesOperation() bool {
	body, ok := r.Load()
	return ok && slices.ContainsFunc(r.Messages, func(m jsonrpc.Message) bool { return m.ContinuesOperation(body) })
}

// Rename gives the next attempt fresh ids, as the spec requires of a request that
// the server may have seen.
func (r *Request) Rename() {
	// An HTTP+SSE client's answer comes on a stream that is not translated.
	answeredElsewhere := r.Kind == Handshake && !mcp.Accepts(r.HTTP.Header, mcp.SSE)
	if !answeredElsewhere && !r.IsSigned() {
		r.Pending.rename()
	}
}

// ContextError is ctx.Err, but does not lag behind the deadline: http.Client ends
// a request on a timer of its own.
func ContextError(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
