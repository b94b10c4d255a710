package sse

import (
	"bytes"
	"strconv"
)

// KeepAlive names the transport's events that have no data. Old versions of go-sdk
// end the session over one that has no name either.
const KeepAlive = "keepalive"

// Append appends to dst a block with the Name, ID, Retry and Data of ev, or
// nothing if it has none of them. Name and ID must be single lines.
func Append(dst []byte, ev Event) []byte {
	start := len(dst)
	if ev.Name != "" {
		dst = appendField(dst, "event", ev.Name)
	}
	if ev.HasID {
		dst = appendField(dst, "id", ev.ID)
	}
	if ev.Retry > 0 {
		dst = appendField(dst, "retry", strconv.FormatInt(ev.Retry.Milliseconds(), 10))
	}
	for line := range bytes.FieldsFuncSeq(ev.Data, func(r rune) bool { return r == '\r' || r == '\n' }) {
		dst = appendField(dst, "data", line)
	}
	if len(dst) == start {
		return dst
	}
	return append(dst, '\n')
}

func appendField[T string | []byte](dst []byte, name string, value T) []byte {
	dst = append(append(dst, name...), ": "...)
	return append(append(dst, value...), '\n')
}
