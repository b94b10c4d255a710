package mcptest

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"syscall"
)

// A Network joins HTTP clients to one handler in memory, whatever their URLs. It
// works under testing/synctest.
type Network struct {
	handler http.Handler

	mu       sync.Mutex
	server   *http.Server
	listener *listener // nil while down
	dials    int
	relays   map[*relay]bool
}

// NewNetwork returns a Network that is up.
func NewNetwork(h http.Handler) *Network {
	n := &Network{handler: h, relays: map[*relay]bool{}}
	n.Up()
	return n
}

// Transport returns a transport whose connections lead to the handler.
func (n *Network) Transport() *http.Transport {
	return &http.Transport{DialContext: n.Dial, MaxIdleConnsPerHost: 100}
}

// Up starts to accept connections.
func (n *Network) Up() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listener != nil {
		return
	}
	l := &listener{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: n.handler, ErrorLog: log.New(io.Discard, "", 0)} //nolint:gosec // It is in memory.
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, c)
	}
	n.listener, n.server = l, server
	go func() { _ = server.Serve(l) }()
}

// Down closes every connection, and refuses new ones.
func (n *Network) Down() {
	n.mu.Lock()
	l, server := n.listener, n.server
	n.listener = nil
	n.mu.Unlock()
	if l != nil {
		_ = l.Close()
		_ = server.Close()
	}
}

// Dials returns how many connections have been asked for.
func (n *Network) Dials() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.dials
}

// Dial is the DialContext of a transport that speaks HTTP/1.
func (n *Network) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return n.dial(ctx, nil)
}

// dial returns the client's end of a new connection. The relay is nil for HTTP/1.
func (n *Network) dial(ctx context.Context, through *relay) (net.Conn, error) {
	n.mu.Lock()
	n.dials++
	l, number := n.listener, n.dials
	n.mu.Unlock()
	if l != nil {
		near, far := net.Pipe()
		select {
		case l.conns <- &serverConn{far, number, through}:
			return near, nil
		case <-l.closed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
}

// A serverConn is the server's end of a connection.
type serverConn struct {
	net.Conn
	number int
	relay  *relay // nil for HTTP/1
}

type connKey struct{}

func (r *Request) conn() *serverConn { return r.Context().Value(connKey{}).(*serverConn) }

// Connection returns the number of the [Network] connection that brought the request.
func (r *Request) Connection() int { return r.conn().number }

type listener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
