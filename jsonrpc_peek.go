package resilientmcp

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
)

const (
	maxDepth = 1000 // go-sdk refuses deeper JSON, and ends the session over it
	maxBatch = 1000
)

// A span is a range of bytes in a body. The zero span is a missing value.
type span struct{ start, end int }

func (s span) in(body []byte) []byte { return body[s.start:s.end] }
func (s span) exists() bool          { return s.end > 0 }

// A message is the top level of a JSON object, read as JSON-RPC. As in
// encoding/json, the last of duplicate keys counts.
type message struct {
	span
	id     string // as it came, quotes and all; empty if missing or null
	method string // empty unless it is a string

	idAt, result, err span

	isRPC        bool // it has "jsonrpc":"2.0"
	hasMethod    bool
	registration bool // it has a key that marks OAuth client metadata
}

func (m *message) isRequest() bool { return m.method != "" && m.id != "" }

// A peeker finds the top-level members of JSON-RPC messages and steps over all
// else. It does not recurse, and does not validate: on invalid JSON it ends in
// linear time, with any answer.
type peeker struct {
	buf []byte    // the whole input, or a window on src
	src io.Reader // nil if buf is all

	hasty    bool // stop once the message's kind and id are known
	patience int  // if positive, the offset at which to give up on an object with foreign keys

	pos     int // in buf
	base    int // offset of buf[0] in the input
	holding bool
	held    int // if holding, the offset from which the window must keep bytes
	foreign bool
	depth   int // the deepest nesting met
}

// messages appends the input's message, or those of its batch, to msgs. If ok is
// false, the last of them holds what was found before the input went wrong.
func (p *peeker) messages(msgs []message) (_ []message, batch, ok bool) {
	level := 1
	if batch = p.take('['); batch {
		level, p.hasty = 2, false
	}
	for len(msgs) < maxBatch {
		msgs = append(msgs, message{})
		m := &msgs[len(msgs)-1]
		if ok = p.object(m, level); !ok || !batch {
			return msgs, batch, ok
		}
		if !m.isRPC && m.id == "" {
			break
		}
		if !p.take(',') {
			return msgs, batch, p.take(']')
		}
	}
	return msgs, batch, false
}

func (p *peeker) object(m *message, level int) bool {
	if p.next() != '{' {
		return false
	}
	p.depth = max(p.depth, level)
	m.start = p.offset()
	first := !p.usualStart(m)
	if first {
		p.pos++
	}
	for ; !p.take('}'); first = false {
		if p.hasty && m.isRPC && m.id != "" && (m.hasMethod || m.result.exists() || m.err.exists()) {
			return true
		}
		if !first && !p.take(',') || !p.member(m, level) {
			return false
		}
	}
	m.end = p.offset()
	return true
}

func (p *peeker) member(m *message, level int) bool {
	key := p.key()
	if key == keyInvalid {
		return false
	}
	p.foreign = !m.isRPC && (p.foreign || key >= keyRegistration) && key != keyVersion
	first := p.next()
	at := span{start: p.offset()}
	p.holding, p.held = key <= keyMethod, at.start
	ok := p.skip(level)
	p.holding, at.end = false, p.offset()

	switch key {
	case keyVersion:
		value := p.since(at.start)
		m.isRPC = string(value) == `"2.0"` || string(unquote(value)) == "2.0"
	case keyID:
		if m.id, m.idAt = "", at; first != 'n' {
			m.id = string(p.since(at.start))
		}
	case keyMethod:
		m.method, m.hasMethod = methodName(unquote(p.since(at.start))), first != 'n'
	case keyResult:
		m.result = at
	case keyError:
		if m.err = at; first == 'n' {
			m.err = span{}
		}
	case keyRegistration, keyForeign:
		m.registration = m.registration || key == keyRegistration
	}
	return ok
}

// The keys that the peeker tells apart. It needs the values of the first three.
const (
	keyVersion = iota
	keyID
	keyMethod
	keyParams
	keyResult
	keyError
	keyRegistration
	keyForeign
	keyInvalid
)

// key steps over a member's key and its colon.
func (p *peeker) key() int {
	if p.next() != '"' {
		return keyInvalid
	}
	p.holding, p.held = true, p.offset()
	p.pos++
	ok := p.skipString()
	p.holding = false
	if !ok {
		return keyInvalid
	}
	quoted := p.since(p.held)
	key := keyNamed(quoted[1 : len(quoted)-1])
	if key == keyForeign {
		key = keyNamed(unquote(quoted))
	}
	if !p.take(':') {
		return keyInvalid
	}
	return key
}

func keyNamed(name []byte) int {
	switch string(name) {
	case "jsonrpc":
		return keyVersion
	case "id":
		return keyID
	case "method":
		return keyMethod
	case "params":
		return keyParams
	case "result":
		return keyResult
	case "error":
		return keyError
	case "redirect_uris", "grant_types", "token_endpoint_auth_method":
		return keyRegistration
	}
	return keyForeign
}

// since returns the bytes from an offset that the window has held on to.
func (p *peeker) since(offset int) []byte { return p.buf[offset-p.base : p.pos] }

// skip steps over the value at pos, which lies inside level containers.
func (p *peeker) skip(level int) bool {
	switch p.next() {
	case '"':
		p.pos++
		return p.skipString()
	case '{', '[':
		return p.skipContainer(level)
	}
	for start := p.offset(); p.pos < len(p.buf) || p.fill(); p.pos++ {
		if c := p.buf[p.pos]; c == ',' || c == '}' || c == ']' || c <= ' ' {
			return p.offset() > start // the end of a number or a literal
		}
	}
	return false
}

func (p *peeker) skipContainer(level int) bool {
	for depth := level; p.pos < len(p.buf) || p.fill(); {
		c := p.buf[p.pos]
		p.pos++
		switch c {
		case '"':
			if !p.skipString() {
				return false
			}
		case '{', '[':
			depth++
			p.depth = max(p.depth, depth)
		case '}', ']':
			if depth--; depth == level {
				return true
			}
		}
	}
	return false
}

// skipString steps over the rest of a string, from after its opening quote.
func (p *peeker) skipString() bool {
	// Most strings are short and have no escape, and for those a loop beats IndexByte.
	for i, c := range p.buf[p.pos:min(p.pos+24, len(p.buf))] {
		if c == '"' {
			p.pos += i + 1
			return true
		} else if c == '\\' {
			break
		}
	}
	escaped := false // by a backslash before pos
	for p.pos < len(p.buf) || p.fill() {
		if escaped {
			p.pos++
		}
		start := p.pos
		quote := bytes.IndexByte(p.buf[start:], '"')
		if p.pos += quote; quote < 0 {
			p.pos = len(p.buf)
		}
		escaped = false
		for i := p.pos - 1; i >= start && p.buf[i] == '\\'; i-- {
			escaped = !escaped
		}
		if quote >= 0 && !escaped {
			p.pos++
			return true
		}
	}
	return false
}

// next steps over white space and returns the byte at pos, or 0 at the end.
func (p *peeker) next() byte {
	if p.pos < len(p.buf) && p.buf[p.pos] > ' ' {
		return p.buf[p.pos]
	}
	return p.skipSpace()
}

func (p *peeker) skipSpace() byte {
	for ; p.pos < len(p.buf) || p.fill(); p.pos++ {
		if c := p.buf[p.pos]; c > ' ' {
			return c
		}
	}
	return 0
}

// take steps over c if it comes next.
func (p *peeker) take(c byte) bool {
	if p.next() != c {
		return false
	}
	p.pos++
	return true
}

func (p *peeker) offset() int { return p.base + p.pos }

// fill moves the window on, and reports whether it has new bytes.
func (p *peeker) fill() bool {
	if p.src == nil || p.foreign && p.patience > 0 && p.offset() >= p.patience {
		return false
	}
	drop := p.pos
	if p.holding {
		drop = p.held - p.base
	}
	if drop > 0 {
		p.buf = p.buf[:copy(p.buf, p.buf[drop:])]
		p.base, p.pos = p.base+drop, p.pos-drop
	}
	if len(p.buf) == cap(p.buf) {
		p.buf = slices.Grow(p.buf, len(p.buf)+1)
	}
	n, err := io.ReadAtLeast(p.src, p.buf[p.pos:cap(p.buf)], 1)
	if p.buf = p.buf[:p.pos+n]; err != nil {
		p.src = nil
	}
	return n > 0
}

// unquote returns the text of a JSON string, and nil for any other value.
func unquote(token []byte) []byte {
	if len(token) < 2 || token[0] != '"' {
		return nil
	}
	for _, c := range token {
		if c == '\\' || c >= 0x80 {
			var text string
			if json.Unmarshal(token, &text) != nil {
				return nil
			}
			return []byte(text)
		}
	}
	return token[1 : len(token)-1]
}
