// Package proxy owns the proxy subcommand's work: a local HTTP server that
// relays one path to an MCP server, keeps web pages out, and finishes its calls
// before it ends.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/inflight"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
)

// HealthPath is where the proxy says that it is up. It does not ask the server.
const HealthPath = "/healthz"

const (
	// drainTime is how long the calls in flight have after a signal.
	drainTime = 30 * time.Second

	// farewellTime is how long clients have to read the end of what was stopped.
	farewellTime = time.Second

	readHeaderTimeout = 30 * time.Second
)

var errShuttingDown = errors.New("the proxy is shutting down")

// A Proxy relays the requests that come to one listener.
type Proxy struct {
	client   *relay.Client
	listener net.Listener
	guard    guard

	// ownsLogin reports whether a login is stored, or was at the start, so that a 401
	// for a client with no credentials is for the proxy's user to mend.
	ownsLogin func() bool

	clients  clients
	calls    inflight.Group // what a shutdown waits for
	draining atomic.Bool
}

// New returns a Proxy for the requests that come to listener. Their Host may be
// loopback, one of hosts, or any IP address if listener is not on loopback.
func New(client *relay.Client, listener net.Listener, hosts []string) *Proxy {
	address, hadLogin := addressOf(listener), client.HasLogin()
	return &Proxy{
		client:    client,
		listener:  listener,
		guard:     guard{hosts: hosts, anyAddress: !address.Addr().IsLoopback(), port: address.Port()},
		ownsLogin: func() bool { return hadLogin || client.HasLogin() },
	}
}

// URL returns the URL for a client on this machine. It has the server's path, and never its query.
func (p *Proxy) URL() string {
	address := addressOf(p.listener)
	if address.Addr().IsUnspecified() {
		address = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), address.Port())
	}
	u := p.client.Path()
	u.Scheme, u.Host = "http", address.String()
	return u.String()
}

func addressOf(listener net.Listener) netip.AddrPort {
	address, _ := netip.ParseAddrPort(listener.Addr().String()) // a TCP listener has one
	return address
}

// Serve serves until ctx is done, and then finishes the calls in flight. It goes
// on listening meanwhile, for a call may need the client's answer to a question.
func (p *Proxy) Serve(ctx context.Context) error {
	requests, stopRequests := context.WithCancelCause(context.WithoutCancel(ctx))
	defer stopRequests(nil)
	server := &http.Server{
		Handler:           p,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: readHeaderTimeout,
		ErrorLog:          slog.NewLogLogger(p.client.Logger.Handler(), slog.LevelWarn),
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(p.listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("serving: %w", err)
	case <-ctx.Done():
	}

	p.draining.Store(true)
	p.client.Logger.Info("resilientmcp: finishing the calls in flight")
	p.calls.Wait(requests, drainTime)
	stopRequests(errShuttingDown)
	p.client.Shutdown()

	farewell, cancel := context.WithTimeout(context.Background(), farewellTime)
	defer cancel()
	_ = server.Shutdown(farewell) // Close ends what is left
	return nil
}

// ServeHTTP serves the server's path and the health check.
func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := p.guard.check(r)
	if err != nil {
		p.client.Logger.Warn("resilientmcp: request refused", "error", err)
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	switch strings.TrimSuffix(r.URL.Path, "/") {
	case strings.TrimSuffix(p.client.Path().Path, "/"):
		p.serveMCP(w, r)
	case HealthPath:
		p.serveHealth(w)
	default:
		http.Error(w, "this proxy serves only "+p.client.Path().Path, http.StatusNotFound)
	}
}

func (p *Proxy) serveHealth(w http.ResponseWriter) {
	if p.draining.Load() {
		http.Error(w, errShuttingDown.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
