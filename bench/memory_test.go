package bench

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A canned base answers every request with one reply, so that nothing but the
// wrapper is measured.
type canned struct {
	contentType string
	reply       []byte
	chunked     bool
}

func (c *canned) RoundTrip(req *http.Request) (*http.Response, error) {
	_, _ = io.Copy(io.Discard, req.Body)
	resp := &http.Response{
		StatusCode: http.StatusOK, Request: req, Header: http.Header{"Content-Type": {c.contentType}},
		Body: io.NopCloser(struct{ io.Reader }{bytes.NewReader(c.reply)}), ContentLength: int64(len(c.reply)),
	}
	if c.chunked {
		resp.ContentLength = -1
	}
	if id := req.Header["Test-New-Session"]; id != nil {
		resp.Header["Mcp-Session-Id"] = id
	}
	return resp, req.Body.Close()
}

func toolCall(size int) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"search","arguments":{"query":"%s"}}}`, strings.Repeat("q", size))
}

func toolResult(size int) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":7,"result":{"content":[{"type":"text","text":"%s"}]}}`, strings.Repeat("r", size))
}

// smallObjects returns an object of at least size bytes that holds rows, as from a
// database. A scanner has more to do for each byte of it than for one long string.
func smallObjects(size int) []byte {
	rows := []byte(`{"rows":[`)
	for i := 0; len(rows) < size; i++ {
		rows = fmt.Appendf(rows, `{"id":%d,"name":"item %d","price":%d.5,"inStock":true},`, i, i, i%100)
	}
	return append(rows[:len(rows)-1], "]}"...)
}

func asEvent(data []byte) []byte { return fmt.Appendf(nil, "event: message\ndata: %s\n\n", data) }

// cannedURL is never dialled: a canned base answers for it.
const cannedURL = "http://127.0.0.1/mcp"

// post returns the size of the reply. header is a name and a value.
func post(b *testing.B, client *http.Client, url string, body []byte, header ...string) int {
	req, _ := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	req.Header["Content-Type"] = []string{mcptest.JSON}
	req.Header["Accept"] = []string{mcptest.JSON + ", " + mcptest.SSE}
	if header != nil {
		req.Header[header[0]] = header[1:]
	}
	resp, err := client.Do(req)
	if err != nil {
		b.Error(err)
		return 0
	}
	defer resp.Body.Close()
	n, _ := io.Copy(io.Discard, resp.Body)
	return int(n)
}

func inMemory(b *testing.B, request []byte, base *canned) {
	batch := 50 // so that each turn is mostly run with warm caches
	if len(base.reply) >= 1<<20 {
		batch = 2
	}
	ops := forContenders(func(wrap wrapper) func() {
		client := &http.Client{Transport: wrap(base)}
		return func() {
			if post(b, client, cannedURL, request) != len(base.reply) {
				b.Fatal("the reply changed")
			}
		}
	})
	timeInTurns(b, batch, ops)
	reportAllocation(b, ops)
}

func BenchmarkSmallCall(b *testing.B) {
	inMemory(b, toolCall(16), &canned{contentType: mcptest.JSON, reply: toolResult(16)})
}

func BenchmarkSmallCallSSE(b *testing.B) {
	inMemory(b, toolCall(16), &canned{mcptest.SSE, asEvent(toolResult(16)), true})
}

func BenchmarkLargeRequest(b *testing.B) {
	inMemory(b, toolCall(1<<20), &canned{contentType: mcptest.JSON, reply: toolResult(16)})
}

func BenchmarkLargeReply(b *testing.B) {
	for _, mib := range []int{1, 10} {
		result := toolResult(mib << 20)
		b.Run(fmt.Sprintf("%dMiB-JSON", mib), func(b *testing.B) {
			inMemory(b, toolCall(16), &canned{contentType: mcptest.JSON, reply: result})
		})
		b.Run(fmt.Sprintf("%dMiB-SSE", mib), func(b *testing.B) {
			inMemory(b, toolCall(16), &canned{mcptest.SSE, asEvent(result), true})
		})
	}
}

func BenchmarkSmallObjects(b *testing.B) {
	result := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":7,"result":{"content":[],"structuredContent":%s}}`, smallObjects(1<<20))
	b.Run("JSON", func(b *testing.B) { inMemory(b, toolCall(16), &canned{contentType: mcptest.JSON, reply: result}) })
	b.Run("SSE", func(b *testing.B) { inMemory(b, toolCall(16), &canned{mcptest.SSE, asEvent(result), true}) })
}

// BenchmarkLongStream shows that memory holds one message, however many there are.
func BenchmarkLongStream(b *testing.B) {
	progress := asEvent(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"notifications/progress","params":{"message":"%s"}}`, strings.Repeat("p", 1000)))
	for _, mib := range []int{1, 10} {
		stream := append(bytes.Repeat(progress, mib<<20/len(progress)), asEvent(toolResult(16))...)
		b.Run(fmt.Sprintf("%dMiB", mib), func(b *testing.B) { inMemory(b, toolCall(16), &canned{mcptest.SSE, stream, true}) })
	}
}

// BenchmarkParallel runs 32 goroutines a core on one transport and one session.
func BenchmarkParallel(b *testing.B) {
	forEachContender(b, func(b *testing.B, wrap wrapper) {
		client := &http.Client{Transport: wrap(&canned{contentType: mcptest.JSON, reply: toolResult(16)})}
		ids, request := openSessions(b, client, 1), toolCall(16)
		b.SetParallelism(32)
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				post(b, client, cannedURL, request, "Mcp-Session-Id", ids[0])
			}
		})
	})
}

func BenchmarkLiveSessions(b *testing.B) {
	for _, n := range []int{1, 10_000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			b.ReportAllocs()
			client := resilientmcp.NewClient(&canned{contentType: mcptest.JSON, reply: toolResult(16)})
			ids, request := openSessions(b, client, n), toolCall(16)
			for b.Loop() {
				post(b, client, cannedURL, request, "Mcp-Session-Id", ids[rand.IntN(n)])
			}
		})
	}
}

func openSessions(b *testing.B, client *http.Client, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("%026d", i))
		post(b, client, cannedURL, []byte(`{"jsonrpc":"2.0","id":7,"method":"initialize","params":{}}`), "Test-New-Session", ids[i])
	}
	return ids
}
