package reply

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// These errors name what a server sent in place of a response.
var (
	ErrNotSSE = errors.New("a response that is not SSE")

	errNoReply = errors.New("no response")
	errEmpty   = errors.New("an empty body")
	errHTML    = errors.New("HTML")
	errText    = errors.New("a body that is neither JSON nor SSE")
	errCut     = errors.New("a reply that was cut short")
	errEnded   = errors.New("a stream that ended without the response")
	errHTTPSSE = errors.New("an endpoint event (it speaks the old HTTP+SSE transport)")
	errNotGzip = errors.New("a body that is not in its Content-Encoding (gzip)")
)

// IsAcknowledgement reports whether a 2xx that failed so could be the mere receipt
// that an HTTP+SSE server gives.
func IsAcknowledgement(f *fault.Failure) bool {
	return errors.Is(f.Flaw, errNoReply) || errors.Is(f.Flaw, errEmpty) || errors.Is(f.Flaw, errText) || errors.Is(f.Flaw, jsonrpc.ErrNotRPC)
}

// Hooks is how a Reader tells its caller what it finds. Each runs on the reading
// goroutine, while the clock stands still.
type Hooks interface {
	// Message gets a server's request or notification, which lies in data. It
	// returns what the client may have of it, or nil.
	Message(m *jsonrpc.Message, data []byte) []byte

	// Answer gets the result, or the error member if rpc is set, of a request that
	// is now answered. It returns what the client may have in its place, or nil.
	Answer(req *request.PendingRequest, value []byte, rpc *jsonrpc.Error) []byte

	// Position gets an event that has an id or a retry field, after its messages. It
	// reports whether it has changed the id.
	Position(ev *sse.Event) bool

	// WillResume reports whether the rest of the stream would be asked for, were it cut now.
	WillResume() bool

	// Repaired is told what was wrong with a reply that has been answered all the same.
	Repaired(what string)
}

// A Reader reads a 2xx response. One goroutine at a time uses it.
type Reader struct {
	TimedBody

	// Ready has been checked, and is next for the client. It is valid until the next
	// call of a method.
	Ready []byte

	Whole  bool // Nothing follows Ready.
	Framed bool // The client gets SSE.
	Finite bool // The client expects this GET stream to end.

	// Doubts makes a first message that is an error about a session, or under a null id, a failure. The
	// caller may then take it as the answer after all, with [Reader.AcceptDoubted].
	Doubts bool

	// Unanswered says why a whole reply to a batch leaves some requests open.
	Unanswered *fault.Failure

	ctx   context.Context
	req   *request.Request
	hooks Hooks
	limit int

	// These are of the response, which the client may change once it has it.
	status int
	length int64
	header http.Header
	coding string // coding is its Content-Encoding, unless that changes nothing.
	label  string // label is the server's media type.

	*workspace      // workspace is nil before Init and after Release.
	isSSE      bool // The body has proved to be SSE.
}

// Init readies r for the response whose body its TimedBody has. A message may have
// up to limit bytes.
func (r *Reader) Init(ctx context.Context, resp *http.Response, req *request.Request, limit int, hooks Hooks) {
	r.ctx, r.req, r.limit, r.hooks = ctx, req, limit, hooks
	r.status, r.length, r.header = resp.StatusCode, resp.ContentLength, resp.Header
	if mcp.HasCoding(resp.Header, "Content-Encoding") {
		r.coding = mcp.Header(resp.Header, "Content-Encoding")
	}
	r.label, r.workspace = mcp.MediaType(resp.Header), newWorkspace()
	r.messages.reply, r.messages.req, r.messages.hooks = r, req, hooks
}

// ReadHead checks the reply to a request as far as it must before the client sees
// the headers. If the client is already reading SSE, so must the reply be.
func (r *Reader) ReadHead(streaming bool) *fault.Failure {
	r.Framed = r.label == mcp.SSE || streaming
	status := r.status
	hasNoBody := r.length == 0 || r.label != mcp.JSON && r.label != mcp.SSE
	switch {
	case status == http.StatusNoContent, status == http.StatusAccepted && hasNoBody:
		return r.broken(errNoReply)
	case r.label == mcp.SSE:
		return nil
	}
	return r.readStart()
}

// UseHeader gives r a header of its own, in place of the response's.
func (r *Reader) UseHeader(h http.Header) { r.header = h }

// HoldsDoubted reports whether the last failure was over an error that could be the answer.
func (r *Reader) HoldsDoubted() bool { return r.workspace != nil && r.messages.acceptAgain != nil }

// AcceptDoubted goes on as if the error that r holds had raised no doubt.
func (r *Reader) AcceptDoubted() *fault.Failure {
	accept := r.messages.acceptAgain
	r.Doubts, r.messages.acceptAgain = false, nil
	r.messages.got.reset()
	return accept()
}

// ReadListening is ReadHead for the listening stream.
func (r *Reader) ReadListening() *fault.Failure {
	r.Framed = r.label == mcp.SSE && r.status != http.StatusNoContent
	if !r.Framed {
		return r.broken(ErrNotSSE)
	}
	return nil
}

// ReadReceipt checks that the 2xx to a notification is not the page of a gateway
// that kept it. The type alone does not tell: Express calls any text HTML.
func (r *Reader) ReadReceipt() *fault.Failure {
	if r.label != mcp.HTML || r.status != http.StatusOK {
		return nil
	}
	body, _ := r.ReadBriefly()
	r.buf.Write(body)
	if isPage(body) {
		return r.broken(errHTML)
	}
	return nil
}

// ReadOpaque reads a body that is not MCP's to its end, so that a cut one can be resent.
func (r *Reader) ReadOpaque() *fault.Failure {
	for !r.Ended() && r.buf.Len() <= r.limit {
		r.fill(nil)
	}
	switch {
	case r.buf.Len() > r.limit:
		return r.broken(sse.ErrTooLarge)
	case !errors.Is(r.err, io.EOF):
		return r.broken(errCut)
	}
	r.Ready, r.Whole = r.buf.Bytes(), true
	return nil
}

// Unchecked returns the body from its start, for a reply that is neither whole nor framed.
func (r *Reader) Unchecked() io.Reader {
	r.Limit(0, nil)
	if r.workspace == nil {
		return &r.TimedBody
	}
	ahead := bytes.Clone(r.buf.Bytes())
	r.dropWorkspace()
	return io.MultiReader(bytes.NewReader(ahead), &r.TimedBody)
}

// Release ends the exchange and gives back its memory. It invalidates Ready.
func (r *Reader) Release() {
	r.Close()
	r.dropWorkspace()
}

func (r *Reader) dropWorkspace() {
	if r.workspace != nil {
		freeWorkspace(r.workspace)
	}
	r.workspace, r.Ready = nil, nil
}

// fill reads once into the buffer. Any error stays in r.err.
func (r *Reader) fill(complete func() bool) {
	r.buf.makeRoom()
	spare := r.buf.AvailableBuffer()
	n, _ := r.readUnlessComplete(spare[:cap(spare)], complete)
	r.buf.Write(spare[:n])
}

var codingName = regexp.MustCompile(`^[\w, -]{1,40}$`)

// broken returns the failure for a 2xx that brought flaw in place of the response.
// Whatever ended the body early is the truer cause.
func (r *Reader) broken(flaw error) *fault.Failure {
	got := &fault.Failure{Cause: fault.CauseReply, Flaw: flaw, Status: r.status, Header: r.header}
	if r.req.Kind != request.OAuth { // Its body may be half a token.
		got.Body = fault.BodyPrefix(r.buf.Bytes())
	}
	var corrupt flate.CorruptInputError
	expired := r.Expired()

	switch {
	case errors.Is(flaw, sse.ErrTooLarge), errors.Is(expired, sse.ErrTooLarge):
		got.Flaw, got.Retry = fmt.Errorf("a message past the size limit of %d bytes", r.limit), fault.Final
	case errors.Is(flaw, jsonrpc.ErrTooDeep), errors.Is(flaw, errHTTPSSE):
		got.Retry = fault.Final
	case errors.Is(r.err, gzip.ErrHeader), errors.As(r.err, &corrupt):
		got.Flaw = errNotGzip
	case errors.Is(flaw, errText) && codingName.MatchString(r.coding):
		got.Flaw = fmt.Errorf("a body in a Content-Encoding that was not asked for (%s)", r.coding)
	case r.err == nil, errors.Is(r.err, io.EOF), errors.Is(expired, errGraceOver):
	case errors.Is(expired, fault.ErrSilent):
		return fault.Expired(expired)
	case expired != nil:
		got.Err, got.Reason = expired, expired.Error()
		return got
	case request.ContextError(r.ctx) != nil:
		return fault.Aborted(request.ContextError(r.ctx))
	default:
		got.Err, got.Flaw = r.err, errCut
	}
	got.IsCut = r.Framed && (errors.Is(got.Flaw, errCut) || errors.Is(got.Flaw, errEnded) || errors.Is(got.Flaw, errEmpty))
	got.Reason = fmt.Sprintf("the server sent %v with status %d", got.Flaw, got.Status)
	return got
}
