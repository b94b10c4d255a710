// Package endpoint owns what the transport knows of a URL: its protocol, its HTTP
// version, its failed probes, and the admission of resends to it. It sends nothing,
// and knows nothing of sessions. It keeps no URL and no credential, only digests.
package endpoint

import (
	"hash/maphash"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// An Endpoint is one URL, with its query. The zero Endpoint is one of which
// nothing is known. It is safe for concurrent use.
type Endpoint struct {
	Admission Admission

	calls       atomic.Int32
	protocol    atomic.Int32
	httpVersion atomic.Int32
	listened    atomic.Bool
	retiredAt   atomic.Pointer[time.Time]
}

// A Protocol is how an endpoint answered its last completed handshake.
type Protocol int32

// The protocols.
const (
	Unknown Protocol = iota
	Streamable
	HTTPSSE   // It is of 2024-11-05, when answers came on the GET stream.
	Elsewhere // It redirects, so it has no sessions to lose.
)

// Protocol may be called on a nil Endpoint, which has completed no handshake.
func (e *Endpoint) Protocol() Protocol {
	if e == nil {
		return Unknown
	}
	return Protocol(e.protocol.Load())
}

// SetProtocol notes a completed handshake.
func (e *Endpoint) SetProtocol(p Protocol) { e.protocol.Store(int32(p)) }

// An HTTPVersion is that of an endpoint's last response.
type HTTPVersion int32

// The HTTP versions.
const (
	NoResponseYet HTTPVersion = iota
	HTTP1
	HTTP2
)

// HTTPVersion returns the version of the last response.
func (e *Endpoint) HTTPVersion() HTTPVersion { return HTTPVersion(e.httpVersion.Load()) }

// NoteResponse notes the HTTP version of resp.
func (e *Endpoint) NoteResponse(resp *http.Response) {
	version := HTTP1
	if resp.ProtoMajor >= 2 {
		version = HTTP2
	}
	if e.HTTPVersion() != version {
		e.httpVersion.Store(int32(version))
	}
}

// NoteListener notes that a client has asked for a listening stream, and reports
// whether one had before.
func (e *Endpoint) NoteListener() bool { return e.listened.Swap(true) }

// ClaimRetirement reports whether the caller should retire the connection of an
// attempt that began at the given time. It need not if another has done so since.
func (e *Endpoint) ClaimRetirement(began time.Time) bool {
	last, now := e.retiredAt.Load(), time.Now()
	return (last == nil || !began.Before(*last)) && e.retiredAt.CompareAndSwap(last, &now)
}

// Acquire keeps e in its table until Release.
func (e *Endpoint) Acquire() { e.calls.Add(1) }

// Release undoes one Acquire.
func (e *Endpoint) Release() { e.calls.Add(-1) }

// Busy keeps an endpoint with calls in progress in its table.
func (e *Endpoint) Busy() bool { return e.calls.Load() > 0 }

// Cheap has the table forget first the endpoints that no client has connected to.
func (e *Endpoint) Cheap() bool { return e.Protocol() == Unknown }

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
