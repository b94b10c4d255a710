package test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// checkCall makes one call, holds it to the promises, and reports whether it succeeded.
func (c *client) checkCall(key string, write bool) bool {
	t := c.t
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	ctx, outcome := resilientmcp.TrackOutcome(ctx)
	var got reply
	if write {
		got = c.in(ctx).tool("write", key)
	} else {
		got = c.in(ctx).list()
	}
	if c.ctx.Err() != nil && got.err != nil {
		assert.ErrorIs(t, got.err, c.ctx.Err())
		return false
	}
	msgs := got.messages()
	if !assert.NoError(t, got.err, "a call hung") || !assert.Len(t, msgs, 1) { //nolint:testifylint // This is not the test's goroutine.
		return false
	}
	assert.Equal(t, 200, got.status, "the client saw its session end")
	assert.Equal(t, got.id, msgs[0].Get("id").Raw)
	assert.NotContains(t, got.body, mcptest.Secret)
	assert.NotContains(t, got.body, "session-0")

	ok := msgs[0].Get("result").Exists()
	assert.Equal(t, errors.Is(outcome().Err, resilientmcp.ErrStateLost), msgs[0].Get("error.data.stateLost").Bool())
	if msgs[0].Get("error.code").Int() == mcptest.CodeOfTool {
		assert.True(t, outcome().MayHaveRun)
	} else if assert.Equal(t, ok, outcome().Err == nil) && !ok {
		assert.EqualValues(t, resilientmcp.CodeTransportFailure, msgs[0].Get("error.code").Int())
		assert.Equal(t, outcome().MayHaveRun, msgs[0].Get("error.data.mayHaveRun").Bool())
	}
	switch runs := c.takeRuns(key); {
	case write && ok:
		assert.Equal(t, 1, runs)
		assert.Equal(t, fmt.Sprintf(`{"key":%q,"client":%q}`, key, c.name), msgs[0].Get("result").Raw)
	case outcome().MayHaveRun:
		assert.LessOrEqual(t, runs, 1)
	default:
		assert.Zero(t, runs, "it ran, though its error says otherwise")
	}
	return ok
}

func (r *rig) connectMany(n int) (clients []*client, streams []*openStream) {
	for i := range n {
		c := r.client().named("user" + strconv.Itoa(i))
		if i%3 == 2 {
			c = c.at(endpoint + "?key=" + mcptest.Secret)
		}
		c = c.connect()
		if i%2 == 0 {
			c.call("resources/subscribe", `{"uri":"a"}`).succeeded()
		}
		clients, streams = append(clients, c), append(streams, c.listen())
	}
	return clients, streams
}

// checkAlive checks that the sessions work once the faults are over.
func (r *rig) checkAlive(clients []*client, streams []*openStream) {
	r.Mend()
	for _, c := range clients {
		assert.True(r.t, c.checkCall("last", true) || c.checkCall("after the news", true), "a loss of state costs one call")
	}
	for _, replica := range r.replicas {
		replica.Push(news("last"))
	}
	elapse(patience)
	for _, s := range streams {
		assert.True(r.t, s.isOpen())
		assert.Contains(r.t, s.got("method"), "last")
	}
}

// The seed, which is in the subtest's name, fixes the faults but not the scheduler.
func TestSimulation(t *testing.T) {
	const callers, calls = 8, 12
	for seed := range seeds(60) {
		subtest(t, fmt.Sprint("seed=", seed), func(t *testing.T, r *rig) {
			clients, streams := r.connectMany(3)
			faults := mcptest.Mixed(seed, 0.2)
			r.Always(mcptest.Any, func(w http.ResponseWriter, req *mcptest.Request) {
				after(time.Duration(len(req.Body)*7%200)*time.Millisecond, faults)(w, req)
			})
			var wg sync.WaitGroup
			for i := range uint64(callers + 1) {
				random := rand.New(rand.NewPCG(seed, i))
				upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
				wg.Go(func() {
					for n := range calls {
						time.Sleep(upTo(time.Second))
						c := clients[random.IntN(len(clients))]
						switch dice := random.IntN(4); {
						case i < callers && dice == 0:
							c.within(upTo(time.Second)).checkCall(fmt.Sprint(i, "/", n), true)
							c.notify("notifications/cancelled", fmt.Sprintf(`{"requestId":%d}`, -n))
						case i < callers:
							c.checkCall(fmt.Sprint(i, "/", n), dice > 1)
						case dice == 0:
							r.server.Forget()
						case dice == 1:
							r.network.Down()
							r.server.Forget()
							time.Sleep(upTo(3 * time.Second))
							r.network.Up()
						}
					}
				})
			}
			wg.Wait()
			r.checkAlive(clients, streams)
			for i := range callers * calls { // those of cancelled calls are left
				assert.LessOrEqual(t, r.server.TakeRuns(fmt.Sprint(i/calls, "/", i%calls)), 1)
			}
			assert.NotContains(t, r.logged(), mcptest.Secret)
			assert.NotContains(t, r.logged(), "session-0")
		})
	}
}

func TestSoak(t *testing.T) {
	const total, workers, sessions, callsPerRestart = 100_000, 64, 100, 2500
	if testing.Short() {
		t.Skip("100,000 calls")
	}
	test(t, func(t *testing.T, r *rig) {
		r.Forgetful = true
		isTrusted := func(u *url.URL) bool { return u.RawQuery == "" }
		r.opts = []resilientmcp.Option{ // without the rig's log
			resilientmcp.ForEndpoint(isTrusted, resilientmcp.WithTrustedGateways()), resilientmcp.WithRepeatGuard(time.Minute),
		}
		http1, http2, sent := r.network.Transport(), r.network.HTTP2Transport(), new(atomic.Int64)
		r.newClient(roundTripperFunc(func(req *http.Request) (*http.Response, error) {
			if req.Method == http.MethodPost && sent.Add(1)%10 == 0 { // HTTP/2 is slow in memory
				return http2.RoundTrip(req)
			}
			return http1.RoundTrip(req)
		}))
		r.balance(2, "node")
		r.replicas[1].SetRefusal(page(404))
		clients, streams := r.connectMany(sessions)
		hostile := mcptest.Hostile(1, 0.1).With("Keep-Alive", "timeout=2")
		hostileOrFailingOver := mcptest.Random(2, 1, append(times(50, hostile), knownRefusal.Late(), mcptest.EnvoyNoUpstream.Late())...)
		var backAt atomic.Int64
		r.Always(mcptest.Any, func(w http.ResponseWriter, req *mcptest.Request) {
			switch {
			case time.Now().UnixNano() < backAt.Load():
				page(502)(w, req)
			case isTrusted(req.URL):
				hostile(w, req)
			default:
				hostileOrFailingOver(w, req)
			}
		})

		var next, failedReads, failedWrites atomic.Int64
		var heap []int
		for tenth := range int64(10) {
			next.Store(tenth * total / 10)
			var wg sync.WaitGroup
			for range workers {
				wg.Go(func() {
					for n := next.Add(1); n <= (tenth+1)*total/10 && !t.Failed(); n = next.Add(1) {
						if n%callsPerRestart == callsPerRestart/2 {
							r.network.Down()
							r.forget()
							backAt.Store(time.Now().Add(time.Second).UnixNano())
							r.network.Up()
						}
						write, failures := n%2 == 0, &failedReads
						if write {
							failures = &failedWrites
						}
						if !clients[n/2%sessions].checkCall(strconv.FormatInt(n, 10), write) {
							failures.Add(1)
						}
					}
				})
			}
			wg.Wait()
			elapse(patience)
			http1.CloseIdleConnections()
			http2.CloseIdleConnections()
			elapse(0)
			for _, s := range streams {
				s.mu.Lock()
				s.msgs = nil
				s.mu.Unlock()
			}
			heap = append(heap, liveHeap())
		}
		t.Logf("failed: %d reads, %d writes; heap after each tenth: %d", failedReads.Load(), failedWrites.Load(), heap)
		assert.Less(t, failedReads.Load(), int64(total/1000), "only a read that meets three restarts may fail")
		assert.Less(t, heap[9]-heap[0], 3<<20, "only the repeat guard's table grows, up to its limit")
		r.checkAlive(clients, streams)
	})
}

func TestSessionsThatAreNeverDeletedAreBounded(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		network := r.network.Transport()
		r.setBase(func(req *http.Request) (*http.Response, error) {
			id := req.Header.Get("Test-Session")
			if id == "" {
				return network.RoundTrip(req)
			}
			w := httptest.NewRecorder()
			w.Header().Set("Mcp-Session-Id", id)
			_, _ = w.WriteString(`{"jsonrpc":"2.0","id":1,"result":{}}`)
			return w.Result(), req.Body.Close()
		})
		idle, calling, listening := r.connect(), r.connect(), r.connect()
		listening.listen()

		before := liveHeap()
		for i := range 100_000 {
			require.Equal(t, 200, r.client().with("Test-Session", fmt.Sprintf("%036d", i)).initialize().status)
			if i%10_000 == 0 {
				calling.list().succeeded()
			}
		}
		grown := liveHeap() - before
		t.Logf("the heap grew by %.1f MiB", float64(grown)/(1<<20))
		assert.Less(t, grown, 16<<20)

		r.server.Forget()
		calling.list().succeeded()
		listening.list().succeeded()
		assert.Equal(t, 404, idle.list().status)
	})
}
