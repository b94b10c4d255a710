package bridge

import (
	"bytes"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

func TestInputAsProgramsWriteIt(t *testing.T) {
	run(t, func(r *rig) {
		r.write("\ufeff" + initialize + "\r\n\r\n  \n" + initialized + "\r\n" + toolCall(1))
		r.finish()
		assert.Equal(t, "0", r.next().Get("id").Raw)
		assert.Equal(t, "k1", r.next().Get("result.key").Str)
		assert.Empty(t, r.stdout.take())
		assert.Equal(t, initialize, r.last("initialize").Body) //nolint:testifylint // The bytes must be the same.
	})
}

func TestBadLineGetsAnErrorAndTheNextIsServed(t *testing.T) {
	long := `"params":{"id":9,"text":"` + strings.Repeat("x", 3*testLimit) + `"}`
	for name, c := range map[string]struct {
		line, id, says string
		code           int64
	}{
		"text":                  {"hello", "null", "not JSON", wire.CodeParseError},
		"cut":                   {`{"jsonrpc":"2.0","id":1,`, "null", "not JSON", wire.CodeParseError},
		"two messages":          {initialized + initialized, "null", "not JSON", wire.CodeParseError},
		"deep":                  {strings.Repeat("[", testLimit), "null", "not JSON", wire.CodeParseError},
		"Latin-1":               {"{\"jsonrpc\":\"2.0\",\"id\":\"\xe9\",\"method\":\"ping\"}", "null", "UTF-8", wire.CodeParseError},
		"Latin-1 in params":     {`{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":"` + "\xe9" + `"}}`, "7", "UTF-8", wire.CodeParseError},
		"UTF-16":                {"\xff\xfe{\x00}\x00", "null", "UTF-8", wire.CodeParseError},
		"number":                {"42", "null", "object", wire.CodeInvalidRequest},
		"empty batch":           {"[]", "null", "empty", wire.CodeInvalidRequest},
		"no version":            {`{"id":7,"method":"ping"}`, "7", "jsonrpc", wire.CodeInvalidRequest},
		"no method":             {`{"jsonrpc":"2.0","id":7}`, "7", "no method", wire.CodeInvalidRequest},
		"object as id":          {`{"jsonrpc":"2.0","id":{},"method":"ping"}`, "null", "id", wire.CodeInvalidRequest},
		"long, id first":        {`{"jsonrpc":"2.0","id":"a","method":"ping",` + long + `}`, `"a"`, "size limit", wire.CodeInvalidRequest},
		"long, id last":         {`{"method":"ping",` + long + `,"jsonrpc":"2.0","id":7}` + "\r", "7", "size limit", wire.CodeInvalidRequest},
		"long, id in params":    {`{"method":"x","params":{"text":"` + strings.Repeat("x", 3*testLimit) + `","id":9}}`, "null", "size limit", wire.CodeInvalidRequest},
		"long, and not JSON":    {strings.Repeat("x", testLimit+1), "null", "size limit", wire.CodeInvalidRequest},
		"long, and a response":  {`{"jsonrpc":"2.0","id":7,"result":{` + long + `}}`, "null", "size limit", wire.CodeInvalidRequest},
		"response without 2.0":  {`{"id":7,"result":{}}`, "null", "jsonrpc", wire.CodeInvalidRequest},
		"quotes in a bad token": {`{"a":\"}`, "null", "not JSON", wire.CodeParseError},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				r.connect()
				r.send(c.line, toolCall(1))
				refusal := r.next()
				assert.Equal(t, c.id, refusal.Get("id").Raw)
				assert.Equal(t, c.code, refusal.Get("error.code").Int())
				assert.Contains(t, refusal.Get("error.message").Str, c.says)
				assert.Equal(t, "k1", r.next().Get("result.key").Str)
			})
		})
	}
}

func TestLineAtTheLimitIsServed(t *testing.T) {
	run(t, func(r *rig) {
		start, end := `{"jsonrpc":"2.0","id":1,"method":"ping","params":{"x":"`, `"}}`
		r.write("\ufeff" + start + strings.Repeat("x", testLimit-len(start+end)) + end + "\r\n")
		assert.True(t, r.next().Get("result").Exists())
	})
}

func TestRefusedResponseReachesTheServerAsAnError(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.send(`{"result":{"x":"` + strings.Repeat("x", 2*testLimit) + `"},"jsonrpc":"2.0","id":"q"}`)
		assert.Equal(t, `"q"`, r.last("response").ID)
		assert.Contains(t, r.last("response").Body, "size limit")
	})
}

func TestResponseThatIsNotUTF8ReachesTheServerAsAnError(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.send(`{"jsonrpc":"2.0","id":"q","result":{"x":"` + "\xe9" + `"}}`)
		assert.Equal(t, `"q"`, r.last("response").ID)
		assert.Contains(t, r.last("response").Body, "UTF-8")
	})
}

func TestBatchIsAnsweredOneMessageALine(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.send("[" + toolCall(1) + "," + toolCall(2) + "]")
		assert.ElementsMatch(t, []string{"1", "2"}, []string{r.next().Get("id").Raw, r.next().Get("id").Raw})
	})
}

func TestReadErrorIsReported(t *testing.T) {
	err := readLines(iotest.ErrReader(assert.AnError), testLimit, nil, nil)
	assert.ErrorIs(t, err, assert.AnError)
}

// FuzzInput requires of any input that the bridge ends, writes only messages,
// and answers each request that is not cancelled.
func FuzzInput(f *testing.F) {
	f.Add(initialize + "\n" + initialized + "\n" + toolCall(1))
	f.Add("\ufeff" + toolCall(1) + "\r\n\r\n" + toolCall(1) + "\n" + cancellation(2))
	f.Add("[" + toolCall(1) + ",7,[]]\n{\n\xff")
	f.Add(modern(1, "tools/call", `"name":"é\n",`) + "\n" + modern(2, mcp.SubscriptionsListen, "") + "\n" + modern(3, "a\nb", ""))
	f.Add(`{"jsonrpc":"2.0","id":"\u0071","result":{}}` + "\n" + `{"jsonrpc":"2.0","id":1e3,"id":-0,"method":"ping"}`)
	f.Fuzz(func(t *testing.T, input string) {
		if len(input) > 4<<10 {
			t.Skip("more lines than the rig holds")
		}
		run(t, func(r *rig) {
			r.write(input)
			r.finish()
			answers := map[string]int{}
			for _, line := range r.stdout.take() {
				requireMessageLine(r.t, line)
				answers[wire.IDKey(gjson.Get(line, "id").Raw)]++
			}
			for key, requests := range countRequests(input) {
				require.GreaterOrEqual(r.t, answers[key], requests, "answers to %s", key)
			}
		})
	})
}

// countRequests returns how many requests in input have each id, less their cancellations.
func countRequests(input string) map[string]int {
	counts := map[string]int{}
	for line := range bytes.Lines([]byte(input)) {
		if !utf8.Valid(line) {
			continue
		}
		messages, _ := wire.Parse(line)
		for _, m := range messages {
			if m.IsRequest() && m.Validate() == nil {
				counts[wire.IDKey(m.ID)]++
			} else if m.Method == mcp.Cancelled {
				counts[wire.IDKey(m.Param("requestId").Raw)]--
			}
		}
	}
	return counts
}

// FuzzReadLines requires that the size limit changes no line but those past it.
func FuzzReadLines(f *testing.F) {
	f.Add("a\r\n\ufeffbb\n\n ccc", uint16(2), uint8(0))
	f.Add(`{"id":"x","a":"`+"\n"+`","id":5}`, uint16(10), uint8(200))
	f.Fuzz(func(t *testing.T, input string, limit uint16, kibibytes uint8) {
		input = strings.Replace(input, "\n", strings.Repeat("x", int(kibibytes)<<10), 1)
		var want, got []string
		for line := range strings.Lines(input) {
			text := strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
			if len(line)-len(text) > edgeSize {
				t.Skip("so much padding counts against the limit")
			}
			if len(text) > int(limit) {
				text = "refused"
			}
			if text != "" {
				want = append(want, text)
			}
		}
		err := readLines(strings.NewReader(input), int(limit),
			func(line []byte) { got = append(got, string(line)) },
			func(line longLine) {
				got = append(got, "refused")
				requireMessageLine(t, string(oneLine(wire.Error{}.Response(line.id()))))
			})
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
