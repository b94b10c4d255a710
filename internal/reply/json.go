package reply

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// This file tells a JSON body from a stream of events, and reads the first kind.

const (
	whiteSpace = " \t\r\n"
	maxTrailer = 64 << 10
)

// readStart tells JSON from SSE by the body's first bytes, whatever its label, and
// reads JSON to its end.
func (r *Reader) readStart() *fault.Failure {
	if r.label != mcp.SSE && r.length > int64(r.limit) {
		r.Limit(EndGrace, sse.ErrTooLarge) // The length may be wrong, and the response already here.
	}
	shape, flaw := r.sniff()
	switch {
	case flaw != nil && (r.label != mcp.SSE || r.Ended() && r.buf.Len() == 0):
		return r.broken(flaw)
	case flaw != nil:
		r.messages.noteJunk(flaw)
	case shape == mcp.JSON:
		return r.readJSON()
	}
	r.startEvents()
	return nil
}

// sniff reads until the body shows whether it is JSON or SSE.
func (r *Reader) sniff() (shape string, flaw error) {
	for blank := 0; ; r.fill(nil) {
		body := r.buf.Bytes()
		if len(body) < len(sse.BOM) && !r.Ended() && sse.BOM[:len(body)] == string(body) {
			continue
		}
		body = bytes.TrimPrefix(body, []byte(sse.BOM))
		start := skipSpace(body[blank:])
		blank = len(body) - len(start)
		switch {
		case len(start) == 0 && r.Ended():
			return "", errEmpty
		case blank > r.limit:
			return "", sse.ErrTooLarge
		case len(start) == 0:
		case r.coding != "" && bytes.ContainsFunc(start, isBinary):
			return "", errText
		case start[0] == '{' || start[0] == '[':
			return mcp.JSON, nil
		case start[0] == '<':
			return "", errHTML
		case r.label == mcp.SSE || startsEvent(start):
			return mcp.SSE, nil
		case len(start) >= len("retry:") || r.Ended():
			return "", errText
		}
	}
}

// isBinary reports whether no text has c. Compressed data soon does.
func isBinary(c rune) bool { return c < ' ' && !strings.ContainsRune(whiteSpace, c) }

var pageTag = regexp.MustCompile(`(?i)^\s*<(?s:.*<)?(!doctype|html|head|title|body|h1)\b`)

// isPage reports whether a body starts as a web page does, and not as a mere notice in HTML.
func isPage(body []byte) bool { return pageTag.Match(fault.BodyPrefix(body)) }

func skipSpace(b []byte) []byte {
	if len(b) == 0 || b[0] > ' ' {
		return b
	}
	return bytes.TrimLeft(b, whiteSpace)
}

func startsEvent(b []byte) bool {
	field, _, found := bytes.Cut(b[:min(len(b), len("retry:"))], []byte(":"))
	switch string(field) {
	case "", "data", "event", "id", "retry":
		return found
	}
	return false
}

// A jsonSource feeds the scanner as the body arrives, up to just past the limit.
type jsonSource Reader

func (s *jsonSource) More() []byte {
	r := (*Reader)(s)
	for had := r.buf.Len(); r.buf.Len() == had && had <= r.limit && !r.Ended(); {
		r.fill(nil)
	}
	return r.buf.Bytes()
}

// readJSON makes r ready with the body's one value, whatever follows it or fails to.
func (r *Reader) readJSON() *fault.Failure {
	if bytes.HasPrefix(r.buf.Bytes(), []byte(sse.BOM)) {
		r.buf.Next(len(sse.BOM))
		r.messages.noteRepair("it had a byte order mark")
	}
	value := &r.messages.value
	value.scan(r.buf.Bytes(), (*jsonSource)(r))
	if value.end > r.limit {
		return r.broken(sse.ErrTooLarge)
	}
	if r.label == mcp.SSE && (value.flaw != nil || !slices.ContainsFunc(value.msgs, isResponse)) && !r.req.Batch {
		r.messages.noteJunk(cmp.Or(value.flaw, jsonrpc.ErrNotRPC))
		r.startEvents()
		return nil
	}
	if value.flaw != nil {
		return r.broken(value.flaw)
	}
	if r.label != mcp.JSON {
		r.messages.noteRepair("its content type was wrong")
	}

	r.readTrailer(value.end)
	data := r.buf.Bytes()
	if len(skipSpace(data[value.end:])) > 0 {
		data = data[:value.end]
		r.messages.noteRepair("other text followed it")
	}
	return r.acceptJSON(data)
}

// readTrailer waits a moment for the end of a body whose value ends at offset end.
func (r *Reader) readTrailer(end int) {
	r.Limit(EndGrace, errGraceOver)
	for !r.Ended() && int64(r.buf.Len()) != r.length && r.buf.Len()-end < maxTrailer {
		r.fill(nil)
	}
	r.err = io.EOF
}

func (r *Reader) acceptJSON(data []byte) *fault.Failure {
	open, got := r.req.Pending.Open(), &r.messages.got
	got.reset()
	r.messages.accept(data)
	if got.doubt != nil {
		r.messages.acceptAgain = func() *fault.Failure { return r.acceptJSON(data) }
		return got.doubt
	}
	if r.req.Pending.Open() > 0 {
		r.Unanswered = r.messages.stray
		if r.Unanswered == nil {
			r.Unanswered = r.broken(cmp.Or(got.flaw, errNoReply))
		}
	}
	if r.req.Pending.Open() == open && r.req.Kind != request.GETStream {
		return r.Unanswered
	}

	r.Whole = true
	switch {
	case r.Framed:
		r.Ready = AsEvents(got.msgs...)
	case got.intact || len(got.msgs) == 0:
		r.Ready = data
	default:
		r.Ready = jsonrpc.Join(got.msgs, r.req.Batch)
	}
	r.messages.reportRepair()
	return nil
}

// Append adds responses to a whole reply to a batch.
func (r *Reader) Append(responses [][]byte) {
	if r.Framed {
		r.Ready = append(r.Ready, AsEvents(responses...)...)
		return
	}
	answered := bytes.Trim(r.Ready, whiteSpace+"[]")
	r.Ready = jsonrpc.Join(slices.Insert(responses, 0, answered), true)
}

// Frame turns a whole reply into events, for a client that already has a stream.
func (r *Reader) Frame() { r.Ready, r.Framed = AsEvents(r.Ready), true }
