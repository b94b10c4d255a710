package test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// allocated returns how many bytes the process has allocated so far.
func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

func TestMemoryFollowsTheBytesThatArrived(t *testing.T) {
	const declared = 60 << 20
	for name, tc := range map[string]struct {
		fault mcptest.Fault
		send  func(*client) reply
	}{
		"JSON":         {asJSON(`{"jsonrpc":"2.0","re`), (*client).write},
		"SSE":          {stream(`data: {"jsonrpc":"2.`), (*client).write},
		"an error":     {page(502), (*client).write},
		"a token":      {asJSON(`{"access_token":"abc`), func(c *client) reply { return c.oauth("/token", typeForm).in(c.ctx).post("grant_type=any") }},
		"notification": {asJSON(`{"jsonrpc":"2.0","re`), func(c *client) reply { return c.post(progress) }},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			c := r.connect().within(time.Second)
			r.Always(mcptest.Any, tc.fault.With("Content-Length", strconv.Itoa(declared)).Then(hang))
			before := allocated()
			together(32, func() reply { return tc.send(c) })
			assert.Less(t, allocated()-before, uint64(16<<20))
		})
	}
}

func TestAnIdleStreamHoldsNoLargeBuffer(t *testing.T) {
	const streams, size = 20, 2 << 20
	pad := `{"pad":"` + strings.Repeat("x", size) + `"}`
	large := event(notification("notifications/message", pad))
	send := func(events string) mcptest.Fault {
		return stream("").Then(func(w http.ResponseWriter, _ *mcptest.Request) { _, _ = io.WriteString(w, events) }).Then(hang)
	}
	for name, body := range map[string]string{
		"GET":                  "",
		"subscriptions/listen": request("7", "subscriptions/listen", "{}"),
		"tools/call":           request("7", "tools/call", "{}"),
	} {
		histories := map[string]string{"after a large event": large, "after another's large reply": news("a")}
		if name != "tools/call" {
			histories["with no event yet"] = ""
		}
		for history, events := range histories {
			subtest(t, name+"/"+history, func(t *testing.T, r *rig) {
				r.Always(name, send(events))
				r.Always("resources/read", asJSON(`{"jsonrpc":"2.0","id":$id,"result":`+pad+`}`))
				before := liveHeap()
				for range streams {
					c, method := r.connect(), http.MethodPost
					if body == "" {
						method = http.MethodGet
					}
					if events != large {
						require.Equal(t, 200, c.read().status) // leaves a large buffer in a pool
					}
					resp, err := r.http.Do(c.request(method, body))
					require.NoError(t, err)
					t.Cleanup(func() { resp.Body.Close() })
					_, err = io.CopyN(io.Discard, resp.Body, int64(len(events)))
					require.NoError(t, err)
					go io.Copy(io.Discard, resp.Body) //nolint:errcheck // It ends with the test.
				}
				elapse(time.Minute)
				assert.Less(t, liveHeap()-before, streams*size/5)
			})
		}
	}
}

func TestAnEndpointInUseIsNeverEvicted(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		network := r.network.Transport()
		r.setBase(func(req *http.Request) (*http.Response, error) {
			if req.URL.Path != "/other" {
				return network.RoundTrip(req)
			}
			w := httptest.NewRecorder()
			_, _ = w.WriteString(`{"jsonrpc":"2.0","id":1,"result":{}}`)
			return w.Result(), req.Body.Close()
		})
		inSession := r.client().at(origin + "/a").connect()
		subscriber, caller := r.client().stateless().at(origin+"/b"), r.client().stateless().at(origin+"/c")
		subscriber.discover().succeeded()
		caller.discover().succeeded()
		r.Next("subscriptions/listen", subscribed("a").Then(hang))
		subscriber.subscribe()

		for i := range 17_000 {
			require.Equal(t, 200, r.client().at(origin+"/other?n="+strconv.Itoa(i)).discover().status)
			if i%5000 == 0 {
				caller.list().succeeded()
			}
		}

		r.Always(mcptest.Any, page(405))
		for _, c := range []*client{inSession, subscriber, caller} {
			c.write().failed()
		}
		assert.True(t, inSession.listen().isOpen())
	})
}
