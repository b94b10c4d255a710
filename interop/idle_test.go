//go:build realparts

package interop

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// Node says "Keep-Alive: timeout=5", and closes an idle connection after about 6 s. A call
// that crosses the close is lost. A long path leaves a round trip's time in which to cross it.
func TestNodeClosesIdleConnections(t *testing.T) {
	eachServer(t, []parts.Kind{parts.Minimal}, func(t *testing.T, sdk sdk, server *parts.Server) {
		url := "http://" + parts.Distant(t, server.Addr, 400*time.Millisecond) + "/mcp"
		var idleTimes []time.Duration
		for idle := 4 * time.Second; idle <= 6500*time.Millisecond; idle += 250 * time.Millisecond {
			idleTimes = append(idleTimes, idle)
		}

		// Each call has a client of its own, and all wait at once.
		lostBare := make([]bool, len(idleTimes))
		var clients sync.WaitGroup
		start := func(name string, run func(*user)) {
			clients.Go(func() {
				t.Run(name, func(t *testing.T) { run(newUser(t, sdk, url, legacy, resilientmcp.NewBaseTransport(), server.Ran)) })
			})
		}
		for i, idle := range idleTimes {
			start("bare/"+idle.String(), func(u *user) {
				u.connectWith(u.bare())
				lostBare[i] = u.workAfter(idle).err != nil
			})
			start("wrapped/"+idle.String(), func(u *user) {
				u.connect()
				u.requireSuccess(u.workAfter(idle), 1)
			})
		}
		clients.Wait()
		t.Logf("bare lost the calls after %v: %v", idleTimes, lostBare)
		assert.True(t, slices.Contains(lostBare, true), "no call was timed at the limit")
	})
}

// workAfter makes a call, leaves its connection idle for that long, and makes another.
func (u *user) workAfter(idle time.Duration) result {
	u.t.Helper()
	u.requireSuccess(u.work(), 1)
	time.Sleep(idle)
	return u.work()
}
