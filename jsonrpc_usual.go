package resilientmcp

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// Most SDKs start each message in the same way. These shortcuts read that form
// as the peeker would, and leave any other to it.

// usualStart steps over the start of an object up to the end of its numeric id,
// and over a method that follows. It reports false, and stays put, if the window
// has anything else.
func (p *peeker) usualStart(m *message) bool {
	const beforeID, beforeMethod = `{"jsonrpc":"2.0","id":`, `,"method":"`
	b := p.buf[p.pos:]
	if !bytes.HasPrefix(b, []byte(beforeID)) {
		return false
	}
	end := len(beforeID)
	for end < len(b) && '0' <= b[end] && b[end] <= '9' {
		end++
	}
	if end == len(beforeID) || end == len(b) || b[end] != ',' {
		return false
	}
	m.isRPC, m.id = true, string(b[len(beforeID):end])
	m.idAt = span{p.offset() + len(beforeID), p.offset() + end}
	p.pos += end

	if bytes.HasPrefix(b[end:], []byte(beforeMethod)) {
		name := b[end+len(beforeMethod):]
		for i, c := range name {
			if c == '"' {
				m.method, m.hasMethod = methodName(name[:i]), true
				p.pos += len(beforeMethod) + i + 1
			}
			if c == '"' || c == '\\' || c >= 0x80 {
				break
			}
		}
	}
	return true
}

// usualResult reads and validates a result in one pass: if all between "result":
// and the last brace is one value, no other member hides there.
func usualResult(data []byte) (m message, ok bool) {
	const beforeResult, end = `,"result":`, "}}"
	p := peeker{buf: bytes.TrimSuffix(data, []byte("\n"))}
	if !p.usualStart(&m) || m.hasMethod || m.id[0] == '0' ||
		!bytes.HasPrefix(p.buf[p.pos:], []byte(beforeResult+"{")) || !bytes.HasSuffix(p.buf, []byte(end)) {
		return m, false
	}
	m.end = len(p.buf)
	m.result = span{p.pos + len(beforeResult), m.end - 1}
	value := m.result.in(data)
	shallow := len(value) < maxDepth || bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) < maxDepth
	return m, shallow && gjson.ValidBytes(value)
}
