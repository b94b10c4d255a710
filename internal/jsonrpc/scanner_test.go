package jsonrpc

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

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
	return readings, len(readings) > 0 && len(readings) <= MaxBatch
}

// A trickle is a Source that gives three bytes at a time.
type trickle struct {
	data  []byte
	given int
}

func (t *trickle) More() []byte {
	t.given = min(t.given+3, len(t.data))
	return t.data[:t.given]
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
		`{"a":[1,]}`, `{"a":{"b":1,}}`, `{"a":[1}}`, `{"a":{"b"}}`, `{"a":{1:2}}`, `{"a"::1}`, `{"a":[1 2]}`, `{"a":["b":1]}`,
		`{"a":[-0.5E+3,0e0]}`, `{"a":-}`, `{"a":1.}`, `{"a":.5}`, `{"a":1e}`, `{"a":"\u12g4"}`, `{"a":"\x"}`,
		"{\"a\":\"0123456789\n\"}", "{\"a\":\x0b1}", `{"id":1} and more`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		whole := Scanner{Data: data}
		msgs, batch, err := whole.Parse(nil)

		arriving := Scanner{Source: &trickle{data: data}}
		again, batchAgain, errAgain := arriving.Parse(nil)
		require.Equal(t, []any{msgs, batch, err}, []any{again, batchAgain, errAgain}, "chunking matters")

		if whole.tooDeep {
			require.Greater(t, bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")), maxDepth)
			return
		}
		value := data[:whole.Offset()]
		require.Equal(t, json.Valid(value), !whole.invalid)
		if whole.invalid {
			require.False(t, json.Valid(data))
			require.ErrorIs(t, err, ErrInvalid)
			return
		}
		want, areObjects := decode(value)
		require.Equal(t, areObjects, err == nil)
		if areObjects {
			var got []reading
			for _, m := range msgs {
				got = append(got, reading{m.IsRPC, m.HasMethod, m.ID, m.Method, string(m.Result.In(data)), string(m.Error.In(data))})
				require.True(t, json.Valid(m.In(data)))
			}
			require.Equal(t, want, got)
		}
	})
}

func TestDeepNestingIsRefusedWithoutRecursion(t *testing.T) {
	s := Scanner{Data: append([]byte(`{"result":`), bytes.Repeat([]byte("["), 16<<20)...)}
	_, _, err := s.Parse(nil)
	assert.ErrorIs(t, err, ErrTooDeep)
}

func TestSameID(t *testing.T) {
	for _, tc := range []struct {
		a, b string
		same bool
	}{
		{`0`, `"0"`, true}, {`1`, `1.0`, true}, {`"a"`, `"\u0061"`, true},
		{`"1"`, `"1.0"`, false}, {`9007199254740993`, `9007199254740992`, false}, {`null`, `null`, false}, {`1`, ``, false},
	} {
		assert.Equal(t, tc.same, SameID(tc.a, tc.b), "%s and %s", tc.a, tc.b)
	}
}

func TestIsAmbiguous(t *testing.T) {
	for request, want := range map[string]bool{
		`{"method":"m","params":{"name":"a","arguments":{"k":1,"k":2}}}`: false,
		`{"method":"m","params":[1,1]}`:                                  false,
		`{"method":"m","params":{"name":"a","name":"b"}}`:                true,
		`{"method":"m","params":{"name":"a","N\u0061me":"b"}}`:           true,
		`{"method":"m","METHOD":"n"}`:                                    true,
		`{"params":{},"paramſ":{}}`:                                      true,
	} {
		assert.Equal(t, want, IsAmbiguous([]byte(request)), request)
	}
}
