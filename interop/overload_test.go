//go:build realparts

package interop

import (
	"context"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// README.md has the method and the figures of this comparison.

const (
	overloadUsers    = 10
	overloadCalls    = 250
	overloadInterval = time.Second / 24 // nginx.conf allows 20 requests a second.
)

func TestNginxLimitReqServesAsManyCallsAsWithoutTheTransport(t *testing.T) {
	for _, setting := range settings {
		t.Run(setting.name, func(t *testing.T) {
			server := parts.StartServer(t, setting.server)
			bare, ours := startOverload(t, server, bareContender), startOverload(t, server, contenders[2])
			served := countServed(ours())
			assert.GreaterOrEqual(t, served, countServed(bare())-overloadCalls/20)
			assert.Less(t, served, overloadCalls, "nginx has refused none")
			for _, call := range ours() {
				requireAtMostOnce(t, call, server.Ran(call.key))
			}
		})
	}
}

// BenchmarkOverload counts what becomes of tool calls that come faster than nginx's limit_req allows.
func BenchmarkOverload(b *testing.B) {
	for _, setting := range settings {
		for _, c := range contenders {
			b.Run(setting.name+"/"+c.name, func(b *testing.B) {
				for b.Loop() {
					server := parts.StartServer(b, setting.server)
					var calls []timedCall
					for _, call := range startOverload(b, server, c)() {
						calls = append(calls, timedCall{result: call})
					}
					reportCalls(b, server, calls)
				}
			})
		}
	}
}

// startOverload has users with a session each take turns to call, behind an nginx of their own.
func startOverload(t testing.TB, server *parts.Server, c contender) (wait func() []result) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	url, client := parts.StartNginx(t, "limit_req zone=all burst=5 nodelay;", server.Addr).URL(), c.newClient()
	var sessions []session
	for range overloadUsers {
		s, err := goSDK.connect(ctx, url, legacy, client, newInbox())
		require.NoError(t, err)
		t.Cleanup(func() { _ = s.Close() })
		sessions = append(sessions, s)
		time.Sleep(300 * time.Millisecond) // so that the handshakes keep within the limit
	}

	results := make([]result, overloadCalls)
	var calls sync.WaitGroup
	calls.Go(func() {
		began := time.Now()
		for i := range results {
			time.Sleep(time.Until(began.Add(time.Duration(i) * overloadInterval)))
			calls.Go(func() { results[i] = callWork(ctx, sessions[i%overloadUsers], arguments{Key: rand.Text()}) })
		}
	})
	return func() []result {
		calls.Wait()
		return results
	}
}

func countServed(results []result) (n int) {
	for _, r := range results {
		if r.err == nil {
			n++
		}
	}
	return n
}
