package bridge

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/sse"
)

const (
	readSize = 64 << 10

	// edgeSize is how much is kept of each end of a line that is past the limit.
	edgeSize = 1 << 10
)

// A longLine is what is kept of a line that is past the size limit.
type longLine struct{ head, tail []byte }

// readLines gives each line of in that is not blank to accept, without its BOM
// and line end, or to refuse if it has more than limit bytes.
func readLines(in io.Reader, limit int, accept func([]byte), refuse func(longLine)) error {
	reader := bufio.NewReaderSize(in, readSize)
	for {
		line, tail, err := readLine(reader, limit)
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte(sse.BOM)))
		switch {
		case tail != nil:
			refuse(longLine{firstEdge(line), tail})
		case len(line) > limit:
			refuse(longLine{firstEdge(line), lastEdge(line)})
		case len(line) > 0:
			accept(line)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading standard input: %w", err)
		}
	}
}

// readLine reads through the next line end. Once the line is well past limit it
// keeps only the last bytes of the rest, and returns them as tail.
func readLine(reader *bufio.Reader, limit int) (line, tail []byte, err error) {
	for {
		var piece []byte
		piece, err = reader.ReadSlice('\n')
		switch {
		case len(line)-edgeSize <= limit:
			line = append(line, piece...)
		case tail == nil:
			tail = lastEdge(slices.Concat(lastEdge(line), piece))
		default:
			tail = lastEdge(slices.Concat(tail, piece))
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, tail, err
		}
	}
}

func firstEdge(b []byte) []byte { return b[:min(len(b), edgeSize)] }
func lastEdge(b []byte) []byte  { return b[max(0, len(b)-edgeSize):] }

// trailingID finds the id of a message that has it last, as the TypeScript SDK's do.
var trailingID = regexp.MustCompile(`,\s*"id"\s*:\s*(-?\d+|"(?:[^"\\]|\\.)*")\s*(?:,\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*)*}\s*$`)

// id returns the message's id if it stands at either end, so that its sender need not wait for ever.
func (l longLine) id() string {
	id := gjson.GetBytes(l.head, "id")
	if id.Exists() && id.Index+len(id.Raw) < len(l.head) {
		return checkedID([]byte(id.Raw))
	}
	match := trailingID.FindSubmatch(l.tail)
	if match == nil {
		return ""
	}
	return checkedID(match[1])
}

func checkedID(raw []byte) string {
	if !utf8.Valid(raw) || !json.Valid(raw) {
		return ""
	}
	return string(raw)
}

func (l longLine) isResponse() bool {
	return gjson.GetBytes(l.head, "result").Exists() || gjson.GetBytes(l.head, "error").Exists()
}
