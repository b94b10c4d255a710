package repeat

import (
	"hash/maphash"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/tidwall/gjson"
)

// This file digests JSON so that white space, escapes and the order of keys do not count. It
// builds no tree, for arguments may be large.

// maxDepth bounds the memory. Deeper values are the same only if their bytes are.
const maxDepth = 1000

var seed = maphash.MakeSeed()

// pair returns the digest of two in order.
func pair(a, b endpoint.Digest) endpoint.Digest {
	return endpoint.Digest(maphash.Comparable(seed, [2]endpoint.Digest{a, b}))
}

// digestMembers digests an object, less one member if that is named. A missing object is an empty one.
func digestMembers(object gjson.Result, less string) (sum endpoint.Digest) {
	if object.Type != gjson.Null && !object.IsObject() {
		return digestValue(object.Raw)
	}
	for name, value := range object.ForEach {
		if name.Exists() && (less == "" || name.Str != less) {
			sum += pair(digestValue(name.Raw), digestValue(value.Raw))
		}
	}
	return sum
}

// A container is an array or an object that has been read in part.
type container struct {
	digest   endpoint.Digest
	name     endpoint.Digest // name is that of the member whose value is next, and else zero.
	isObject bool
}

func (c *container) add(value endpoint.Digest) {
	switch {
	case !c.isObject:
		c.digest = pair(c.digest, value)
	case c.name == 0:
		c.name = value
	default:
		c.digest, c.name = c.digest+pair(c.name, value), 0
	}
}

// digestValue looks at each byte once.
func digestValue(whole string) endpoint.Digest {
	open := make([]container, 1, 8)
	for text := whole; len(text) > 0; {
		if len(open) > maxDepth {
			return endpoint.DigestOf(whole)
		}
		size, last := 1, len(open)-1
		switch c := text[0]; {
		case c <= ' ', c == ',', c == ':':
		case c == '{', c == '[':
			open = append(open, container{digest: endpoint.Digest(c), isObject: c == '{'})
		case (c == '}' || c == ']') && last > 0:
			open[last-1].add(open[last].digest)
			open = open[:last]
		case c == '"':
			token := gjson.Parse(text)
			size = len(token.Raw)
			open[last].add(endpoint.DigestOf(`"`, token.Str))
		default:
			for size < len(text) && text[size] > ' ' && strings.IndexByte(",]}", text[size]) < 0 {
				size++
			}
			open[last].add(endpoint.DigestOf(text[:size]))
		}
		text = text[size:]
	}
	return open[len(open)-1].digest
}
