// Package bubble starts the testing/synctest bubbles of this project's tests, in a
// way that the race detector survives.
package bubble

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

// oneThread is held by the bubble that has lowered GOMAXPROCS.
var oneThread sync.Mutex

// Test is [synctest.Test]. Under the race detector, the program has one thread while f runs.
//
// A bubble's timers share one context of the detector, and a timer that is due at once
// fires on the thread that asks for it. Two threads that do so together crash the
// program (https://go.dev/issue/78156). go-sdk and httputil have such timers, so a test
// cannot avoid them. The detector looks for accesses that nothing orders, and so still
// finds races on one thread.
func Test(t *testing.T, f func(*testing.T)) {
	t.Helper()
	if raceEnabled {
		oneThread.Lock()
		defer oneThread.Unlock()
		threads := runtime.GOMAXPROCS(1)
		defer runtime.GOMAXPROCS(threads)
	}
	synctest.Test(t, f) //nolint:forbidigo // This is the one place.
}
