//go:build realparts

package interop

import (
	"crypto/rand"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// A deployment joins a user to a real server behind HAProxy or Traefik, by HTTP/2.
type deployment struct {
	*user
	server   *parts.Server
	balancer *parts.Balancer
}

var balancers = map[string]func(t testing.TB, server string) *parts.Balancer{
	"HAProxy": func(t testing.TB, server string) *parts.Balancer { return parts.StartHAProxy(t, "", server) },
	"Traefik": func(t testing.TB, server string) *parts.Balancer { return parts.StartTraefik(t, server).Balancer },
}

// eachDeployment runs the case under each SDK, against each kind of server behind each balancer.
func eachDeployment(t *testing.T, kinds []parts.Kind, run func(*testing.T, deployment)) {
	t.Parallel()
	for name, start := range balancers {
		t.Run(name, func(t *testing.T) {
			eachServer(t, kinds, func(t *testing.T, sdk sdk, server *parts.Server) {
				balancer := start(t, server.Addr)
				run(t, deployment{userOf(t, sdk, balancer, server.Ran), server, balancer})
			})
		})
	}
}

func userOf(t *testing.T, sdk sdk, b *parts.Balancer, ran func(key string) int) *user {
	return newUser(t, sdk, b.URL(), legacy, b.Trust(resilientmcp.NewBaseTransport()), ran)
}

// connectTrusting connects with the options that carry calls through a redeploy.
func (u *user) connectTrusting() {
	u.t.Helper()
	u.connect(resilientmcp.WithTrustedGateways(), resilientmcp.WithStatelessTools(), resilientmcp.WithRetryWindow(patience))
}

// keptWaiting returns how many calls have been held unsent, or have waited for a resend
// after a first attempt that got the status.
func (u *user) keptWaiting(status int) int {
	return len(u.observed(resilientmcp.EventHold)) + len(slices.DeleteFunc(u.observed(resilientmcp.EventResend), func(e resilientmcp.Event) bool {
		return e.Tool != "work" || e.Attempt != 1 || e.StatusCode != status
	}))
}

// The server is taken out of service before it stops, so no call is cut.
func TestGatewayRedeployFailsNoCall(t *testing.T) {
	eachDeployment(t, sessionKinds, func(t *testing.T, d deployment) {
		d.connectTrusting()
		stop := d.keepBusy(d.work)

		d.balancer.Withdraw()
		d.until("every worker waits", func() bool { return d.keptWaiting(http.StatusServiceUnavailable) >= workers })
		d.server.Restart()
		d.balancer.Restore()

		for _, r := range stop() {
			d.requireSuccess(r, 1)
		}
		d.requireAlive()
		assert.Len(t, d.observed(resilientmcp.EventSessionRecovered), 1)
	})
}

func TestGatewayServerKilledUnderLoad(t *testing.T) {
	eachDeployment(t, []parts.Kind{parts.TypeScript, parts.PythonJSON}, func(t *testing.T, d deployment) {
		d.connectTrusting()
		held := d.hold()
		stop := d.keepBusy(d.work)

		d.server.Kill()
		d.until("a call waits", func() bool { return d.keptWaiting(http.StatusServiceUnavailable) > 0 })
		d.server.Start()
		d.server.Release() // a second run must not hide as a hang

		d.requireFailure(held(), 1)
		for _, r := range stop() {
			requireAtMostOnce(t, r, d.ran(r.key))
			if r.err != nil && d.ran(r.key) == 0 {
				// It was cut on its way, or got a 502, which proves nothing.
				assert.True(t, r.outcome.MayHaveRun, "a call failed that could have been resent: %v", r.err)
				assert.NotEqual(t, http.StatusServiceUnavailable, r.outcome.StatusCode, "%v", r.err)
			}
		}
		d.balancer.Restore()
		d.requireAlive()
	})
}

func TestGatewayIsNotTrustedByDefault(t *testing.T) {
	eachDeployment(t, []parts.Kind{parts.TypeScript}, func(t *testing.T, d deployment) {
		d.connect()
		d.balancer.Withdraw()

		r := d.work()
		d.requireFailure(r, 0)
		require.ErrorContains(t, r.outcome.Err, "WithTrustedGateways")
		assert.Equal(t, 1, r.outcome.Attempts)

		d.balancer.Restore()
		d.requireAlive()
		assert.Empty(t, d.observed(resilientmcp.EventSessionRecovered))
	})
}

// While a container is replaced, Traefik has no route for it and answers 404.
func TestGatewayLosesItsRoute(t *testing.T) {
	eachServer(t, sessionKinds, func(t *testing.T, sdk sdk, server *parts.Server) {
		traefik := parts.StartTraefik(t, server.Addr)
		u := userOf(t, sdk, traefik.Balancer, server.Ran)
		u.connectTrusting()
		stop := u.keepBusy(u.work)

		traefik.Unroute()
		u.until("every worker waits", func() bool { return u.keptWaiting(http.StatusNotFound) >= workers })
		server.Restart()
		traefik.Route()

		for _, r := range stop() {
			u.requireSuccess(r, 1)
		}
		u.requireAlive()
	})
}

// When a server dies on a connection that has served before, HAProxy answers
// REFUSED_STREAM. net/http then sends the request again, and another replica runs it.
func TestHAProxyServerDiesInMidCall(t *testing.T) {
	t.Run("bare", func(t *testing.T) {
		if !parts.HAProxyIs(t, "2.6") {
			t.Skip("other versions of HAProxy may answer otherwise")
		}
		eachReplicaSet(t, parts.PythonStateless, "", func(_ *testing.T, s replicaSet) {
			s.connectWith(s.bare())
			s.useBothReplicas()
			s.requireSuccess(s.killInMidCall(), 2)
		})
	})
	for _, layer := range layers {
		t.Run(layer.name, func(t *testing.T) {
			eachReplicaSet(t, parts.PythonStateless, "", func(_ *testing.T, s replicaSet) {
				s.layer = layer
				s.connectTrusting()
				s.useBothReplicas()
				s.requireFailure(s.killInMidCall(), 1)
			})
		})
	}
}

// A replicaSet joins a user to two servers behind HAProxy.
type replicaSet struct {
	*user
	one, other *parts.Server
}

// eachReplicaSet runs the case under each SDK, with directives in HAProxy's backend section.
func eachReplicaSet(t *testing.T, kind parts.Kind, directives string, run func(*testing.T, replicaSet)) {
	eachServer(t, []parts.Kind{kind}, func(t *testing.T, sdk sdk, one *parts.Server) {
		other := parts.StartServer(t, one.Kind)
		defer other.Release()
		haproxy := parts.StartHAProxy(t, directives, one.Addr, other.Addr)
		ran := func(key string) int { return one.Ran(key) + other.Ran(key) }
		run(t, replicaSet{userOf(t, sdk, haproxy, ran), one, other})
	})
}

// useBothReplicas leaves HAProxy with a connection to each.
func (s replicaSet) useBothReplicas() {
	s.t.Helper()
	for _, r := range s.workAtOnce(1, 4) {
		s.requireSuccess(r, 1)
	}
}

// killInMidCall makes a call, and kills the replica that runs it. The other answers at once.
// Without affinity, a call may go to the replica that lacks its session, and then it makes another.
func (s replicaSet) killInMidCall() result {
	s.t.Helper()
	var key string
	done := make(chan result, 1)
	for key == "" || s.ran(key) == 0 {
		key = rand.Text()
		go func() { done <- s.workWith(arguments{Key: key, Hold: true}) }()
		s.until("the call runs or ends", func() bool { return s.ran(key) > 0 || len(done) > 0 })
		if s.ran(key) == 0 {
			require.ErrorContains(s.t, (<-done).err, "affinity")
		}
	}

	busy, idle := s.one, s.other
	if busy.Ran(key) == 0 {
		busy, idle = idle, busy
	}
	idle.Release()
	busy.Kill()
	return <-done
}
