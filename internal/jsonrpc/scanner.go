package jsonrpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// The limits of one body. go-sdk refuses deeper JSON, and ends the session over it.
const (
	maxDepth = 1000
	MaxBatch = 1000
)

// These errors name what was sent in place of JSON-RPC.
var (
	ErrTooDeep = fmt.Errorf("JSON nested past the limit of %d levels", maxDepth)
	ErrInvalid = errors.New("cut or invalid JSON")
	ErrNotRPC  = errors.New("JSON that is not JSON-RPC")
)

// A Source supplies a Scanner's input as it arrives.
type Source interface {
	// More waits for more input, and returns all of it so far. At the end of the
	// input it returns no more than the last time.
	More() []byte
}

// A Scanner finds the top-level members of JSON-RPC messages, and validates all
// else as it steps over it. It looks at each byte once, and does not recurse.
type Scanner struct {
	Data   []byte
	Source Source // Source is nil if Data is all.

	// StopEarly ends the scan of a lone message once its kind and id are known.
	StopEarly bool

	// GiveUpAt, if positive, is how many bytes to ask for at most, once an object
	// has shown a foreign key and no version.
	GiveUpAt int

	// FoldKeys matches keys in any letter case, as encoding/json does.
	FoldKeys bool

	pos     int
	foreign bool // The current object looks like something else than JSON-RPC.
	invalid bool // A syntax error has been stepped over.
	tooDeep bool
}

// Offset returns where the last scan ended.
func (s *Scanner) Offset() int { return s.pos }

// Parse appends to msgs the next value of the input: a message, or a batch of them.
// With an error, the last of msgs holds whatever could be made out.
func (s *Scanner) Parse(msgs []Message) (_ []Message, batch bool, err error) {
	start := s.pos
	msgs, batch, found := s.Peek(msgs)
	if !found {
		s.pos = start
		s.require(s.skipValue(0))
	}
	switch {
	case s.tooDeep:
		err = ErrTooDeep
	case s.invalid:
		err = ErrInvalid
	case !found:
		err = ErrNotRPC
	}
	return msgs, batch, err
}

// Peek is Parse for a caller that leaves it to the server to find fault with
// the values. It reports whether it found an object, or an array of them.
func (s *Scanner) Peek(msgs []Message) (_ []Message, batch, found bool) {
	if !s.take('[') {
		msgs = append(msgs, Message{})
		return msgs, false, s.object(&msgs[len(msgs)-1], 1)
	}
	for range MaxBatch {
		msgs = append(msgs, Message{})
		m := &msgs[len(msgs)-1]
		if !s.object(m, 2) {
			break
		}
		if !s.take(',') {
			return msgs, true, s.take(']')
		}
	}
	return msgs, true, false
}

// object reads a message that lies at the given level of nesting.
func (s *Scanner) object(m *Message, level int) bool {
	if s.next() != '{' {
		return false
	}
	m.Start = s.pos
	s.pos++
	for first := true; !s.take('}'); first = false {
		known := m.IsRPC && m.ID != "" && (m.HasMethod || m.Result.Exists() || m.Error.Exists())
		if known && s.StopEarly && level == 1 {
			return true
		}
		if !first && !s.take(',') || !s.member(m, level) {
			return false
		}
	}
	m.End = s.pos
	return true
}

// member reads one key and its value into m.
func (s *Scanner) member(m *Message, level int) bool {
	key, ok := s.key()
	if !ok {
		return false
	}
	m.HasForeign = m.HasForeign || key == keyForeign
	s.foreign = m.HasForeign && !m.IsRPC && key != keyVersion

	isNull := s.next() == 'n'
	at := Span{Start: s.pos}
	ok = s.skipValue(level)
	at.End = s.pos
	value := at.In(s.Data)

	switch key {
	case keyVersion:
		m.IsRPC = string(value) == `"2.0"` || string(unquote(value)) == "2.0"
	case keyID:
		m.ID, m.IDAt = "", at
		if !isNull {
			m.ID = string(value)
		}
	case keyMethod:
		m.Method, m.MethodAt, m.HasMethod = mcp.MethodName(unquote(value)), at, !isNull
	case keyParams:
		m.Params = at
	case keyResult:
		m.Result = at
	case keyError:
		m.Error = at
		if isNull {
			m.Error = Span{}
		}
	}
	return ok
}

type key uint8

const (
	keyForeign key = iota
	keyVersion
	keyID
	keyMethod
	keyParams
	keyResult
	keyError
)

// key steps over a member's key and its colon.
func (s *Scanner) key() (_ key, ok bool) {
	if s.next() != '"' {
		return keyForeign, false
	}
	start := s.pos
	s.pos++
	if !s.skipRestOfString() {
		return keyForeign, false
	}
	quoted := s.Data[start:s.pos]
	k := keyNamed(quoted[1 : len(quoted)-1])
	if k == keyForeign {
		name := unquote(quoted)
		if s.FoldKeys {
			name = bytes.ToLower(bytes.ToUpper(name))
		}
		k = keyNamed(name)
	}
	return k, s.take(':')
}

func keyNamed(name []byte) key {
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
	}
	return keyForeign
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
