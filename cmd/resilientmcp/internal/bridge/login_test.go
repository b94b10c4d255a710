package bridge

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCallThatWaitsForALoginDoesNotRunInLostState(t *testing.T) {
	for _, isLost := range []bool{false, true} {
		runAsMachine(t, func(r *rig) {
			r.connect()
			r.send(toolCall(1))
			r.next()

			r.tokenDelay.Store(int64(10 * time.Second))
			r.Next("tools/call", unauthorized)
			r.send(toolCall(2))
			if isLost {
				r.server.Forget()
			}
			r.send(toolCall(3))
			told := r.next()
			for !told.Get("id").Exists() { // a recovery says that the lists may have changed
				told = r.next()
			}
			assert.Equal(t, isLost, told.Get("error.data.stateLost").Bool(), told.Raw)

			waited := r.next()
			assert.Equal(t, isLost, waited.Get("error.data.stateLost").Bool(), waited.Raw)
			assert.False(t, waited.Get("error.data.mayHaveRun").Bool(), waited.Raw)
			assert.Equal(t, isLost, r.server.TakeRuns("k2") == 0)
			r.send(toolCall(4))
			assert.Equal(t, "k4", r.next().Get("result.key").Str)
		})
	}
}
