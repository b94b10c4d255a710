//go:build !oldsdks

package interop

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A reply is an HTTP response in the making. It starts out as a healthy server's,
// quirks change it, and then it is written byte for byte.
//
// In its texts, $id stands for the request's id, $result for the server's result,
// $decoy for another result, and $message for the whole message.
type reply struct {
	stream bool // the body is SSE, and not JSON

	// The message.
	members []member
	space   string // between its tokens

	// The message's event, in a stream.
	fields     []string // the lines before the data
	dataPrefix string
	lateFields []string // the lines after the data
	eventEnd   string
	lineEnd    string // stands for each "\n"

	// The body.
	before, after string              // around the message, or its event
	encode        func(string) string // the content coding, if there is one

	// The response.
	interim     string // 1xx responses
	protocol    string
	status      int
	contentType string
	headers     []string
	framing     framing
	lengthError int // is added to the Content-Length
	ending      ending

	// The pace.
	piece int           // bytes in each write, or zero for all
	pause time.Duration // between the headers and the body
}

// A member is a key, without its quotes, and a JSON value.
type member struct{ key, value string }

// A framing is how HTTP/1 marks the end of a body.
type framing int

const (
	byLength framing = iota
	byChunks
	byClosing
)

// An ending is what the server does when it has written the body.
type ending int

const (
	finish ending = iota // it sends any last chunk, and closes the connection
	cut                  // it closes the connection
	linger               // it sends nothing more
	drip                 // it sends a space now and then
)

// lingering is how long a server keeps open a reply that it does not end.
const lingering = patience / 2

func newReply(stream bool, members []member) *reply {
	r := &reply{
		stream: stream, members: members,
		dataPrefix: "data: ", eventEnd: "\n\n", lineEnd: "\n",
		protocol: "HTTP/1.1", status: http.StatusOK, contentType: "application/json",
	}
	if stream {
		r.contentType, r.framing = "text/event-stream", byChunks
	}
	return r
}

func (r *reply) prepend(key, value string) {
	r.members = slices.Insert(r.members, 0, member{key, value})
}

func (r *reply) append(key, value string) { r.members = append(r.members, member{key, value}) }

func (r *reply) remove(key string) {
	r.members = slices.DeleteFunc(r.members, func(m member) bool { return m.key == key })
}

// replace puts m in the place of the members with that key.
func (r *reply) replace(key string, m member) {
	for i := range r.members {
		if r.members[i].key == key {
			r.members[i] = m
		}
	}
}

func (r *reply) message(space string) string {
	var members []string
	for _, m := range r.members {
		members = append(members, `"`+m.key+`":`+space+m.value)
	}
	return "{" + space + strings.Join(members, ","+space) + space + "}"
}

// body returns the body, with fill's values for the placeholders.
func (r *reply) body(fill *strings.Replacer) string {
	text := r.message(r.space)
	if r.stream {
		data := r.dataPrefix + strings.ReplaceAll(text, "\n", "\n"+r.dataPrefix)
		text = strings.Join(slices.Concat(r.fields, []string{data}, r.lateFields), "\n") + r.eventEnd
	}
	text = strings.ReplaceAll(r.before+text+r.after, "$message", r.message(""))
	text = strings.ReplaceAll(fill.Replace(text), "\n", r.lineEnd)
	if r.encode != nil {
		return r.encode(text)
	}
	return text
}

// render returns the bytes of the response up to its body, and from there on.
func (r *reply) render(fill *strings.Replacer) (head, rest string) {
	rest = r.body(fill)
	lines := []string{
		fmt.Sprint(r.protocol, " ", r.status, " ", http.StatusText(r.status)),
		"Content-Type: " + r.contentType,
		"Connection: close",
	}
	switch r.framing {
	case byLength:
		lines = append(lines, fmt.Sprint("Content-Length: ", len(rest)+r.lengthError))
	case byChunks:
		lines = append(lines, "Transfer-Encoding: chunked")
		rest = r.frame(rest)
		if r.ending == finish {
			rest += r.frame("")
		}
	}
	return r.interim + fill.Replace(strings.Join(append(lines, r.headers...), "\r\n")) + "\r\n\r\n", rest
}

// frame returns text as a part of the body.
func (r *reply) frame(text string) string {
	if r.framing == byChunks {
		return fmt.Sprintf("%x\r\n%s\r\n", len(text), text)
	}
	return text
}

// send writes what render returned, and closes conn. A client that leaves makes the
// remaining writes fail, which does no harm.
func (r *reply) send(conn net.Conn, head, rest string) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(lingering))

	_, _ = io.WriteString(conn, head)
	time.Sleep(r.pause)
	for piece := range slices.Chunk([]byte(rest), cmp.Or(r.piece, len(rest))) {
		_, _ = conn.Write(piece)
	}

	switch r.ending {
	case linger:
		_, _ = io.Copy(io.Discard, conn)
	case drip:
		for err := error(nil); err == nil; {
			time.Sleep(200 * time.Millisecond)
			_, err = io.WriteString(conn, r.frame(" "))
		}
	}
}
