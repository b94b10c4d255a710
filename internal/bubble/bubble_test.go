package bubble

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// With synctest.Test in place of Test, this crashes under the race detector.
func TestTimersThatAreDueAtOnce(t *testing.T) {
	threads := runtime.GOMAXPROCS(0)
	Test(t, func(t *testing.T) {
		start := time.Now()
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range 20_000 {
					<-time.After(0)
				}
				time.Sleep(time.Hour)
			})
		}
		wg.Wait()
		assert.Equal(t, time.Hour, time.Since(start))
	})
	assert.Equal(t, threads, runtime.GOMAXPROCS(0))
}
