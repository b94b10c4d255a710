package endpoint

import (
	"sync"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const window = 8 * time.Second

var (
	alice = Lane{Credentials: 1, Method: "tools/call"}
	bob   = Lane{Credentials: 2, Method: "tools/call"}
)

// refuseForAWindow has a lone call's resends refused until its queue stalls.
func refuseForAWindow(t *testing.T, a *Admission, lane Lane, r Refusal) {
	ticket := a.Join(lane, r)
	defer ticket.Leave()
	r.Window = window
	for range 100 {
		verdict, _ := ticket.Wait(t.Context(), time.Time{})
		require.Equal(t, Admitted, verdict)
		if ticket.Refused(r) {
			return
		}
	}
	require.Fail(t, "the queue never stalled")
}

func TestEachRoundThatIsTakenLetsOneMoreGo(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var a Admission
		var mu sync.Mutex
		start, admitted := time.Now(), map[time.Duration]int{}
		var wg sync.WaitGroup
		for range 7 {
			ticket := a.Join(alice, Refusal{Limited: true})
			wg.Go(func() {
				defer ticket.Leave()
				ticket.Wait(t.Context(), time.Time{})
				mu.Lock()
				admitted[time.Since(start)]++
				mu.Unlock()
				time.Sleep(time.Minute) // The tool is slow.
				ticket.Answered()
			})
		}
		wg.Wait()
		assert.Equal(t, map[time.Duration]int{0: 1, takenAfter: 2, 2 * takenAfter: 3, 3 * takenAfter: 1}, admitted)
		assert.False(t, a.Troubled())
	})
}

func TestWhoGetsNoResendAfterAWindowInVain(t *testing.T) {
	for name, c := range map[string]struct {
		refusal     Refusal
		stopsOthers bool
	}{
		"a rate limit": {Refusal{Limited: true}, false},
		"one lane":     {Refusal{}, false},
		"an outage":    {Refusal{Outage: true}, true},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Test(t, func(t *testing.T) {
				var a Admission
				refuseForAWindow(t, &a, alice, c.refusal)
				assert.Nil(t, a.Join(alice, c.refusal))
				assert.Equal(t, c.stopsOthers, a.Join(bob, Refusal{}) == nil)

				a.Answered(alice)
				assert.NotNil(t, a.Join(alice, Refusal{}))
			})
		})
	}
}

func TestAnOldOutageIsForgotten(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var a Admission
		refuseForAWindow(t, &a, alice, Refusal{Outage: true})
		time.Sleep(outageMemory + time.Second)
		assert.NotNil(t, a.Join(alice, Refusal{}))
	})
}

func TestAPauseThatOutlastsACallEndsItsWaitAtOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var a Admission
		first, second := a.Join(alice, Refusal{Limited: true}), a.Join(alice, Refusal{Limited: true})
		first.Wait(t.Context(), time.Time{})
		first.Refused(Refusal{Wait: 5 * time.Second, Window: window, Limited: true})

		start := time.Now()
		verdict, _ := second.Wait(t.Context(), start.Add(time.Second))
		assert.Equal(t, TooLate, verdict)
		assert.Zero(t, time.Since(start))
	})
}
