package resilientmcp

import (
	"hash/maphash"
	"net/http"
	"strings"
	"sync/atomic"
)

// An endpoint is what the transport has learned about one URL, with its query.
type endpoint struct {
	protocol atomic.Int32
	http2    atomic.Bool // its last response came so
	budget   budget
}

// The protocol of an endpoint is known from its last completed handshake.
const (
	protocolUnknown = iota
	protocolStreamable
	protocolHTTPSSE   // 2024-11-05: answers come on the GET stream
	protocolElsewhere // it redirects, so it has no sessions to lose
)

// speaks may be called on a nil endpoint, which has completed no handshake.
func (e *endpoint) speaks(protocol int32) bool {
	return e != nil && e.protocol.Load() == protocol
}

// A digest stands in for a URL or for credentials, which the transport must not
// keep. Its seed is random, so collisions cannot be chosen.
type digest uint64

var digestSeed = maphash.MakeSeed()

func endpointDigest(req *http.Request) digest {
	u := req.URL
	host := req.Host
	if host == u.Host {
		host = ""
	}
	return digest(maphash.Comparable(digestSeed, [...]string{u.Scheme, strings.ToLower(u.Host), host, u.Path, u.RawPath, u.RawQuery}))
}

func credentialDigest(h http.Header) (sum digest) {
	for name, values := range h {
		if isCredential(name) {
			for _, value := range values {
				sum += digest(maphash.Comparable(digestSeed, [...]string{name, value}))
			}
		}
	}
	return sum
}

// A callerKey names one caller at one endpoint, as far as headers tell.
type callerKey struct{ endpoint, credentials, session digest }

func (c *call) caller() callerKey {
	return callerKey{c.endpointKey, credentialDigest(c.req.Header), digest(maphash.String(digestSeed, c.sessionID))}
}

// ensureEndpoint gives the call's endpoint a record.
func (c *call) ensureEndpoint() *endpoint {
	if c.endpoint == nil {
		c.endpoint = c.t.endpoints.Ensure(c.endpointKey)
	}
	return c.endpoint
}
