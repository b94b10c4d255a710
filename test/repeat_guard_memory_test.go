package test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// heapUnderTheGuard makes that many different writes, of which nine in ten fail as ones that
// may have run. It returns the live heap after each fifth of them.
func heapUnderTheGuard(tb testing.TB, calls, argumentSize int) (heap []int) {
	tb.Helper()
	var made int
	transport := resilientmcp.NewTransport(roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		body := io.NopCloser(strings.NewReader(`{"jsonrpc":"2.0","id":1,"result":{}}`))
		resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {mcptest.JSON}}, Body: body, Request: req}
		if made%10 != 1 {
			resp.StatusCode, resp.Body = http.StatusInternalServerError, http.NoBody
		}
		return resp, req.Body.Close()
	}), resilientmcp.WithRepeatGuard(24*time.Hour))
	write := func(n int) string {
		params := fmt.Sprintf(`{"name":"write","arguments":{"key":"%0*d"}}`, argumentSize, n)
		req, err := http.NewRequestWithContext(tb.Context(), http.MethodPost, endpoint, strings.NewReader(request("1", "tools/call", params)))
		require.NoError(tb, err)
		req.Header = http.Header{"Content-Type": {mcptest.JSON}, "Accept": {mcptest.JSON + ", " + mcptest.SSE}}
		resp, err := transport.RoundTrip(req)
		require.NoError(tb, err)
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return string(body)
	}
	for made = 1; made <= calls; made++ {
		write(made)
		if made%(calls/5) == 0 {
			heap = append(heap, liveHeap())
		}
	}
	assert.Contains(tb, write(calls), "whether the first took effect")
	return heap
}

func TestTheGuardsMemoryIsFlat(t *testing.T) {
	if testing.Short() {
		t.Skip("100,000 calls")
	}
	heap := heapUnderTheGuard(t, 100_000, 10)
	t.Logf("heap after each fifth: %d", heap)
	assert.Less(t, slices.Max(heap)-heap[0], 1<<20)
}

func TestTheGuardHoldsNoArguments(t *testing.T) {
	heap := heapUnderTheGuard(t, 100, 50_000)
	assert.Less(t, slices.Max(heap)-heap[0], 1<<20, heap)
}

func BenchmarkTheGuardsMemoryOverAMillionCalls(b *testing.B) {
	for b.Loop() {
		before := liveHeap()
		heap := heapUnderTheGuard(b, 1_000_000, 10)
		b.ReportMetric(float64(heap[0]-before)/(1<<20), "MiB-at-200k")
		b.ReportMetric(float64(heap[4]-before)/(1<<20), "MiB-at-1M")
	}
}
