// Package conntrace watches what net/http does with a request's connections. It finds out
// how far the request got, keeps a write from being replayed and off a connection that is about
// to close, and retires connections.
package conntrace

import (
	"crypto/tls"
	"net"
	"net/http/httptrace"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// An IdleRule says which idle HTTP/1 connections a request must not take. The zero value
// allows all.
type IdleRule struct {
	Idle    *endpoint.Idle
	IsWrite bool
}

func (r IdleRule) forbids(info httptrace.GotConnInfo) bool {
	if r.Idle == nil || !info.WasIdle || info.Conn == nil {
		return false
	}
	stale := r.Idle.IsRetired(info.IdleTime) || r.IsWrite && r.Idle.IsAboutToClose(info.IdleTime)
	return stale && !negotiatedHTTP2(info.Conn)
}

// A Trace records how far net/http got with a request. Its hooks run on
// net/http's goroutines, and may do so after RoundTrip has returned.
type Trace struct {
	hooks httptrace.ClientTrace
	guard ReplayGuard
	idle  IdleRule
	stop  func() // stop cancels the request.

	mu         sync.Mutex
	conn       net.Conn // conn is the latest.
	conns      int      // conns counts those on which the request could be written.
	writes     int
	dialed     bool
	connecting bool // connecting is true if it has asked for a connection, and got none that it can use.
	dropped    bool // The latest connection was closed before anything was written to it.
	heard      bool
	unanswered bool // The headers have been written, and nothing has come back since.
	keyed      bool // keyed is true if they had an idempotency key.
	pseudo     bool // pseudo is true if they had HTTP/2's pseudo-headers.
	stopped    bool // A replay has been stopped.
}

// Start returns the hooks for the request, which stop cancels.
func (t *Trace) Start(guard ReplayGuard, idle IdleRule, direct bool, stop func()) *httptrace.ClientTrace {
	t.guard, t.idle, t.stop = guard, idle, stop
	t.hooks.GetConn, t.hooks.GotConn = t.getConn, t.gotConn
	if !direct || guard.guardsGetBody {
		t.hooks.WroteHeaders, t.hooks.GotFirstResponseByte = t.wroteHeaders, t.gotResponse
	}
	if guard.watchesHeaders {
		t.hooks.WroteHeaderField = t.wroteHeaderField
	}
	return &t.hooks
}

func (t *Trace) getConn(string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dialed, t.connecting, t.dropped = true, true, false
}

// gotConn is the last moment at which a request can be kept off a connection: net/http has no
// way to decline one, but cannot write to one that is closed.
func (t *Trace) gotConn(info httptrace.GotConnInfo) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idle.forbids(info) {
		t.dropped = true
		_ = info.Conn.Close()
		return
	}
	// A wrapper may have set a GetBody of its own, which knows of no guard.
	if t.guard.stopsReplays && t.wouldReplay() {
		t.stopped = true
		t.stop()
		if info.Conn != nil && !t.isHTTP2() && !negotiatedHTTP2(info.Conn) {
			_ = info.Conn.Close()
		}
	}
	t.conn, t.connecting = info.Conn, false
	t.conns++
}

func (t *Trace) wroteHeaderField(name string, _ []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pseudo = t.pseudo || name == ":method"
	t.keyed = t.keyed || name == mcp.HeaderIdempotency || name == mcp.HeaderOldIdempotency
}

func (t *Trace) wroteHeaders() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.connecting { // Else they went no further than the buffer of a dropped connection.
		t.unanswered = true
		t.writes++
	}
}

func (t *Trace) gotResponse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.heard, t.unanswered = true, false
}

// wouldReplay reports whether sending the request now might run it twice. Its caller holds
// the lock.
func (t *Trace) wouldReplay() bool { return t.unanswered && (t.keyed || t.isHTTP2()) }

// refuseReplay reports whether a call of GetBody is net/http's, for a replay that
// might run the request twice.
func (t *Trace) refuseReplay() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	refuse := t.wouldReplay()
	t.stopped = t.stopped || refuse
	return refuse
}

// UsedHTTP2 reports whether the trace shows that the connection speaks HTTP/2.
func (t *Trace) UsedHTTP2() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.isHTTP2()
}

// isHTTP2 is UsedHTTP2 for a caller that holds the lock.
func (t *Trace) isHTTP2() bool { return t.pseudo || negotiatedHTTP2(t.conn) }

func negotiatedHTTP2(conn net.Conn) bool {
	secure, isTLS := conn.(interface{ ConnectionState() tls.ConnectionState })
	return isTLS && secure.ConnectionState().NegotiatedProtocol == "h2"
}

// DroppedIdle reports whether the request has ended on an idle connection that its rule forbade.
func (t *Trace) DroppedIdle() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dropped
}

// Result returns what the trace proves, and whether it has stopped a replay.
func (t *Trace) Result() (_ fault.Trace, stopped bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// net/http may use several connections for one request.
	unconnected := t.connecting && (t.conns == 0 || t.guard.replaysAreSafe) && !t.stopped
	return fault.Trace{Dialed: t.dialed, Unconnected: unconnected, Heard: t.heard, Writes: t.writes}, t.stopped
}
