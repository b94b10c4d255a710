package test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// patience is more fake time than any call may take: its resends and two recoveries.
const patience = time.Minute

// mostDelay is what the transport may add to a reply that works bare.
const mostDelay = 500 * time.Millisecond

// A rig is the transport, a gateway and a server, joined in memory under fake time.
type rig struct {
	mcptest.Gateway
	t        *testing.T
	server   mcptest.Server
	replicas []*mcptest.Server // the server, and any others
	network  *mcptest.Network
	opts     []resilientmcp.Option // the test's, and the rig's observers
	http     *http.Client

	mu     sync.Mutex
	events []resilientmcp.Event
	log    bytes.Buffer
}

// test runs f in a bubble, and then checks that the transport has no goroutine left.
func test(t *testing.T, f func(*testing.T, *rig), opts ...resilientmcp.Option) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.replicas = []*mcptest.Server{&r.server}
		r.SetBackend(&r.server)
		r.network = mcptest.NewNetwork(r)
		logger := slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		r.opts = append(slices.Clip(opts), resilientmcp.WithObserver(r.observe), resilientmcp.WithLogger(logger))
		r.http = resilientmcp.WrapClient(&http.Client{Transport: r.network.Transport()}, r.opts...)
		t.Cleanup(func() {
			elapse(20 * time.Second) // a recovery may outlive its callers
			assert.Empty(t, transportGoroutines())
			r.network.Down()
		})
		f(t, r)
	})
}

// subtest is t.Run for test.
func subtest(t *testing.T, name string, f func(*testing.T, *rig), opts ...resilientmcp.Option) {
	t.Helper()
	t.Run(name, func(t *testing.T) { test(t, f, opts...) })
}

// elapse moves the bubble's clock, and lets all that is due happen.
func elapse(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// In a stack trace, projectFrame matches any function of this module, and testFrame those of
// the tests and their parts. All others are the library's.
var (
	projectFrame = regexp.MustCompile(`(?m)^(created by )?github\.com/\S+/resilientmcp[./].*`)
	testFrame    = regexp.MustCompile(`/resilientmcp/(test|resilientmcptest|internal/mcptest|internal/bubble)\.`)
)

func transportGoroutines() []string {
	buf := make([]byte, 1<<20)
	stacks := strings.Split(string(buf[:runtime.Stack(buf, true)]), "\n\n")
	return slices.DeleteFunc(stacks, func(stack string) bool {
		return len(slices.DeleteFunc(projectFrame.FindAllString(stack, -1), testFrame.MatchString)) == 0
	})
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc) //nolint:gosec // It fits.
}

// setBase puts a new transport, with no options, over base.
func (r *rig) setBase(base roundTripperFunc) { r.http.Transport = resilientmcp.NewTransport(base) }

// wrap puts a new transport, with the rig's options, over base.
func (r *rig) wrap(base http.RoundTripper) {
	r.http = resilientmcp.WrapClient(&http.Client{Transport: base}, r.opts...)
}

// newClient is wrap by way of NewClient.
func (r *rig) newClient(base http.RoundTripper) { r.http = resilientmcp.NewClient(base, r.opts...) }

// watch gives the rig a transport with a request observer.
func (r *rig) watch() *reportLog {
	l := new(reportLog)
	r.opts = append(r.opts, resilientmcp.WithRequestObserver(l.add))
	r.wrap(r.network.Transport())
	return l
}

func (r *rig) shutDown() { r.http.Transport.(*resilientmcp.Transport).Shutdown() }

// client returns one that has made no handshake.
func (r *rig) client() *client {
	header := http.Header{"Content-Type": {mcptest.JSON}, "Accept": {mcptest.JSON + ", " + mcptest.SSE}}
	return &client{r, r.t.Context(), "test", endpoint, header, new(atomic.Int64)}
}

func (r *rig) connect() *client { return r.client().connect() }

// discovered returns a client of the stateless protocol that has made its handshake.
func (r *rig) discovered() *client {
	c := r.client().stateless()
	c.discover().succeeded()
	return c
}

// withoutSession returns a client of the legacy protocol whose server keeps no sessions.
func (r *rig) withoutSession() *client { return r.connect().with("Mcp-Session-Id", "") }

// withoutAffinity returns a client whose transport has found that the balancer has none.
func (r *rig) withoutAffinity() *client {
	c := r.connect()
	r.Next("resources/read", knownRefusal)
	r.onCheck(knownRefusal, pass)
	c.read().succeeded()
	require.Len(r.t, r.observed(resilientmcp.EventNoAffinity), 1)
	return c
}

// sessions connects n clients, which share a token.
func (r *rig) sessions(n int) (clients []*client) {
	for range n {
		clients = append(clients, r.client().with("Authorization", "Bearer shared").connect())
	}
	return clients
}

func (r *rig) user(name any) *client {
	return r.client().stateless().with("Authorization", fmt.Sprint("Bearer token-of-", name))
}

func (r *rig) oauth(path, contentType string) *client {
	return r.client().at(origin+path).with("Accept", "").with("Content-Type", contentType)
}

func (r *rig) do(req *http.Request) reply {
	start := time.Now()
	resp, err := r.http.Do(req) //nolint:gosec // The network is in memory.
	if err != nil {
		return reply{t: r.t, err: err, took: time.Since(start)}
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{r.t, "", err, resp.StatusCode, resp.Header, string(body), time.Since(start)}
}

func (r *rig) form(body string) reply { return r.oauth("/token", typeForm).post(body) }

func (r *rig) register() reply {
	return r.oauth("/register", mcptest.JSON).post(`{"client_name":"c","id":1,"method":"tools/list","redirect_uris":["http://localhost/cb"]}`)
}

func (r *rig) metadata(path string) reply {
	return r.do(r.oauth(path, "").request(http.MethodGet, ""))
}

func (r *rig) subscribeTo(filter string) *openStream {
	c := r.client().stateless()
	return c.open(c.request(http.MethodPost, request("7", "subscriptions/listen", `{"notifications":`+filter+`}`)))
}

func (r *rig) replyWith(contentType string, body io.ReadCloser) reply {
	r.setBase(func(*http.Request) (*http.Response, error) {
		return madeUp(contentType, body), nil
	})
	return r.client().write()
}

// queueUp starts n calls, each of which is refused once.
func (r *rig) queueUp(n int, refusal mcptest.Fault, call func() reply) (wait func() []reply) {
	r.Next("tools/call", times(n, refusal)...)
	done := make(chan []reply, 1)
	go func() { done <- together(n, call) }()
	elapse(0)
	require.Equal(r.t, n, r.count("tools/call"))
	return func() []reply { return <-done }
}

// serve has an SDK's ways answer tool calls and GETs, behind the rig's gateway.
func (r *rig) serve(sdk *mcptest.SDK) {
	behind := new(mcptest.Gateway)
	behind.SetBackend(&r.server)
	behind.Always("tools/call", sdk.Serve)
	behind.Always(http.MethodGet, sdk.Serve)
	r.SetBackend(behind)
}

// balance puts n replicas behind a balancer, which has an affinity cookie unless its name is empty.
func (r *rig) balance(n int, cookie string) {
	for len(r.replicas) < n {
		r.replicas = append(r.replicas, &mcptest.Server{Suffix: "-" + strconv.Itoa(len(r.replicas))})
	}
	r.SetBackend(&mcptest.Balancer{Replicas: r.replicas, Cookie: cookie})
}

// redirect sends all that no earlier rule takes on to a URL with a slash, as Python servers do.
func (r *rig) redirect() { r.Always("/mcp", respond(307, "", "").With("Location", "/mcp/")) }

// forget makes every replica lose its sessions.
func (r *rig) forget() {
	for _, replica := range r.replicas {
		replica.Forget()
	}
}

// restart loses every connection and session.
func (r *rig) restart() {
	r.network.Down()
	r.forget()
	r.network.Up()
	synctest.Wait()
}

// renumber restarts a server that numbers its sessions, so that it hands out the same ids again.
func (r *rig) renumber() {
	r.replicas = []*mcptest.Server{{}}
	r.SetBackend(r.replicas[0])
}

// outage makes the gateway answer all requests with f for 3 s, which the defaults ride out.
func (r *rig) outage(f mcptest.Fault) { r.outageFor(3*time.Second, f) }

func (r *rig) outageFor(d time.Duration, f mcptest.Fault) {
	r.Always(mcptest.Any, f)
	time.AfterFunc(d, r.Mend)
}

// switchedOutage returns a switch for an outage that strikes before any of the gateway's rules.
func (r *rig) switchedOutage() (setDown func(bool)) {
	var down atomic.Bool
	base := r.network.Transport()
	r.wrap(roundTripperFunc(func(req *http.Request) (*http.Response, error) {
		if down.Load() {
			req = req.Clone(req.Context())
			req.URL.Path = "/down"
		}
		return base.RoundTrip(req)
	}))
	r.Always("/down", page(502))
	return down.Store
}

// onLook gives every look the fault.
func (r *rig) onLook(f mcptest.Fault) {
	for _, method := range []string{"tools/list", "ping", "server/discover"} {
		r.Always(method, f)
	}
}

// checkMethods are those by which the transport may check a session of the test server.
var checkMethods = []string{"tools/list", "prompts/list", "ping"}

// onCheck gives the checks the faults in turn, and the last to all that follow.
func (r *rig) onCheck(faults ...mcptest.Fault) {
	fault := inTurn(faults...)
	for _, method := range checkMethods {
		r.Always(method, fault)
	}
}

func (r *rig) count(name string) int { return len(r.Seen(name)) }

// last returns the latest request with that name.
func (r *rig) last(name string) *mcptest.Request {
	r.t.Helper()
	seen := r.Seen(name)
	require.NotEmpty(r.t, seen, "no %s reached the gateway", name)
	return seen[len(seen)-1]
}

// fromNow returns a function that lists what has reached the gateway since this call.
func (r *rig) fromNow() func() []string {
	skip := r.count(mcptest.Any)
	return func() (names []string) {
		for _, req := range r.Seen(mcptest.Any)[skip:] {
			names = append(names, req.Name)
		}
		return names
	}
}

// gaps returns the seconds between the arrivals of the requests with that name.
func (r *rig) gaps(name string) (seconds []float64) {
	seen := r.Seen(name)
	for i := 1; i < len(seen); i++ {
		seconds = append(seconds, seen[i].At.Sub(seen[i-1].At).Seconds())
	}
	return seconds
}

// checks returns the checks so far, in a test whose client lists nothing itself.
func (r *rig) checks() []*mcptest.Request {
	return slices.DeleteFunc(r.Seen(mcptest.Any), func(req *mcptest.Request) bool { return !slices.Contains(checkMethods, req.Name) })
}

func (r *rig) checksOf(session string) int {
	return len(slices.DeleteFunc(r.checks(), func(req *mcptest.Request) bool { return req.Session() != session }))
}

func (r *rig) lastEventIDs() (ids []string) {
	for _, get := range r.Seen("GET") {
		ids = append(ids, get.Header.Get("Last-Event-ID"))
	}
	return ids
}

// cancelled returns the ids that notifications/cancelled has named so far.
func (r *rig) cancelled() (ids []string) {
	elapse(5 * time.Second)
	for _, req := range r.Seen("notifications/cancelled") {
		ids = append(ids, gjson.Get(req.Body, "params.requestId").Raw)
	}
	return ids
}

// takeRuns returns how often a tool has run with that key on any replica, and forgets it.
func (r *rig) takeRuns(key string) (runs int) {
	for _, replica := range r.replicas {
		runs += replica.TakeRuns(key)
	}
	return runs
}

func (r *rig) observe(_ context.Context, e resilientmcp.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Forgetful {
		r.events = append(r.events, e)
	}
}

func (r *rig) observed(kind resilientmcp.EventKind) []resilientmcp.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.events), func(e resilientmcp.Event) bool { return e.Kind != kind })
}

func (r *rig) logged() string {
	synctest.Wait()
	return r.log.String()
}
