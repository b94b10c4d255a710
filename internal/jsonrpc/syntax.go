package jsonrpc

import (
	"encoding/binary"
	"math/bits"
)

// This file is the part of the Scanner that knows JSON's grammar. It notes a
// syntax error and goes on, so that an id which follows one is still found.

// A tokenSet says which tokens may come next.
type tokenSet uint8

const (
	aValue tokenSet = 1 << iota
	aKey
	aColon
	aComma
	anEnd
)

// skipValue steps over the next value, which lies inside level containers. It
// reports whether the value came to an end.
//
// Nearly all of a large reply goes through this loop. So it keeps its place in local
// variables, and leaves only what is rare or unfinished to the methods below.
func (s *Scanner) skipValue(level int) bool {
	var objects nesting
	data, i := s.Data, s.pos
	depth, allowed, element := level, aValue, aValue
	for {
		if i >= len(data) {
			s.pos = i
			if !s.fill() {
				return false
			}
			data = s.Data
		}
		c := data[i]
		i++
		switch c {
		case ' ', '\t', '\r', '\n':
			continue
		case '"':
			i += plainText(data[i:])
			if i < len(data) && data[i] == '"' {
				i++
			} else {
				s.pos = i
				if !s.skipRestOfString() {
					return false
				}
				data, i = s.Data, s.pos
			}
			if allowed&aKey != 0 {
				allowed = aColon
				continue
			}
			s.require(allowed&aValue != 0)
		case ':':
			s.require(allowed == aColon)
			allowed = aValue
			continue
		case '{', '[':
			s.require(allowed&aValue != 0)
			depth++
			s.tooDeep = s.tooDeep || depth > maxDepth
			objects.set(depth, c == '{')
			element = objects.element(depth)
			allowed = element | anEnd
			continue
		case ',', '}', ']':
			if depth == level {
				s.pos = i - 1
				return false
			}
			if c == ',' {
				s.require(allowed&aComma != 0)
				allowed = element
				continue
			}
			s.require(allowed&anEnd != 0 && (element == aKey) == (c == '}'))
			depth--
			element = objects.element(depth)
		default:
			start := i - 1
			for i < len(data) && !endsWord[data[i]] {
				i++
			}
			if i == len(data) {
				s.pos = i
				s.skipRestOfWord()
				data, i = s.Data, s.pos
			}
			s.require(isScalar(data[start:i]) && allowed&aValue != 0)
		}
		if depth == level {
			s.pos = i
			return true
		}
		allowed = aComma | anEnd
	}
}

// A nesting records which of the open containers are objects. Past maxDepth it
// wraps around, and the input is refused anyway.
type nesting [1024 / 64]uint64

func (n *nesting) set(depth int, isObject bool) {
	word, bit := &n[depth>>6&15], uint64(1)<<(depth&63)
	*word &^= bit
	if isObject {
		*word |= bit
	}
}

// element returns what starts an element of the container at depth.
func (n *nesting) element(depth int) tokenSet {
	if n[depth>>6&15]>>(depth&63)&1 != 0 {
		return aKey
	}
	return aValue
}

func (s *Scanner) require(valid bool) {
	if !valid {
		s.invalid = true
	}
}

// skipRestOfString steps past the end of the string that pos lies in, and reports
// whether there is one.
func (s *Scanner) skipRestOfString() bool {
	for s.more() {
		s.pos += plainText(s.Data[s.pos:])
		if s.pos == len(s.Data) {
			continue
		}
		c := s.Data[s.pos]
		s.pos++
		if c == '"' {
			return true
		}
		s.require(c == '\\' && s.skipEscape())
	}
	return false
}

// plainText returns the length of the start of b that has no quote, backslash or
// control character. Most of a reply is such text, so it tests eight bytes at once.
func plainText(b []byte) (n int) {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(b); n += 8 {
		w := binary.LittleEndian.Uint64(b[n:])
		// A subtraction sets the high bit of the first byte that is too small for it.
		special := ((w - ' '*ones) | ((w ^ '"'*ones) - ones) | ((w ^ '\\'*ones) - ones)) &^ w & highBits
		if special != 0 {
			return n + bits.TrailingZeros64(special)/8
		}
	}
	for n < len(b) && b[n] >= ' ' && b[n] != '"' && b[n] != '\\' {
		n++
	}
	return n
}

// skipEscape steps over what follows a backslash, and reports whether it is valid.
func (s *Scanner) skipEscape() bool {
	if !s.more() {
		return false
	}
	c := s.Data[s.pos]
	s.pos++
	switch c {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return true
	case 'u':
		for range 4 {
			if !s.more() || !isHex(s.Data[s.pos]) {
				return false
			}
			s.pos++
		}
		return true
	}
	return false
}

func isHex(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'f' }

// skipRestOfWord steps to the end of what stands where a number or a literal should.
func (s *Scanner) skipRestOfWord() {
	for s.more() && !endsWord[s.Data[s.pos]] {
		s.pos++
	}
}

var endsWord = [256]bool{',': true, '}': true, ']': true, '"': true, ' ': true, '\t': true, '\r': true, '\n': true}

func isScalar(word []byte) bool {
	switch string(word) {
	case "true", "false", "null":
		return true
	}
	rest := skipOne(word, '-', '-')
	if len(rest) > 0 && rest[0] == '0' {
		rest = rest[1:]
	} else {
		rest = skipDigits(rest)
	}
	if len(rest) > 0 && rest[0] == '.' {
		rest = skipDigits(rest[1:])
	}
	if len(rest) > 0 && rest[0]|0x20 == 'e' {
		rest = skipDigits(skipOne(rest[1:], '+', '-'))
	}
	return rest != nil && len(rest) == 0
}

// skipOne returns b without its first byte, if that is x or y.
func skipOne(b []byte, x, y byte) []byte {
	if len(b) > 0 && (b[0] == x || b[0] == y) {
		return b[1:]
	}
	return b
}

// skipDigits returns what follows the digits that start b, or nil if there are none.
func skipDigits(b []byte) []byte {
	n := 0
	for n < len(b) && '0' <= b[n] && b[n] <= '9' {
		n++
	}
	if n == 0 {
		return nil
	}
	return b[n:]
}

// take steps over c if it comes next.
func (s *Scanner) take(c byte) bool {
	if s.next() != c {
		return false
	}
	s.pos++
	return true
}

// next steps over white space, and returns the byte at pos, or 0 at the end.
func (s *Scanner) next() byte {
	for ; s.more(); s.pos++ {
		if c := s.Data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// more reports whether there is a byte at pos, and waits for one if need be.
func (s *Scanner) more() bool { return s.pos < len(s.Data) || s.fill() }

func (s *Scanner) fill() bool {
	if s.Source == nil || s.foreign && 0 < s.GiveUpAt && s.GiveUpAt <= s.pos {
		return false
	}
	s.Data = s.Source.More()
	if s.pos >= len(s.Data) {
		s.Source = nil
	}
	return s.Source != nil
}
