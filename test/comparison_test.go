package test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

// These tests give the same calls of many users to a bare client and to the transport. The servers
// have no outage, so the transport has little to gain, and must cost them next to nothing.

var busySeeds = flag.Int("busy-servers", 4, "how many seeded servers TestSeededBusyServers tries")

// A workload is what a server's users do, and what stands between them.
type workload struct {
	users     int
	sessions  bool
	calls     int
	perSecond float64
	inStep    bool // The users take turns at even intervals. Else both are random.
	toolTime  time.Duration

	// front returns the gateway's way with all requests, given how the server serves one.
	front func(serve mcptest.Fault) mcptest.Fault
}

// A tally is what became of a workload.
type tally struct{ served, requests int }

// play runs the workload, and fails the test if a tool runs twice, or runs though its error denies it.
func (w workload) play(t *testing.T, seed uint64, bare bool) (got tally) {
	test(t, func(t *testing.T, r *rig) {
		r.Forgetful = true
		if bare {
			r.http = &http.Client{Transport: r.network.Transport()}
		}
		users := make([]*client, w.users)
		for i := range users {
			users[i] = r.user(i)
			if w.sessions {
				users[i] = users[i].with("Mcp-Protocol-Version", "").connect()
			}
		}
		var requests, served atomic.Int64
		front := w.front(func(rw http.ResponseWriter, req *mcptest.Request) {
			if req.Name == "tools/call" {
				time.Sleep(w.toolTime)
			}
			pass(rw, req)
		})
		r.Always(mcptest.Any, after(10*time.Millisecond, func(rw http.ResponseWriter, req *mcptest.Request) {
			requests.Add(1)
			front(rw, req)
		}))

		dice := rand.New(rand.NewPCG(seed, 1))
		var calls sync.WaitGroup
		for n := range w.calls {
			user, gap := users[n%w.users], 1.0
			if !w.inStep {
				user, gap = users[dice.IntN(w.users)], dice.ExpFloat64()
			}
			time.Sleep(time.Duration(gap / w.perSecond * float64(time.Second)))
			calls.Go(func() {
				reply := user.tool("write", strconv.Itoa(n))
				runs := r.takeRuns(strconv.Itoa(n))
				assert.LessOrEqual(t, runs, 1)
				assert.False(t, runs > 0 && strings.Contains(reply.body, "did not run"), reply.body)
				if reply.ok() {
					served.Add(1)
				}
			})
		}
		calls.Wait()
		got = tally{int(served.Load()), int(requests.Load())}
	})
	return got
}

// compare checks that the transport trails a bare client by no more than that share of the calls,
// or the few that it takes to learn a server's ways, and adds no more than that share of requests.
func (w workload) compare(t *testing.T, seed uint64, loses, adds float64) {
	bare, ours := w.play(t, seed, true), w.play(t, seed, false)
	t.Logf("of %d calls, bare: %+v; the transport: %+v", w.calls, bare, ours)
	assert.GreaterOrEqual(t, ours.served, bare.served-max(3, int(loses*float64(w.calls))))
	assert.LessOrEqual(t, float64(ours.requests), (1+adds)*float64(bare.requests)+10)
}

// refuseIf gives the refusal to the requests that a test picks, which runs for one at a time.
func refuseIf(refusal, serve mcptest.Fault, test func() bool) mcptest.Fault {
	var mu sync.Mutex
	return func(w http.ResponseWriter, r *mcptest.Request) {
		mu.Lock()
		refuses := test()
		mu.Unlock()
		if refuses {
			refusal(w, r)
		} else {
			serve(w, r)
		}
	}
}

func limitsRate(perSecond, burst float64, refusal mcptest.Fault) func(mcptest.Fault) mcptest.Fault {
	return func(serve mcptest.Fault) mcptest.Fault {
		bucket := mcptest.NewBucket(perSecond, burst)
		return refuseIf(refusal, serve, func() bool { return !bucket.Take() })
	}
}

// countsRefusals is a limit on the requests of the last period, those that it has refused included.
func countsRefusals(limit int, period time.Duration, refusal mcptest.Fault) func(mcptest.Fault) mcptest.Fault {
	return func(serve mcptest.Fault) mcptest.Fault {
		var recent []time.Time
		return refuseIf(refusal, serve, func() bool {
			for len(recent) > 0 && time.Since(recent[0]) >= period {
				recent = recent[1:]
			}
			recent = append(recent, time.Now())
			return len(recent) > limit
		})
	}
}

func shedsLoad(inFlight int64) func(mcptest.Fault) mcptest.Fault {
	return func(serve mcptest.Fault) mcptest.Fault {
		var open atomic.Int64
		return func(w http.ResponseWriter, r *mcptest.Request) {
			defer open.Add(-1)
			if open.Add(1) > inFlight {
				page(503)(w, r)
			} else {
				serve(w, r)
			}
		}
	}
}

func hasADeadReplica(of int) func(mcptest.Fault) mcptest.Fault {
	return func(serve mcptest.Fault) mcptest.Fault {
		turn := 0
		return refuseIf(page(502), serve, func() bool { turn++; return turn%of == 0 })
	}
}

// failsAShare fails some requests before the server gets them, and as many after it has done the work.
func failsAShare(seed uint64, share float64) func(mcptest.Fault) mcptest.Fault {
	return func(serve mcptest.Fault) mcptest.Fault {
		dice := rand.New(rand.NewPCG(seed, 2))
		return refuseIf(inTurnForever(page(503), page(504).Late(), drop, drop.Late()), serve, func() bool { return dice.Float64() < share })
	}
}

func inTurnForever(faults ...mcptest.Fault) mcptest.Fault {
	var turn atomic.Int64
	return func(w http.ResponseWriter, r *mcptest.Request) { faults[int(turn.Add(1))%len(faults)](w, r) }
}

func TestABusyServerLosesNoCallsToTheTransport(t *testing.T) {
	const ms = time.Millisecond
	for name, w := range map[string]workload{
		"a rate limit that answers 503":   {users: 30, sessions: true, calls: 600, perSecond: 6, front: limitsRate(5, 5, page(503))},
		"load shedding":                   {users: 1, calls: 2000, perSecond: 100, toolTime: 100 * ms, front: shedsLoad(15)},
		"one dead replica of two":         {users: 1, calls: 300, perSecond: 0.5, inStep: true, front: hasADeadReplica(2)},
		"users who pause near a limit":    {users: 160, sessions: true, calls: 630, perSecond: 4.5, inStep: true, front: limitsRate(5, 5, page(429))},
		"failures after the tool has run": {users: 20, sessions: true, calls: 600, perSecond: 10, front: failsAShare(1, 0.1)},
	} {
		t.Run(name, func(t *testing.T) { w.compare(t, 1, 0.03, 0.1) })
	}
}

// A single resend or look can keep such a limit shut for longer.
func TestALimitThatCountsRefusalsCostsAQuarterAtMost(t *testing.T) {
	for name, w := range map[string]workload{
		"5 a second, with 429":  {users: 30, calls: 600, perSecond: 3, front: countsRefusals(5, time.Second, page(429))},
		"60 a minute, with 429": {users: 30, calls: 1000, perSecond: 0.87, front: countsRefusals(60, time.Minute, page(429))},
		"60 a minute, with 503": {users: 30, calls: 1000, perSecond: 0.87, front: countsRefusals(60, time.Minute, page(503))},
		"40 in 10 s, with 503":  {users: 30, calls: 600, perSecond: 3.3, front: countsRefusals(40, 10*time.Second, page(503))},
	} {
		t.Run(name, func(t *testing.T) { w.compare(t, 1, 0.25, 0.75) })
	}
}

func TestSeededBusyServers(t *testing.T) {
	for seed := range uint64(*busySeeds) { //nolint:gosec // A negative count runs none.
		dice := rand.New(rand.NewPCG(seed, 0))
		w := workload{
			users: 1 << dice.IntN(8), sessions: dice.IntN(2) == 0, calls: 600, perSecond: 0.3 * float64(int(1)<<dice.IntN(8)),
			toolTime: time.Duration(dice.IntN(4)) * 300 * time.Millisecond,
		}
		load := 0.6 + dice.Float64() // what the server can take, as a share of what it is offered
		fronts := []func(mcptest.Fault) mcptest.Fault{
			limitsRate(load*w.perSecond, float64(2+dice.IntN(20)), page(503)),
			shedsLoad(1 + int64(load*w.perSecond*w.toolTime.Seconds())),
			hasADeadReplica(2 + dice.IntN(6)),
			failsAShare(seed, dice.Float64()/3),
		}
		w.front = fronts[seed%uint64(len(fronts))]
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { w.compare(t, seed, 0.05, 0.3) })
	}
}
