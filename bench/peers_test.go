// Package bench measures the transport beside a bare one and two retry libraries.
package bench

import (
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/resilientmcp/resilientmcp"
)

type wrapper func(http.RoundTripper) http.RoundTripper

// The peers start at the transport's first wait, so that goodput compares
// policies and not defaults.
const firstWait, longestWait = 150 * time.Millisecond, 1200 * time.Millisecond

var contenders = []struct {
	name string
	wrap wrapper
}{
	{"bare", func(base http.RoundTripper) http.RoundTripper { return base }},
	{"retryablehttp", func(base http.RoundTripper) http.RoundTripper {
		c := retryablehttp.NewClient()
		c.HTTPClient, c.Logger = &http.Client{Transport: base}, nil
		c.RetryWaitMin, c.RetryWaitMax = firstWait, longestWait
		return &retryablehttp.RoundTripper{Client: c}
	}},
	{"failsafe", func(base http.RoundTripper) http.RoundTripper {
		policy := failsafehttp.NewRetryPolicyBuilder().WithMaxRetries(4).WithBackoff(firstWait, longestWait).Build()
		return failsafehttp.NewRoundTripper(base, policy)
	}},
	{"resilientmcp", func(base http.RoundTripper) http.RoundTripper { return resilientmcp.NewTransport(base) }},
}

func forEachContender(b *testing.B, run func(*testing.B, wrapper)) {
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			run(b, c.wrap)
		})
	}
}

// inTurns reports each contender's median time and mean allocation for an operation.
// They take turns of batch operations, for a machine's drift can exceed their differences.
func inTurns(b *testing.B, batch int, prepare func(wrapper) func()) {
	var ops []func()
	for _, c := range contenders {
		ops = append(ops, prepare(c.wrap))
	}
	times := make([][]time.Duration, len(ops))
	for b.Loop() {
		for _, i := range rand.Perm(len(ops)) {
			start := time.Now()
			for range batch {
				ops[i]()
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		slices.Sort(times[i])
		b.ReportMetric(float64(times[i][len(times[i])/2])/float64(batch), c.name+"-ns")

		runs := min(b.N*batch, 100)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range runs {
			ops[i]()
		}
		runtime.ReadMemStats(&after)
		b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(runs), c.name+"-B")
	}
}
