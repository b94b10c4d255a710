package bench

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"
)

// An operation is what one contender does once.
type operation struct {
	contender string
	run       func()
}

// forContenders prepares an operation for each contender.
func forContenders(prepare func(wrapper) func()) (ops []operation) {
	for _, c := range contenders {
		ops = append(ops, operation{c.name, prepare(c.wrap)})
	}
	return ops
}

// timeInTurns reports each operation's median time. They take turns of batch runs,
// for a machine's drift can exceed their differences.
func timeInTurns(b *testing.B, batch int, ops []operation) {
	times := make([][]time.Duration, len(ops))
	for b.Loop() {
		for _, i := range rand.Perm(len(ops)) {
			start := time.Now()
			for range batch {
				ops[i].run()
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, op := range ops {
		slices.Sort(times[i])
		b.ReportMetric(float64(times[i][len(times[i])/2])/float64(batch), op.contender+"-ns")
	}
}

// reportAllocation reports the mean number of bytes that each operation allocates.
func reportAllocation(b *testing.B, ops []operation) {
	runs := min(b.N, 100)
	for _, op := range ops {
		op.run() // refills any pool that another contender's garbage has had emptied
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range runs {
			op.run()
		}
		runtime.ReadMemStats(&after)
		b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(runs), op.contender+"-B")
	}
}
