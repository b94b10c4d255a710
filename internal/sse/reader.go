// Package sse reads and writes server-sent events, by the rules of the WHATWG
// HTML standard. It knows nothing of what an event's data means.
package sse

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// BOM is the byte order mark that may open a stream.
const BOM = "\xef\xbb\xbf"

// framing is what a block may hold beyond the limit on its data.
const framing = 4 << 10

// ErrTooLarge reports an event past the Reader's limit.
var ErrTooLarge = errors.New("sse: event too large")

// An Event is a block of lines up to a blank one, or a comment between blocks.
// It is valid until the next call of [Reader.Next].
type Event struct {
	// Raw is the block as it came, except that it has no BOM and a lone CR has
	// become CRLF: the Go SDKs split lines at LF only.
	Raw []byte

	Name  string
	Data  []byte
	ID    string
	HasID bool          // an empty id is not a missing one: it clears the last
	Retry time.Duration // zero if the block sets none, and 1 ms if it sets 0

	Unknown   bool // a line is neither a comment nor one of the standard's fields
	Irregular bool // Raw is unfit for a strict client: it has a line with no colon, or no end
}

// A Reader splits a stream into events, holding one at a time.
type Reader struct {
	event Event
	src   Filler
	buf   *bytes.Buffer
	limit int
	err   error

	started bool // The BOM has been looked for.
	afterCR bool // The last block ended in a CR, whose LF may yet come.
}

// Reset makes r a Reader of the bytes in buf and then in src. It goes on using
// buf. An event's data may have up to limit bytes.
func (r *Reader) Reset(src io.Reader, buf *bytes.Buffer, limit int) {
	r.ResetFiller(readerFiller{src, buf}, buf, limit)
}

// A Filler appends the next bytes of a stream to a Reader's buffer. It may move
// the buffer's content to other memory.
type Filler interface{ Fill() error }

// ResetFiller is like [Reader.Reset] for a caller that manages buf's memory.
func (r *Reader) ResetFiller(src Filler, buf *bytes.Buffer, limit int) {
	*r = Reader{src: src, buf: buf, limit: limit}
}

// Parse returns the fields of one block.
func Parse(block []byte) *Event {
	ev := &Event{Raw: completeCRs(block)}
	ev.parse()
	return ev
}

// Next returns the next event as soon as its last byte has arrived.
//
// The standard discards a block that the end of the stream interrupts. Bridges
// do send such blocks and clients accept them, so Next returns one together
// with io.EOF, for the caller to judge. No other error comes with an event.
func (r *Reader) Next() (*Event, error) {
	r.event = Event{}
	r.skipLead()
	n, loneCR, err := r.block()
	if err != nil && (n == 0 || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	ev := &r.event
	ev.Raw, ev.Irregular = r.buf.Next(n), err != nil
	r.afterCR = ev.Raw[n-1] == '\r'
	if loneCR {
		ev.Raw = completeCRs(ev.Raw)
	}
	ev.parse()
	if len(ev.Data) > r.limit {
		return nil, ErrTooLarge
	}
	return ev, err
}

// skipLead drops the stream's BOM, or the second half of a CRLF.
func (r *Reader) skipLead() {
	lead := "\n"
	if !r.started {
		lead = BOM
	} else if !r.afterCR {
		return
	}
	r.started, r.afterCR = true, false
	for i := range len(lead) {
		if !r.need(i+1) || r.buf.Bytes()[i] != lead[i] {
			return
		}
	}
	r.buf.Next(len(lead))
}

// block reads until the buffer starts with a whole block, and returns its length.
func (r *Reader) block() (n int, loneCR bool, err error) {
	for line := 0; ; { // where the current line starts
		if n-framing > r.limit {
			return 0, false, ErrTooLarge
		}
		if !r.need(n + 1) {
			return n, loneCR, r.err
		}
		b := r.buf.Bytes()
		i := lineEnd(b[n:])
		if i < 0 {
			n = len(b)
			continue
		}
		last := n+i == line || line == 0 && b[0] == ':'
		n += i + 1
		if b[n-1] == '\r' {
			// Inside a block more must come anyway. At its end we do not wait.
			if (n < len(b) || !last && r.need(n+1)) && r.buf.Bytes()[n] == '\n' {
				n++
			} else {
				loneCR = true
			}
		}
		if last && n-framing <= r.limit {
			return n, loneCR, nil
		}
		line = n
	}
}

// need reads until the buffer has n bytes, and reports whether it got them.
func (r *Reader) need(n int) bool {
	for r.buf.Len() < n && r.err == nil {
		r.err = r.src.Fill()
	}
	return r.buf.Len() >= n
}

type readerFiller struct {
	src io.Reader
	buf *bytes.Buffer
}

func (f readerFiller) Fill() error {
	f.buf.Grow(bytes.MinRead)
	spare := f.buf.AvailableBuffer()
	n, err := f.src.Read(spare[:cap(spare)])
	f.buf.Write(spare[:n])
	return err
}

// lineEnd returns the index of the first CR or LF, or -1. It searches a piece
// at a time, so that the kind of line end that a stream lacks is not sought
// through the whole buffer for each line.
func lineEnd(b []byte) int {
	const piece = 512
	for at := 0; at < len(b); at += piece {
		p := b[at:min(at+piece, len(b))]
		lf := bytes.IndexByte(p, '\n')
		if lf >= 0 {
			p = p[:lf]
		}
		if cr := bytes.IndexByte(p, '\r'); cr >= 0 {
			return at + cr
		}
		if lf >= 0 {
			return at + lf
		}
	}
	return -1
}

func completeCRs(raw []byte) []byte {
	out := make([]byte, 0, len(raw)+8)
	for i, c := range raw {
		out = append(out, c)
		if c == '\r' && (i+1 == len(raw) || raw[i+1] != '\n') {
			out = append(out, '\n')
		}
	}
	return out
}

func (ev *Event) parse() {
	dataLines := 0
	for rest := ev.Raw; len(rest) > 0; {
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		line = bytes.TrimSuffix(line, []byte("\r"))
		if len(line) == 0 {
			continue
		}
		field, value, colon := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		ev.Irregular = ev.Irregular || !colon
		switch string(field) {
		case "": // a comment
		case "event":
			ev.Name = eventName(value)
		case "data":
			dataLines++
			if dataLines == 1 {
				ev.Data = value[:len(value):len(value)] // a second line makes append copy
			} else {
				ev.Data = append(append(ev.Data, '\n'), value...)
			}
		case "id":
			if bytes.IndexByte(value, 0) < 0 {
				ev.ID, ev.HasID = string(value), true
			}
		case "retry":
			// Past 32 bits, some 50 days, ParseUint gives the largest value.
			if ms, err := strconv.ParseUint(string(value), 10, 32); !errors.Is(err, strconv.ErrSyntax) {
				ev.Retry = time.Duration(max(ms, 1)) * time.Millisecond
			}
		default:
			ev.Unknown = true
		}
	}
}

// eventName returns b as a string, without allocating for the usual name.
func eventName(b []byte) string {
	if string(b) == "message" {
		return "message"
	}
	return string(b)
}
