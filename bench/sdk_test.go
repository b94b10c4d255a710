package bench

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// serve starts a go-sdk server on loopback, whose one tool calls run with its arguments.
func serve(b *testing.B, run func(arguments string) *mcp.CallToolResult) (*mcptest.Gateway, string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "bench", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "work", InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return run(string(req.Params.Arguments)), nil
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

// throughSDK times a go-sdk call over loopback. Connections differ in speed, so each
// contender has several sessions.
func throughSDK(b *testing.B, result *mcp.CallToolResult) {
	_, url := serve(b, func(string) *mcp.CallToolResult { return result })
	timeInTurns(b, 1, forContenders(func(wrap wrapper) func() {
		var sessions [8]*mcp.ClientSession
		for i := range sessions {
			sessions[i] = connect(b, url, wrap)
		}
		return func() {
			_, err := sessions[rand.IntN(len(sessions))].CallTool(context.Background(), &mcp.CallToolParams{Name: "work"})
			if err != nil {
				b.Fatal(err)
			}
		}
	}))
}

func done() *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}
}

func BenchmarkSDKCall(b *testing.B) { throughSDK(b, done()) }

func BenchmarkSDKSmallObjects(b *testing.B) {
	result := done()
	result.StructuredContent = json.RawMessage(smallObjects(1 << 20))
	throughSDK(b, result)
}

// BenchmarkGoodput makes 1,000 lists and 1,000 tool calls on one session, 32 at a
// time, while 10% of responses fail in mixed ways.
func BenchmarkGoodput(b *testing.B) {
	const each, workers = 1000, 32
	forEachContender(b, func(b *testing.B, wrap wrapper) {
		var lists, calls, repeats, next atomic.Int64
		var ran sync.Map
		gateway, url := serve(b, func(arguments string) *mcp.CallToolResult {
			_, again := ran.LoadOrStore(arguments, true)
			if again {
				repeats.Add(1)
			}
			return done()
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
						_, err := session.ListTools(ctx, nil)
						if err == nil {
							lists.Add(1)
						}
						_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "work", Arguments: map[string]int64{"n": next.Add(1)}})
						if err == nil {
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
