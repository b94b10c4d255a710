package parts

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Balancer is a gateway that forwards only while a health check passes. The check
// stands for an orchestrator's: it passes while a server accepts connections, unless
// the servers have been withdrawn.
type Balancer struct {
	*Gateway
	healthPort string
	withdrawn  atomic.Bool
}

func newBalancer(t testing.TB, name string, servers ...string) *Balancer {
	t.Helper()
	b := &Balancer{}
	health := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if b.withdrawn.Load() || !slices.ContainsFunc(servers, accepts) {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(health.Close)
	b.Gateway, b.healthPort = newGateway(t, name), port(health.Listener.Addr().String())
	return b
}

// Withdraw takes the servers out of service, and returns once the balancer turns new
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

// StartHAProxy starts an HAProxy that takes the servers' addresses in turn, with
// directives in its backend section. Its output has its access log.
func StartHAProxy(t testing.TB, directives string, servers ...string) *Balancer {
	t.Helper()
	b := newBalancer(t, "HAProxy", servers...)
	var lines strings.Builder
	for i, addr := range servers {
		fmt.Fprintf(&lines, "server s%d %s\n", i, addr)
	}
	config := configure(t, "haproxy.cfg",
		"@listen@", b.Addr, "@pem@", b.pem, "@directives@", directives, "@servers@", lines.String(), "@health@", b.healthPort)
	b.Argv = []string{Installed(t, "sbin/haproxy"), "-db", "-f", config}
	b.Start()
	b.Restore()
	return b
}

// HAProxyIs reports whether the system's HAProxy is of a series, such as "2.6".
func HAProxyIs(t testing.TB, series string) bool {
	t.Helper()
	version, err := Command(t.Context(), Installed(t, "sbin/haproxy"), "-v").Output()
	require.NoError(t, err)
	return strings.Contains(string(version), "version "+series+".")
}

// A Traefik is a Balancer whose route can vanish, as it does while a container is replaced.
type Traefik struct {
	*Balancer
	server string // the address
	routes string // the file that it watches
}

// StartTraefik starts a Traefik before the server at an address. Its output has its access log.
func StartTraefik(t testing.TB, server string) *Traefik {
	t.Helper()
	k := &Traefik{Balancer: newBalancer(t, "Traefik", server), server: server}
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
