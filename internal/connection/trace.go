// Package connection watches what net/http does with a request's connections. It finds out
// how far the request got, keeps a write from being replayed, and retires connections.
package connection

import (
	"crypto/tls"
	"net"
	"net/http/httptrace"
	"reflect"
	"sync"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// A Trace records how far net/http got with a request. Its hooks run on
// net/http's goroutines, and may do so after RoundTrip has returned.
type Trace struct {
	hooks httptrace.ClientTrace
	guard ReplayGuard
	stop  func() // stop cancels the request.

	mu         sync.Mutex
	conn       net.Conn // conn is the latest.
	conns      int
	writes     int
	dialed     bool
	connecting bool // connecting is true if it has asked for a connection, and not got that one.
	heard      bool
	unanswered bool // The headers have been written, and nothing has come back since.
	keyed      bool // keyed is true if they had an idempotency key.
	pseudo     bool // pseudo is true if they had HTTP/2's pseudo-headers.
	stopped    bool // A replay has been stopped.
}

// Start returns the hooks for the request, which stop cancels.
func (t *Trace) Start(guard ReplayGuard, direct bool, stop func()) *httptrace.ClientTrace {
	t.guard, t.stop = guard, stop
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
	t.dialed, t.connecting = true, true
}

// gotConn stops a replay on the connection that has just dropped the request. That
// follows a REFUSED_STREAM. After a GOAWAY, which is proof, the connection is another.
func (t *Trace) gotConn(info httptrace.GotConnInfo) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.guard.stopsReplays && t.unanswered && reflect.ValueOf(info.Conn).Comparable() && info.Conn == t.conn {
		t.stopped = true
		t.stop()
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
	t.unanswered = true
	t.writes++
}

func (t *Trace) gotResponse() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.heard, t.unanswered = true, false
}

// refuseReplay reports whether a call of GetBody is net/http's, for a replay that
// might run the request twice.
func (t *Trace) refuseReplay() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	refuse := t.keyed
	if t.isHTTP2() {
		refuse = !t.guard.stopsReplays
	}
	t.stopped = t.stopped || t.unanswered && refuse
	return t.unanswered && refuse
}

// UsedHTTP2 reports whether the trace shows that the connection speaks HTTP/2.
func (t *Trace) UsedHTTP2() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.isHTTP2()
}

// isHTTP2 is UsedHTTP2 for a caller that holds the lock.
func (t *Trace) isHTTP2() bool {
	secure, isTLS := t.conn.(*tls.Conn)
	return t.pseudo || isTLS && secure.ConnectionState().NegotiatedProtocol == "h2"
}

// Result returns what the trace proves, and whether it has stopped a replay.
func (t *Trace) Result() (_ fault.Trace, stopped bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// net/http may use several connections for one request.
	unconnected := t.connecting && (t.conns == 0 || t.guard.replaysAreSafe) && !t.stopped
	return fault.Trace{Dialed: t.dialed, Unconnected: unconnected, Heard: t.heard, Writes: t.writes}, t.stopped
}
