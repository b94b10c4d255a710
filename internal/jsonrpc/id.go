package jsonrpc

import (
	"math"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
)

// Ids are handled as the JSON that they came as, so that none is rounded or retyped.

// ValidID reports whether id is a string or a number.
func ValidID(id string) bool {
	return id != "" && (id[0] == '"' || id[0] == '-' || '0' <= id[0] && id[0] <= '9')
}

// SameID reports whether two ids differ at most in spelling or in type, as 1, 1.0
// and "1" do.
func SameID(a, b string) bool {
	if !ValidID(a) || !ValidID(b) {
		return false
	}
	if a[0] == '"' && b[0] == '"' {
		return idText(a) == idText(b)
	}
	return IDKey(a) == IDKey(b)
}

// IDKey returns a map key that is equal for any two valid ids that are the same.
func IDKey(id string) string {
	text := idText(id)
	if n, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(n) < 1<<53 {
		return strconv.FormatFloat(n, 'g', -1, 64)
	}
	return text
}

func idText(id string) string {
	if id[0] == '"' {
		return string(unquote([]byte(id)))
	}
	return id
}

var (
	firstFreshID = rand.Uint32()
	freshIDs     atomic.Uint32
)

// FreshID returns an unused id of the same JSON type as like. Its number is far
// beyond any client's counter, yet fits a server's int32.
func FreshID(like string) string {
	n := strconv.Itoa(1<<30 + int((firstFreshID+freshIDs.Add(1))%(1<<30)))
	if like[0] == '"' {
		return `"resend-` + n + `"`
	}
	return n
}
