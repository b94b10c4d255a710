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
}

// NewNetwork returns a Network that is up.
func NewNetwork(h http.Handler) *Network {
	n := &Network{handler: h}
	n.Up()
	return n
}

// Transport returns a transport whose connections lead to the handler.
func (n *Network) Transport() *http.Transport {
	return &http.Transport{DialContext: n.dial, MaxIdleConnsPerHost: 100}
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

func (n *Network) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	n.mu.Lock()
	l := n.listener
	n.mu.Unlock()
	if l != nil {
		near, far := net.Pipe()
		select {
		case l.conns <- far:
			return near, nil
		case <-l.closed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
}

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
