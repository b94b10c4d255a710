package endpoint

import (
	"hash/maphash"
	"net/http"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// A Digest stands in for a URL or for credentials. Its seed is random, so
// collisions cannot be chosen.
type Digest uint64

var seed = maphash.MakeSeed()

// KeyOf returns the digest of a request's endpoint.
func KeyOf(req *http.Request) Digest {
	u := req.URL
	host := req.Host
	if host == u.Host {
		host = ""
	}
	return DigestOf(u.Scheme, strings.ToLower(u.Host), host, u.Path, u.RawPath, u.RawQuery)
}

// DigestOf returns the digest of a sequence of strings.
func DigestOf(parts ...string) (d Digest) {
	const oddMultiplier = 0x9e3779b97f4a7c15 // It makes the order matter.
	for _, part := range parts {
		d *= oddMultiplier
		if part != "" {
			d ^= Digest(maphash.String(seed, part))
		}
	}
	return d
}

// Credentials returns the digest of the headers that say who is calling.
func Credentials(h http.Header) (sum Digest) {
	for name, values := range h {
		if mcp.IsCredential(name) {
			for _, value := range values {
				sum += DigestOf(name, value)
			}
		}
	}
	return sum
}

// A Caller is one caller at one endpoint, as far as headers tell.
type Caller struct{ endpoint, credentials, session Digest }

// CallerOf returns the caller who sent req.
func CallerOf(req *http.Request) Caller {
	return Caller{KeyOf(req), Credentials(req.Header), DigestOf(mcp.Header(req.Header, mcp.HeaderSession))}
}
