package bench

import (
	"fmt"
	"net/http"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

func guarded(base http.RoundTripper) *http.Client {
	return resilientmcp.NewClient(base, resilientmcp.WithRepeatGuard(time.Minute))
}

// BenchmarkGuardArguments shows what the repeat guard takes for each MiB of a call's arguments.
func BenchmarkGuardArguments(b *testing.B) {
	for _, mebibytes := range []int{1, 10, 30} {
		b.Run(fmt.Sprint(mebibytes), func(b *testing.B) {
			client := guarded(&canned{contentType: mcptest.JSON, reply: toolResult(16)})
			call := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"import","arguments":%s}}`, smallObjects(mebibytes<<20))
			reportForEach(b, mebibytes, func() { post(b, client, cannedURL, call) })
		})
	}
}

// BenchmarkGuardOpenWrites shows what each write takes, of many that are open at once.
func BenchmarkGuardOpenWrites(b *testing.B) {
	for _, writes := range []int{200, 2000, 20000} {
		b.Run(fmt.Sprint(writes), func(b *testing.B) {
			base := &gathering{canned: canned{contentType: mcptest.JSON, reply: toolResult(16)}}
			client := guarded(base)
			reportForEach(b, writes, func() {
				var calls sync.WaitGroup
				base.missing.Add(writes)
				for n := range writes {
					call := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"charge","arguments":{"n":%d}}}`, n)
					calls.Go(func() { post(b, client, cannedURL, call) })
				}
				calls.Wait()
			})
		})
	}
}

// A gathering base answers once all the requests that it expects have come.
type gathering struct {
	canned
	missing sync.WaitGroup
}

func (g *gathering) RoundTrip(req *http.Request) (*http.Response, error) {
	g.missing.Done()
	g.missing.Wait()
	return g.canned.RoundTrip(req)
}

// reportForEach reports the time and the allocation for each of the n units in op.
func reportForEach(b *testing.B, n int, op func()) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for b.Loop() {
		op()
	}
	runtime.ReadMemStats(&after)
	units := float64(b.N * n)
	b.ReportMetric(float64(b.Elapsed())/units, "ns-each")
	b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/units, "B")
}
