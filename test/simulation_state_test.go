package test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

// An auditor sees what the servers run and what the callers are told, and holds the transport to two
// promises: no second copy of a write that may have run, and no tool in lost state before a caller knows.
type auditor struct {
	t *testing.T

	mu    sync.Mutex
	calls map[string]*auditedCall // by key
	used  map[string]toolRun      // each client's latest run in a session that was new to it
	seen  map[string]bool         // the sessions in which a tool has run
	told  map[string][]time.Time  // when each client's callers heard of lost state
}

type auditedCall struct {
	began time.Time
	ran   bool
}

type toolRun struct {
	session string
	at      time.Time
}

func newAuditor(r *rig) *auditor {
	a := &auditor{
		t: r.t, calls: map[string]*auditedCall{},
		used: map[string]toolRun{}, seen: map[string]bool{}, told: map[string][]time.Time{},
	}
	for _, replica := range r.replicas {
		replica.OnRun = a.noteRun
	}
	return a
}

// watching returns f, with a look at each request first.
func (a *auditor) watching(f mcptest.Fault) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		a.mu.Lock()
		if key := gjson.Get(r.Body, "params.arguments.key").Str; a.calls[key] != nil {
			assert.False(a.t, a.calls[key].ran, "a second copy of %s was sent", key)
		}
		a.mu.Unlock()
		f(w, r)
	}
}

func (a *auditor) noteRun(in mcptest.Session, key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	call := a.calls[key]
	call.ran = true
	if a.seen[in.ID] {
		return
	}
	if earlier, lost := a.used[in.Client]; lost {
		knew := slices.ContainsFunc(a.told[in.Client], func(at time.Time) bool { return at.After(earlier.at) && !at.After(call.began) })
		assert.True(a.t, knew, "%s ran in %s, and nobody knew that %s was lost", key, in.ID, earlier.session)
	}
	a.seen[in.ID], a.used[in.Client] = true, toolRun{in.ID, time.Now()}
}

// call makes a tool call under a key of its own.
func (a *auditor) call(c *client, tool, key string) reply {
	call := &auditedCall{began: time.Now()}
	a.mu.Lock()
	a.calls[key] = call
	a.mu.Unlock()

	c, outcome := c.tracked()
	got := c.tool(tool, key)

	a.mu.Lock()
	defer a.mu.Unlock()
	if strings.Contains(got.body, `"stateLost":true`) {
		a.told[c.name] = append(a.told[c.name], time.Now())
	}
	assert.True(a.t, outcome().MayHaveRun || !call.ran, "%s ran, though its error says otherwise: %s", key, got.body)
	assert.True(a.t, got.err == nil || time.Since(call.began) < patience, "%s hung", key)
	return got
}

func (a *auditor) timesTold(c *client) int {
	time.Sleep(time.Millisecond) // A caller that was told at this instant has then said so.
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.told[c.name])
}

// useAndPurge checks that a tool reads the state that an earlier one has set, unless a caller was told.
func (a *auditor) useAndPurge(c *client, key string, between time.Duration) (purged bool) {
	told := a.timesTold(c)
	if !a.call(c.within(patience), "use", key).ok() {
		return false
	}
	time.Sleep(between)
	got := a.call(c.within(patience), "purge", key+"/purge")
	if got.ok() && a.timesTold(c) == told {
		assert.Equal(a.t, key, got.messages()[0].Get("result.state").Str)
	}
	return got.ok()
}

// The seed, which is in the subtest's name, fixes the faults but not the scheduler.
func TestSimulationOfFailoverAndState(t *testing.T) {
	const callers, calls = 6, 8
	var purges atomic.Int64
	for seed := range seeds(80) {
		subtest(t, fmt.Sprint("seed=", seed), func(t *testing.T, r *rig) {
			g := newGenerator(seed)
			bases[oneOf(g, slices.Sorted(maps.Keys(bases)))](r)
			r.balance(1+g.IntN(2), g.pick("", "node", "node"))
			a, spare := newAuditor(r), new(mcptest.Server)
			spare.SetRefusal(knownRefusals[oneOf(g, slices.Sorted(maps.Keys(knownRefusals)))])
			clients := []*client{r.client().named("a").connect(), r.client().named("b").connect()}
			clients[0].listen()

			failOver := when(func(req *mcptest.Request) bool { return req.Session() != "" }, mcptest.FailOver(spare))
			faults := mcptest.Random(seed, 0.15, failOver, failOver, mcptest.EnvoyNoUpstream.Late(), mcptest.Mixed(seed, 1), mcptest.Mixed(seed+1, 1))
			r.Always(mcptest.Any, a.watching(func(w http.ResponseWriter, req *mcptest.Request) {
				after(time.Duration(len(req.Body)*7%200)*time.Millisecond, faults)(w, req)
			}))

			var wg sync.WaitGroup
			for i := range callers + 1 {
				g := newGenerator(seed<<8 + uint64(i))
				upTo := func(d time.Duration) time.Duration { return time.Duration(g.Int64N(int64(d))) }
				wg.Go(func() {
					for n := range calls {
						time.Sleep(upTo(2 * time.Second))
						c, key := clients[i%len(clients)], fmt.Sprint(i, "/", n)
						switch dice := g.IntN(4); {
						case i == callers && dice == 0:
							oneOf(g, r.replicas).Forget()
						case i == callers && dice == 1:
							r.network.Down()
							r.forget()
							time.Sleep(upTo(3 * time.Second))
							r.network.Up()
						case i == callers:
						case i < len(clients):
							if a.useAndPurge(c, key, upTo(time.Second)) {
								purges.Add(1)
							}
						case dice == 0:
							c.read()
						case dice == 1:
							a.call(c.within(upTo(time.Second)), "write", key)
						default:
							a.call(c.within(patience), "write", key)
						}
					}
				})
			}
			wg.Wait()
			elapse(patience)
			for key := range a.calls {
				assert.LessOrEqual(t, r.takeRuns(key), 1, key)
			}
		})
	}
	t.Logf("%d purges ran", purges.Load())
}
