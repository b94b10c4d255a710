//go:build realparts

package interop

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// README.md has the method and the figures of these benchmarks.

const (
	callInterval = 100 * time.Millisecond
	outage       = 3 * time.Second
)

// A contender is an HTTP client for go-sdk.
type contender struct {
	name      string
	newClient func() *http.Client

	isOurs      bool
	guardsState bool // It fails calls with ErrStateLost.
}

var bareContender = contender{name: "bare", newClient: func() *http.Client {
	return &http.Client{Transport: resilientmcp.NewBaseTransport()}
}}

var contenders = []contender{
	bareContender,
	{name: "retryablehttp", newClient: func() *http.Client {
		retrying := retryablehttp.NewClient()
		retrying.HTTPClient, retrying.Logger = bareContender.newClient(), nil
		return retrying.StandardClient()
	}},
	{name: "resilientmcp", isOurs: true, guardsState: true, newClient: func() *http.Client {
		return resilientmcp.NewClient(nil)
	}},
	{name: "resilientmcp-stateless-tools", isOurs: true, newClient: func() *http.Client {
		return resilientmcp.NewClient(nil, resilientmcp.WithStatelessTools())
	}},
}

var settings = []struct {
	name   string
	server parts.Kind
}{{"sessions", parts.Minimal}, {"no-sessions", parts.MinimalStateless}}

// BenchmarkRedeploy counts what becomes of tool calls while the server behind nginx is replaced.
func BenchmarkRedeploy(b *testing.B) {
	for _, setting := range settings {
		for _, c := range contenders {
			b.Run(setting.name+"/"+c.name, func(b *testing.B) {
				for b.Loop() {
					server := parts.StartServer(b, setting.server)
					calls := callThroughRedeploy(b, server, c)
					reportCalls(b, server, calls)
					if c.isOurs {
						requireRunsAsReported(b, server, calls)
						requireNoNeedlessFailure(b, calls, c.guardsState && setting.server == parts.Minimal)
					}
				}
			})
		}
	}
}

// BenchmarkHealthyTraffic counts the requests that the same calls take when nothing fails.
func BenchmarkHealthyTraffic(b *testing.B) {
	for _, setting := range settings {
		b.Run(setting.name, func(b *testing.B) {
			server := parts.StartServer(b, setting.server)
			url := parts.StartNginx(b, "", server.Addr).URL()
			for b.Loop() {
				bare := countRequests(b, server, url, bareContender)
				b.ReportMetric(float64(bare), "bare-requests")
				for _, c := range contenders {
					if c.isOurs {
						requests := countRequests(b, server, url, c)
						b.ReportMetric(float64(requests), c.name+"-requests")
						require.LessOrEqual(b, requests, bare, c.name)
					}
				}
			}
		})
	}
}

// countRequests returns how many requests the server gets, from the handshake to the session's end.
func countRequests(b *testing.B, server *parts.Server, url string, c contender) int {
	requests := func() int { return strings.Count(server.Output(), "request\n") }
	before := requests()
	for _, call := range startWorkload(b, url, c.newClient(), 0).wait() {
		require.NoError(b, call.err)
	}
	return requests() - before
}

func callThroughRedeploy(b *testing.B, server *parts.Server, c contender) []timedCall {
	w := startWorkload(b, parts.StartNginx(b, "", server.Addr).URL(), c.newClient(), callInterval)
	<-w.underWay
	server.Kill()
	time.Sleep(outage)
	server.Start()
	return w.wait()
}

func reportCalls(b *testing.B, server *parts.Server, calls []timedCall) {
	var served, ranTwice, stateLost float64
	for _, call := range calls {
		if call.err == nil {
			served++
		}
		if server.Ran(call.key) > 1 {
			ranTwice++
		}
		if call.lostState() {
			stateLost++
		}
	}
	b.ReportMetric(served, "served")
	b.ReportMetric(ranTwice, "ran-twice")
	b.ReportMetric(stateLost, "state-lost")
}

func requireRunsAsReported(b *testing.B, server *parts.Server, calls []timedCall) {
	for _, call := range calls {
		requireAtMostOnce(b, call.result, server.Ran(call.key))
	}
}

// requireNoNeedlessFailure checks that each call succeeded which began after the first had failed.
// If state is at stake, a caller must be told, and the calls that began before that may fail too.
func requireNoNeedlessFailure(b *testing.B, calls []timedCall, stateAtStake bool) {
	failed := slices.DeleteFunc(slices.Clone(calls), func(c timedCall) bool { return c.err == nil })
	slices.SortFunc(failed, func(x, y timedCall) int { return x.ended.Compare(y.ended) })
	firstTold := slices.IndexFunc(failed, timedCall.lostState)
	require.Equal(b, stateAtStake, firstTold >= 0, "whether a call failed with ErrStateLost")

	for _, call := range failed {
		first := failed[0]
		if call.lostState() {
			first = failed[firstTold]
		}
		require.Negative(b, call.began.Sub(first.ended), "a call began after the first such failure, and ended in: %v", call.err)
	}
}
