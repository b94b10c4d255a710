package parts

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Balancer is a gateway that forwards only while its one server passes a health
// check. The check stands for an orchestrator's: it passes while the server accepts
// connections and has not been withdrawn.
type Balancer struct {
	*Gateway
	healthPort string
	withdrawn  atomic.Bool
}

func newBalancer(t testing.TB, name string, server *Process) *Balancer {
	t.Helper()
	b := &Balancer{}
	health := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if b.withdrawn.Load() || !server.accepts() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(health.Close)
	b.Gateway, b.healthPort = newGateway(t, name), port(health.Listener.Addr().String())
	return b
}

// Withdraw takes the server out of service, and returns once the balancer turns new
// requests away. Those under way go on.
func (b *Balancer) Withdraw() {
	b.t.Helper()
	b.withdrawn.Store(true)
	b.awaitStatus("turn requests away", func(status int) bool { return status == http.StatusServiceUnavailable })
}

// Restore undoes Withdraw, and returns once the balancer forwards requests.
func (b *Balancer) Restore() {
	b.t.Helper()
	b.withdrawn.Store(false)
	b.awaitStatus("forward requests", func(status int) bool {
		// The servers answer OPTIONS with 204 or 405.
		return status != http.StatusNotFound && status < http.StatusInternalServerError
	})
}

// StartHAProxy starts an HAProxy before the server. Its output has its access log.
func StartHAProxy(t testing.TB, server *Process) *Balancer {
	t.Helper()
	b := newBalancer(t, "HAProxy", server)
	config := configure(t, "haproxy.cfg",
		"@listen@", b.Addr, "@pem@", b.pem, "@server@", server.Addr, "@health@", b.healthPort)
	b.Argv = []string{Installed(t, "sbin/haproxy"), "-db", "-f", config}
	b.Start()
	b.Restore()
	return b
}

// A Traefik is a Balancer whose route can vanish, as it does while a container is replaced.
type Traefik struct {
	*Balancer
	server string // the address
	routes string // the file that it watches
}

// StartTraefik starts a Traefik before the server. Its output has its access log.
func StartTraefik(t testing.TB, server *Process) *Traefik {
	t.Helper()
	k := &Traefik{Balancer: newBalancer(t, "Traefik", server), server: server.Addr}
	k.routes = k.routesFor("/")
	k.Argv = []string{
		Installed(t, "bin/traefik"),
		"--global.checkNewVersion=false",
		"--global.sendAnonymousUsage=false",
		"--entryPoints.tls.address=" + k.Addr,
		"--providers.file.directory=" + filepath.Dir(k.routes),
		"--providers.providersThrottleDuration=10ms",
		"--accessLog",
	}
	k.Start()
	k.Restore()
	return k
}

// routesFor writes a new file that routes the paths under prefix, and returns its path.
func (k *Traefik) routesFor(prefix string) string {
	k.t.Helper()
	return configure(k.t, "traefik.yml", "@prefix@", prefix, "@pem@", k.pem, "@server@", k.server, "@health@", k.healthPort)
}

// Unroute returns once Traefik answers 404 for the server's path.
func (k *Traefik) Unroute() {
	k.t.Helper()
	require.NoError(k.t, os.Rename(k.routesFor("/elsewhere"), k.routes))
	k.awaitStatus("drop the route", func(status int) bool { return status == http.StatusNotFound })
}

// Route undoes Unroute, and returns once Traefik forwards requests.
func (k *Traefik) Route() {
	k.t.Helper()
	require.NoError(k.t, os.Rename(k.routesFor("/"), k.routes))
	k.Restore()
}
