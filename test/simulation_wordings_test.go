package test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

// The seed, which is in the subtest's name, fixes the wordings and the faults but not the scheduler.
func TestSimulationOfAnyWording(t *testing.T) {
	const callers, calls = 6, 8
	gatewayFaults := []mcptest.Fault{
		page(429), page(503), page(504).Late(), drop, drop.Late(), cutStream,
		mcptest.Fault(mcptest.RefuseStream).Late(), pass.With("Connection", "close"),
	}
	for seed := range seeds(100) {
		subtest(t, fmt.Sprint("seed=", seed), func(t *testing.T, r *rig) {
			g := newGenerator(seed)
			base, replicas, cookie := oneOf(g, slices.Sorted(maps.Keys(bases))), 1+g.IntN(3), g.pick("", "node")
			loss := g.wording()
			refusal, recognised := loss.fault(), loss.raisesDoubt() && (replicas == 1 || cookie != "")
			if g.IntN(3) == 0 {
				name := oneOf(g, slices.Sorted(maps.Keys(knownRefusals)))
				loss, refusal, recognised = wording{words: name}, knownRefusals[name], true
			}
			t.Logf("%s, %d replicas, cookie %q, a loss worded as %+v", base, replicas, cookie, loss)

			bases[base](r)
			r.balance(replicas, cookie)
			clients := []*client{r.connect(), r.connect().with("Idempotency-Key", "key-1")}
			for _, replica := range r.replicas {
				replica.SetRefusal(refusal)
			}
			tools := mcptest.Random(seed, 0.5, append(g.toolAnswers(), gatewayFaults...)...)
			r.Always("tools/call", func(w http.ResponseWriter, req *mcptest.Request) {
				after(time.Duration(len(req.Body)*7%200)*time.Millisecond, tools)(w, req)
			})
			r.Always(mcptest.Any, after(10*time.Millisecond, mcptest.Random(seed, 0.1, gatewayFaults...)))

			var wg sync.WaitGroup
			for i := range uint64(callers + 1) {
				g := newGenerator(seed<<8 + i)
				wg.Go(func() {
					for n := range calls {
						time.Sleep(time.Duration(g.IntN(1000)) * time.Millisecond)
						switch dice := g.IntN(4); {
						case i < callers && dice == 0:
							assert.NoError(t, oneOf(g, clients).within(10*patience).read().err, "a call hung") //nolint:testifylint // This is not the test's goroutine.
						case i < callers:
							oneOf(g, clients).checkAtMostOnce(fmt.Sprint(i, "/", n))
						case dice == 0:
							oneOf(g, r.replicas).Forget()
						case dice == 1:
							r.network.Down()
							r.forget()
							r.network.Up()
						}
					}
				})
			}
			wg.Wait()

			r.Mend()
			elapse(patience)
			for _, c := range clients {
				c.read() // It finds the loss, and any replica that has the session.
				served := 0
				for range 2 + 2*replicas { // One call may be told of lost state, and others, or their checks, meet the wrong replicas.
					if c.checkAtMostOnce("last") {
						served++
					}
				}
				assert.True(t, served > 0 || !recognised, "the session stayed dead")
			}
			for i := range callers * calls {
				assert.Zero(t, r.takeRuns(fmt.Sprint(i/calls, "/", i%calls)), "it ran after its call had ended")
			}
		})
	}
}
