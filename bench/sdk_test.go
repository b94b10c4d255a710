package bench

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// serve starts a go-sdk server on loopback, whose one tool calls run with its arguments.
func serve(b *testing.B, run func(arguments string)) (*mcptest.Gateway, string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "bench", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "work", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			run(string(req.Params.Arguments))
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil
		})
	gateway := &mcptest.Gateway{Forgetful: true}
	gateway.SetBackend(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	front := httptest.NewUnstartedServer(gateway)
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.Start()
	b.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	return gateway, front.URL
}

func connect(b *testing.B, url string, wrap wrapper) *mcp.ClientSession {
	client := &http.Client{Transport: wrap(&http.Transport{MaxIdleConnsPerHost: 64})}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).
		Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: client}, nil)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = session.Close() })
	return session
}

// BenchmarkSDKCall reports the median time of a go-sdk call over loopback. The
// differences are smaller than the machine's drift and than those between
// connections, so the contenders take turns, each over several sessions.
func BenchmarkSDKCall(b *testing.B) {
	const sessionsEach = 8
	_, url := serve(b, func(string) {})
	sessions := make([][]*mcp.ClientSession, len(contenders))
	for range sessionsEach {
		for i, c := range contenders {
			sessions[i] = append(sessions[i], connect(b, url, c.wrap))
		}
	}
	times := make([][]time.Duration, len(contenders))
	for b.Loop() {
		for _, i := range rand.Perm(len(contenders)) {
			start := time.Now()
			if _, err := sessions[i][rand.IntN(sessionsEach)].CallTool(context.Background(), &mcp.CallToolParams{Name: "work"}); err != nil {
				b.Fatal(err)
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	for i, c := range contenders {
		slices.Sort(times[i])
		b.ReportMetric(float64(times[i][len(times[i])/2]), c.name+"-ns")
	}
}

// BenchmarkGoodput makes 1,000 lists and 1,000 tool calls on one session, 32 at a
// time, while 10% of responses fail in mixed ways.
func BenchmarkGoodput(b *testing.B) {
	const each, workers = 1000, 32
	forEachContender(b, func(b *testing.B, wrap wrapper) {
		var lists, calls, repeats, next atomic.Int64
		var ran sync.Map
		gateway, url := serve(b, func(arguments string) {
			if _, again := ran.LoadOrStore(arguments, true); again {
				repeats.Add(1)
			}
		})
		for seed := uint64(0); b.Loop(); seed++ {
			gateway.Mend()
			session := connect(b, url, wrap)
			gateway.Always(mcptest.Any, mcptest.Mixed(seed, 0.1))
			var left atomic.Int64
			var wg sync.WaitGroup
			left.Store(each)
			for range workers {
				wg.Go(func() {
					for left.Add(-1) >= 0 {
						ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
						if _, err := session.ListTools(ctx, nil); err == nil {
							lists.Add(1)
						}
						if _, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "work", Arguments: map[string]int64{"n": next.Add(1)}}); err == nil {
							calls.Add(1)
						}
						cancel()
					}
				})
			}
			wg.Wait()
		}
		total := float64(b.N * each)
		b.ReportMetric(100*float64(lists.Load())/total, "%lists-ok")
		b.ReportMetric(100*float64(calls.Load())/total, "%calls-ok")
		b.ReportMetric(float64(repeats.Load())/float64(b.N), "ran-twice")
		b.ReportMetric(float64(lists.Load()+calls.Load())/b.Elapsed().Seconds(), "ok/s")
	})
}
