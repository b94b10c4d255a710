// Package endpoint owns what the transport knows of a URL: its protocol, its HTTP
// version, its health, its limit for idle connections, its failed probes, and
// the admission of resends to it. It sends nothing, and keeps no state of a session.
// Of URLs and credentials it keeps only digests.
package endpoint

import (
	"net/http"
	"sync/atomic"
)

// An Endpoint is one URL, with its query. The zero Endpoint is one of which
// nothing is known. It is safe for concurrent use.
type Endpoint struct {
	calls       atomic.Int32
	protocol    atomic.Int32
	httpVersion atomic.Int32
	greeted     atomic.Bool
	listened    atomic.Bool

	Idle      Idle
	Health    Health
	Admission Admission

	redirectsTo atomic.Uint64
}

// A Protocol is how an endpoint answered its last completed handshake.
type Protocol int32

// The protocols.
const (
	Unknown Protocol = iota
	Streamable
	HTTPSSE   // It is of 2024-11-05, when answers came on the GET stream.
	Redirects // It redirects, so it has no sessions to lose.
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

// NoteRedirect notes the key of the endpoint to which e has last sent a request on.
func (e *Endpoint) NoteRedirect(to Digest) { e.redirectsTo.Store(uint64(to)) }

// RedirectsTo returns that key, or zero.
func (e *Endpoint) RedirectsTo() Digest { return Digest(e.redirectsTo.Load()) }

// NoteHandshake notes that a client has sent a handshake, whatever comes of it.
func (e *Endpoint) NoteHandshake() { e.greeted.Store(true) }

// HasHadHandshake may be called on a nil Endpoint, which has had none.
func (e *Endpoint) HasHadHandshake() bool { return e != nil && e.greeted.Load() }

// NoteListener notes that a client has asked for a listening stream, and reports
// whether one had before.
func (e *Endpoint) NoteListener() bool { return e.listened.Swap(true) }

// Acquire keeps e in its table until Release.
func (e *Endpoint) Acquire() { e.calls.Add(1) }

// Release undoes one Acquire.
func (e *Endpoint) Release() { e.calls.Add(-1) }

// Busy keeps an endpoint with calls in progress in its table.
func (e *Endpoint) Busy() bool { return e.calls.Load() > 0 }

// EvictFirst has the table forget first the endpoints that no client has connected to.
func (e *Endpoint) EvictFirst() bool { return e.Protocol() == Unknown }
