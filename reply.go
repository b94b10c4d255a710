package resilientmcp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// These errors name what a server sent in place of a response.
var (
	errNoReply = errors.New("no response")
	errEmpty   = errors.New("an empty body")
	errHTML    = errors.New("HTML")
	errText    = errors.New("a body that is neither JSON nor SSE")
	errCut     = errors.New("a reply that was cut short")
	errEnded   = errors.New("a stream that ended without the response")
)

// A reply is the state of reading a 2xx response to a request.
type reply struct {
	label  string   // the server's media type
	buf    *buffer  // nil until it is needed
	ready  []byte   // checked, and next for the client
	stray  *failure // why an event was not the response, should none follow
	repair string   // the first thing that was wrong

	plainLabel bool // the header has label in lower case, as some SDKs need
	reported   bool // repair has been
	isSSE      bool // the body has proved to be
	whole      bool // nothing follows ready
	framed     bool // the client gets SSE
	finite     bool // the client expects this GET stream to end
}

// readReply checks a 2xx response as far as it must before the client sees
// its headers. If x then is neither whole nor framed, it is not ours to read.
func (c *call) readReply(x *exchange) *failure {
	contentType := first(x.resp.Header, "Content-Type")
	x.label = mediaType(contentType)
	x.plainLabel = strings.HasPrefix(contentType, x.label)
	switch {
	case c.kind == kindOAuth:
		return c.readOAuthReply(x)
	case c.kind == kindListen:
		return c.checkListening(x)
	case len(c.wants) == 0:
		return c.readAcknowledgement(x)
	case c.decodes && encoded(x.resp.Header, "Content-Encoding") && !c.own && !c.streaming && !c.renamed():
		return nil // the client has asked for it, and only the client can decode it
	}

	label, status := x.label, x.resp.StatusCode
	x.framed = label == typeSSE || c.streaming
	var f *failure
	switch {
	case status == http.StatusNoContent,
		status == http.StatusAccepted && (x.resp.ContentLength == 0 || label != typeJSON && label != typeSSE):
		f = c.broken(x, errNoReply)
	case label != typeSSE:
		f = c.readStart(x)
	}
	if f == nil && x.framed && (c.own || c.kind == kindHandshake) {
		f = c.readAhead(x)
	}
	if f != nil && c.isHTTPSSEAcknowledgement(x, f) {
		c.ensureEndpoint().protocol.Store(protocolHTTPSSE)
		return nil
	}
	return f
}

// readAcknowledgement checks that the 2xx to a notification is not the page of a
// gateway that kept it. The type alone does not tell: Express calls any text HTML.
func (c *call) readAcknowledgement(x *exchange) *failure {
	if x.label == "text/html" && x.resp.StatusCode == http.StatusOK {
		body := x.readBriefly()
		if x.buffer().Write(body); bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) {
			return c.broken(x, errHTML)
		}
	}
	c.creditEndpoint()
	return nil
}

// readStart tells JSON from SSE by the body's first bytes, whatever its label,
// and reads JSON to its end.
func (c *call) readStart(x *exchange) *failure {
	label, limit, buf := x.label, c.t.sizeLimit(), x.buffer()
	if size := x.resp.ContentLength; label != typeSSE && 0 < size && size <= int64(limit) {
		buf.Grow(int(size) + bytes.MinRead)
	}
	shape, flaw := x.sniff(label == typeSSE, limit)
	if flaw != nil {
		return c.broken(x, flaw)
	}
	if shape != label {
		x.note("its content type was wrong")
	}
	if shape == typeSSE {
		buf.events.Reset(x, &buf.Buffer, limit)
		x.isSSE, x.framed = true, true
		return nil
	}

	switch size := x.resp.ContentLength; {
	case size > int64(limit):
		return c.broken(x, sse.ErrTooLarge)
	case size < 0 && x.readErr == nil:
		x.readValue(limit)
	default:
		x.readAll(limit)
	}
	if buf.used = buf.Len(); buf.Len() > limit {
		return c.broken(x, sse.ErrTooLarge)
	}
	return c.acceptJSON(x, buf.Bytes())
}

// readAll reads to the end of the body, or to just past the limit.
func (x *exchange) readAll(limit int) {
	for buf := x.buffer(); x.readErr == nil && buf.Len() <= limit; {
		x.fill()
	}
}

// readValue is readAll for a JSON body that may stay open after its one value.
func (x *exchange) readValue(limit int) {
	start := x.buf.Bytes()
	p := peeker{buf: start, src: io.LimitReader(x, int64(limit-len(start))+1), pos: bytes.IndexAny(start, "{["), holding: true}
	whole := p.skip(0)
	if x.buf.Buffer = *bytes.NewBuffer(p.buf); whole && x.readErr == nil {
		// The end is worth a moment's wait, for it saves the connection.
		defer time.AfterFunc(errorBodyTime, x.close).Stop()
		x.readAll(limit)
		x.readErr = io.EOF
	}
}

// fill reads once into the buffer. Any error stays in x.readErr.
func (x *exchange) fill() { _ = sse.Fill(&x.buf.Buffer, x) }

// sniff reads until the body shows whether it is typeJSON or typeSSE.
func (x *exchange) sniff(labelledSSE bool, limit int) (shape string, flaw error) {
	for blank := 0; ; x.fill() {
		body := x.buf.Bytes()
		if bytes.HasPrefix(body, []byte("{")) {
			return typeJSON, nil
		}
		if len(body) < len(sse.BOM) && x.readErr == nil && sse.BOM[:len(body)] == string(body) {
			continue
		}
		body = bytes.TrimPrefix(body, []byte(sse.BOM))
		start := bytes.TrimLeft(body[blank:], " \t\r\n")
		blank = len(body) - len(start)
		switch {
		case len(start) == 0 && x.readErr != nil:
			return "", errEmpty
		case blank > limit:
			return "", sse.ErrTooLarge
		case len(start) == 0:
		case start[0] == '{' || start[0] == '[':
			return typeJSON, nil
		case start[0] == '<':
			return "", errHTML
		case labelledSSE || startsEvent(start):
			return typeSSE, nil
		case len(start) >= len("retry:") || x.readErr != nil:
			return "", errText
		}
	}
}

func startsEvent(b []byte) bool {
	field, _, found := bytes.Cut(b[:min(len(b), len("retry:"))], []byte(":"))
	switch string(field) {
	case "", "data", "event", "id", "retry":
		return found
	}
	return false
}

// acceptJSON makes x ready with a body that is all there.
func (c *call) acceptJSON(x *exchange, body []byte) *failure {
	data, hadBOM := bytes.CutPrefix(body, []byte(sse.BOM))
	if hadBOM {
		x.note("it had a byte order mark")
	}
	open := c.open
	msgs, intact, flaw := c.vet(x, data)
	if c.open == open && c.kind != kindListen {
		if x.stray != nil {
			return x.stray
		}
		if flaw == nil {
			flaw = errNoReply
		}
		return c.broken(x, flaw)
	}
	if c.open > 0 { // in a batch
		f := x.stray
		if f == nil {
			f = c.broken(x, errNoReply)
		}
		c.giveUp(c.stamp(f))
		msgs, intact = append(msgs, c.errorResponses(f)...), false
	}
	switch x.whole = true; {
	case x.framed:
		x.ready = asEvents(msgs...)
	case intact:
		x.ready = data
	default:
		x.ready = joinMessages(msgs, c.batch)
	}
	c.reportRepair(x)
	return nil
}

// broken returns the failure for a 2xx that brought flaw in place of the response.
func (c *call) broken(x *exchange, flaw error) *failure {
	f := &failure{cause: causeReply, flaw: flaw, status: x.resp.StatusCode, header: x.resp.Header}
	if x.buf != nil {
		f.body = bodyPrefix(x.buf.Bytes())
	}
	switch {
	case errors.Is(flaw, sse.ErrTooLarge):
		f.flaw, f.final = fmt.Errorf("a message past the size limit of %d bytes", c.t.sizeLimit()), true
	case errors.Is(flaw, errTooDeep):
		f.final = true
	case x.readErr == nil || errors.Is(x.readErr, io.EOF):
	case x.expiredWith(errAttemptTimeout):
		f.err, f.reason = errAttemptTimeout, errAttemptTimeout.Error()
		return f
	case x.expiredWith(errNoReplay):
		return silentStream()
	case contextError(x.ctx) != nil && x.stray == nil:
		return aborted(contextError(x.ctx))
	default:
		f.err, f.flaw = x.readErr, errCut
	}
	f.cut = x.framed && (errors.Is(f.flaw, errCut) || errors.Is(flaw, errEnded) || errors.Is(flaw, errEmpty))
	f.reason = fmt.Sprintf("the server sent %v with status %d", f.flaw, f.status)
	return f
}

// note remembers the first thing that had to be repaired.
func (r *reply) note(wrong string) {
	if r.repair == "" {
		r.repair = wrong
	}
}

// reportRepair tells the observers of a repair, once it has led to a response.
func (c *call) reportRepair(x *exchange) {
	if x.repair != "" && !x.reported && c.open == 0 {
		x.reported = true
		c.notify(Event{Kind: EventRepair, StatusCode: x.resp.StatusCode, Err: errors.New("resilientmcp: repaired a reply: " + x.repair)})
	}
}
