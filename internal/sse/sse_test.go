package sse

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type fields struct {
	name, data, id string
	hasID          bool
}

func newReader(src io.Reader, limit int) *Reader {
	r := new(Reader)
	r.Reset(src, new(bytes.Buffer), limit)
	return r
}

// readAll returns the finished events that have fields, and the bytes of all.
func readAll(src io.Reader) (events []fields, raw string) {
	for r := newReader(src, 1<<30); ; {
		ev, err := r.Next()
		if ev != nil {
			raw += string(ev.Raw)
		}
		if err != nil {
			return events, raw
		}
		if f := (fields{ev.Name, string(ev.Data), ev.ID, ev.HasID}); f != (fields{}) {
			events = append(events, f)
		}
	}
}

var anyLineEnd = regexp.MustCompile("\r\n|\r|\n")

// model is the standard's algorithm, for a stream that is all there.
func model(stream string) (events []fields) {
	lines := anyLineEnd.Split(strings.TrimPrefix(stream, BOM), -1)
	var f fields
	for _, line := range lines[:len(lines)-1] {
		name, value, _ := strings.Cut(line, ":")
		switch value = strings.TrimPrefix(value, " "); {
		case line == "":
			if f.data = strings.TrimSuffix(f.data, "\n"); f != (fields{}) {
				events = append(events, f)
			}
			f = fields{}
		case name == "event":
			f.name = value
		case name == "data":
			f.data += value + "\n"
		case name == "id" && !strings.Contains(value, "\x00"):
			f.id, f.hasID = value, true
		}
	}
	return events
}

// chunked reads in pieces whose sizes come from a list, in turn.
type chunked struct {
	io.Reader
	sizes []byte
	turn  int
}

func (c *chunked) Read(p []byte) (int, error) {
	c.turn++
	return c.Reader.Read(p[:min(len(p), 1+int(c.sizes[c.turn%len(c.sizes)]%16))])
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		"event: message\nid: 1\ndata: a\n\n", "data:a\r\ndata:  b\r\n\r\n", "data: a\r\rdata: b\r\n\n\r",
		BOM + "data\n\n" + BOM + "data: b\n\n", ": ping\n: pong\r\ndata: a\n:x\ndata\n\n",
		"id\n\nid: a\x00\nfoo: bar\n\n", "data: " + strings.Repeat("x", 600) + "\r\n\r\ndata: half", "\xef\xbb",
	} {
		f.Add(seed, []byte{0, 3})
	}
	f.Fuzz(func(t *testing.T, stream string, sizes []byte) {
		want := model(stream)
		for _, src := range []io.Reader{
			strings.NewReader(stream),
			iotest.OneByteReader(strings.NewReader(stream)),
			iotest.DataErrReader(&chunked{Reader: strings.NewReader(stream), sizes: append(sizes, 1)}),
		} {
			got, raw := readAll(src)
			require.Equal(t, want, got)
			require.Equal(t, want, model(BOM+raw), "Raw says something else")
		}
	})
}

func TestAnEventIsReturnedWithItsLastByte(t *testing.T) {
	for _, stream := range []string{"data: a\n\n", "data: a\r\n\r\n", "data: a\r\r", ":\n"} {
		mustNotRead := iotest.ErrReader(io.ErrNoProgress)
		r := newReader(io.MultiReader(iotest.OneByteReader(strings.NewReader(stream)), mustNotRead), 10)
		_, err := r.Next()
		require.NoError(t, err)
		require.NoError(t, r.err, "%q", stream)
	}
}

func TestAnUnfinishedEventComesWithEOFOnly(t *testing.T) {
	ev, err := newReader(strings.NewReader("data: a"), 10).Next()
	require.ErrorIs(t, err, io.EOF)
	assert.Equal(t, "a", string(ev.Data))

	ev, err = newReader(io.MultiReader(strings.NewReader("data: a"), iotest.ErrReader(io.ErrUnexpectedEOF)), 10).Next()
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Nil(t, ev)
}

func TestLimit(t *testing.T) {
	for stream, want := range map[string]error{
		"data: 12345\n\n":                     nil,
		"data: 123456\n\n":                    ErrTooLarge,
		"data: 123\ndata: 45\n\n":             ErrTooLarge,
		"data: " + strings.Repeat("x", 1<<16): ErrTooLarge,
		strings.Repeat("id: 1\n", 1<<16):      ErrTooLarge,
	} {
		_, err := newReader(strings.NewReader(stream), 5).Next()
		assert.Equal(t, want, err, "%.20q", stream)
	}
}

func TestRetry(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"1500": 1500 * time.Millisecond, "0": time.Millisecond, "-1": 0, "1s": 0, "": 0, "99999999999999999999": (1<<32 - 1) * time.Millisecond,
	} {
		ev, err := newReader(strings.NewReader("retry: "+value+"\n\n"), 5).Next()
		require.NoError(t, err)
		assert.Equal(t, want, ev.Retry, value)
	}
}

func TestAppendKeepsDataInItsEvent(t *testing.T) {
	block := Append(nil, Event{Name: "message", ID: "7", HasID: true, Data: []byte("a\r\n\r\nid: 8")})
	assert.Equal(t, []fields{{"message", "a\nid: 8", "7", true}}, model(string(block)))
	assert.Empty(t, Append(nil, Event{}))
}
