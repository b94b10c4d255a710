package resilientmcp

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A reading is what the transport needs to know of a message.
type reading struct {
	isRPC, hasMethod        bool
	id, method, result, err string
}

// decode reads data with encoding/json. A map, unlike a struct, matches keys exactly.
func decode(data []byte) (readings []reading, ok bool) {
	var objects []map[string]json.RawMessage
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) {
		data = []byte("[" + string(data) + "]")
	}
	if json.Unmarshal(data, &objects) != nil {
		return nil, false
	}
	for _, o := range objects {
		if o == nil {
			return nil, false
		}
		unlessNull := func(key string) string { return strings.TrimPrefix(string(o[key]), "null") }
		var version, method string
		_, _ = json.Unmarshal(o["jsonrpc"], &version), json.Unmarshal(o["method"], &method)
		readings = append(readings, reading{version == "2.0", unlessNull("method") != "", unlessNull("id"), method, string(o["result"]), unlessNull("error")})
	}
	return readings, len(readings) > 0
}

func FuzzPeek(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"id":2}}}`,
		` { "result" : [1,{"a":"}\\"}] , "error":null, "id" : "\"" , "jsonrpc" : "2.0" } `,
		`{"json\u0072pc":"2\u002e0","\u0069d":-1e3,"method":"tools\/lis\u0074","id":null}`,
		`[{"jsonrpc":"2.0","method":"é\ud800"},{"id":0,"error":{"code":1}}]`,
		`{"jsonrpc":"2.0","id":12,"result":{"a":[{}]}}` + "\n", `{"jsonrpc":"2.0","id":1,"result":{},"error":{}}`,
		`{"jsonrpc":"2.0","id":01,"result":{}}`, `{"jsonrpc":"2.0","id":1,"method":"pin\u0067","method":"é"}`,
		`{"jsonrpc":"2.0","id":1,"result":{"a":` + strings.Repeat("[", maxDepth-1) + strings.Repeat("]", maxDepth-1) + `}}`,
		`{"jsonrpc":2.0,"ID":1,"method":7,"redirect_uris":[]}`,
		`{"jsonrpc":"2.0","id":1,"result":tru}`, `{"a":"\\\\\""}`, `[{},1]`, `{"id"}`, `[]`, `null`, ``,
		`{"a":` + strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth) + `}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		whole := peeker{buf: data}
		msgs, batch, ok := whole.messages(nil)

		windowed := peeker{buf: make([]byte, 0, 3), src: iotest.HalfReader(bytes.NewReader(data))}
		again, batchAgain, okAgain := windowed.messages(nil)
		require.Equal(t, []any{msgs, batch, ok}, []any{again, batchAgain, okAgain}, "chunking matters")

		parsed, _, err := parseMessages(data, nil)
		require.Equal(t, msgs, parsed, "the shortcut matters")
		if !json.Valid(data) {
			require.Error(t, err)
			return
		}
		want, areObjects := decode(data)
		for _, r := range want {
			// The peek stops early in an array that cannot be a batch.
			areObjects = areObjects && (!batch || r.isRPC || r.id != "") && len(want) <= maxBatch
		}
		require.Equal(t, areObjects, ok)
		require.Equal(t, ok && whole.depth <= maxDepth, err == nil)
		if ok {
			var got []reading
			for _, m := range msgs {
				got = append(got, reading{m.isRPC, m.hasMethod, m.id, m.method, string(m.result.in(data)), string(m.err.in(data))})
				require.True(t, json.Valid(m.in(data)))
			}
			require.Equal(t, want, got)
		}
	})
}

func TestDeepNestingIsRefusedWithoutRecursion(t *testing.T) {
	_, _, err := parseMessages(append([]byte(`{"result":`), bytes.Repeat([]byte("["), 16<<20)...), nil)
	assert.ErrorIs(t, err, errTooDeep)
}

func TestSameID(t *testing.T) {
	for _, tc := range []struct {
		a, b string
		same bool
	}{
		{`0`, `"0"`, true}, {`1`, `1.0`, true}, {`"a"`, `"\u0061"`, true},
		{`"1"`, `"1.0"`, false}, {`9007199254740993`, `9007199254740992`, false}, {`null`, `null`, false}, {`1`, ``, false},
	} {
		assert.Equal(t, tc.same, sameID(tc.a, tc.b), "%s and %s", tc.a, tc.b)
	}
}
