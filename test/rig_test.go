package test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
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

const (
	origin   = "http://mcp.test"
	endpoint = origin + "/mcp"
	version  = "2025-11-25"
)

// The faults that tests use most.
var (
	pass      mcptest.Fault = mcptest.Pass
	drop      mcptest.Fault = mcptest.Drop
	hang      mcptest.Fault = mcptest.Hang
	cutStream mcptest.Fault = mcptest.CutStream

	after    = mcptest.After
	page     = mcptest.ErrorPage
	respond  = mcptest.Respond
	stream   = mcptest.Stream
	rpcError = mcptest.RPCError
)

// seamless lets a write that meets a lost session go on in the new one, for the tests
// that are about the recovery and not about the write.
var seamless = resilientmcp.ForEndpoint(nil, resilientmcp.WithTrustedGateways(), resilientmcp.WithStatelessTools())

func asJSON(body string) mcptest.Fault { return respond(200, mcptest.JSON, body) }

// pause waits, and answers nothing.
func pause(d time.Duration) mcptest.Fault {
	return after(d, func(http.ResponseWriter, *mcptest.Request) {})
}

// inTurn gives each request the next of the faults, and the last to all that follow.
func inTurn(faults ...mcptest.Fault) mcptest.Fault {
	var turn atomic.Int64
	return func(w http.ResponseWriter, r *mcptest.Request) {
		faults[min(int(turn.Add(1)), len(faults))-1](w, r)
	}
}

// when gives the fault to the requests that match, and passes the others.
func when(match func(*mcptest.Request) bool, f mcptest.Fault) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		if match(r) {
			f(w, r)
		} else {
			pass(w, r)
		}
	}
}

func times(n int, f mcptest.Fault) []mcptest.Fault { return slices.Repeat([]mcptest.Fault{f}, n) }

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

func (r *rig) count(name string) int { return len(r.Seen(name)) }

// last returns the latest request with that name.
func (r *rig) last(name string) *mcptest.Request {
	r.t.Helper()
	seen := r.Seen(name)
	require.NotEmpty(r.t, seen, "no %s reached the gateway", name)
	return seen[len(seen)-1]
}

// setBase puts a new transport, with no options, over base.
func (r *rig) setBase(base roundTripperFunc) { r.http.Transport = resilientmcp.NewTransport(base) }

// wrap puts a new transport, with the rig's options, over base.
func (r *rig) wrap(base http.RoundTripper) {
	r.http = resilientmcp.WrapClient(&http.Client{Transport: base}, r.opts...)
}

// newClient is wrap by way of NewClient.
func (r *rig) newClient(base http.RoundTripper) { r.http = resilientmcp.NewClient(base, r.opts...) }

// wrapper hides the type of base, as the transports of OAuth and tracing do.
func wrapper(base http.RoundTripper) http.RoundTripper { return roundTripperFunc(base.RoundTrip) }

// balance puts n replicas behind a balancer, which has an affinity cookie unless its name is empty.
func (r *rig) balance(n int, cookie string) {
	for len(r.replicas) < n {
		r.replicas = append(r.replicas, &mcptest.Server{Suffix: "-" + strconv.Itoa(len(r.replicas))})
	}
	r.SetBackend(&mcptest.Balancer{Replicas: r.replicas, Cookie: cookie})
}

// forget makes every replica lose its sessions.
func (r *rig) forget() {
	for _, replica := range r.replicas {
		replica.Forget()
	}
}

// takeRuns returns how often a tool has run with that key on any replica, and forgets it.
func (r *rig) takeRuns(key string) (runs int) {
	for _, replica := range r.replicas {
		runs += replica.TakeRuns(key)
	}
	return runs
}

// gaps returns the seconds between the arrivals of the requests with that name.
func (r *rig) gaps(name string) (seconds []float64) {
	seen := r.Seen(name)
	for i := 1; i < len(seen); i++ {
		seconds = append(seconds, seen[i].At.Sub(seen[i-1].At).Seconds())
	}
	return seconds
}

// outage makes the gateway answer all requests with f for 3 s, which the defaults ride out.
func (r *rig) outage(f mcptest.Fault) { r.outageFor(3*time.Second, f) }

func (r *rig) outageFor(d time.Duration, f mcptest.Fault) {
	r.Always(mcptest.Any, f)
	time.AfterFunc(d, r.Mend)
}

// redirect sends all that no earlier rule takes on to a URL with a slash, as Python servers do.
func (r *rig) redirect() { r.Always("/mcp", respond(307, "", "").With("Location", "/mcp/")) }

// restart loses every connection and session.
func (r *rig) restart() {
	r.network.Down()
	r.forget()
	r.network.Up()
	synctest.Wait()
}

// A client speaks Streamable HTTP as the SDKs do.
type client struct {
	*rig
	ctx    context.Context
	name   string
	url    string
	header http.Header
	ids    *atomic.Int64
}

// client returns one that has made no handshake.
func (r *rig) client() *client {
	header := http.Header{"Content-Type": {mcptest.JSON}, "Accept": {mcptest.JSON + ", " + mcptest.SSE}}
	return &client{r, r.t.Context(), "test", endpoint, header, new(atomic.Int64)}
}

func (r *rig) connect() *client { return r.client().connect() }

func (c *client) connect() *client {
	c.t.Helper()
	reply := c.initialize().succeeded()
	c = c.with("Mcp-Protocol-Version", version).with("Mcp-Session-Id", reply.header.Get("Mcp-Session-Id"))
	require.Equal(c.t, 202, c.notify("notifications/initialized", "{}").status)
	return c
}

// with returns a copy of c that has a header set, or without it for an empty value.
func (c *client) with(name, value string) *client {
	d := *c
	d.header = maps.Clone(c.header)
	if d.header.Set(name, value); value == "" {
		d.header.Del(name)
	}
	return &d
}

func (c *client) in(ctx context.Context) *client {
	d := *c
	d.ctx = ctx
	return &d
}

func (c *client) within(d time.Duration) *client {
	ctx, cancel := context.WithTimeout(c.ctx, d)
	c.t.Cleanup(cancel)
	return c.in(ctx)
}

// tracked returns a copy of c whose calls report their outcome.
func (c *client) tracked() (*client, func() resilientmcp.Outcome) {
	ctx, outcome := resilientmcp.TrackOutcome(c.ctx)
	return c.in(ctx), outcome
}

// stateless returns a copy of c that speaks the protocol that has no sessions.
func (c *client) stateless() *client { return c.with("Mcp-Protocol-Version", "2026-07-28") }

func (c *client) at(url string) *client {
	d := *c
	d.url = url
	return &d
}

func (c *client) named(name string) *client {
	d := *c
	d.name = name
	return &d
}

func (c *client) session() string { return c.header.Get("Mcp-Session-Id") }

func (c *client) info() string { return fmt.Sprintf(`{"name":%q,"version":"1"}`, c.name) }

func (c *client) discover() reply {
	return c.call("server/discover", `{"_meta":{"io.modelcontextprotocol/clientInfo":`+c.info()+`}}`)
}

func (c *client) initialize() reply {
	return c.call("initialize", `{"protocolVersion":"`+version+`","capabilities":{},"clientInfo":`+c.info()+`}`)
}

func (c *client) list() reply { return c.call("tools/list", "{}") }

// read is safe to repeat, like list, but cannot be taken for the check of a session.
func (c *client) read() reply { return c.call("resources/read", `{"uri":"a"}`) }

// tool calls a tool. The server counts its runs under key.
func (c *client) tool(name, key string) reply {
	return c.call("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"key":%q}}`, name, key))
}

func (c *client) write() reply { return c.tool("write", "k") }

func (c *client) call(method, params string) reply {
	id := strconv.FormatInt(c.ids.Add(1), 10)
	r := c.post(request(id, method, params))
	r.id = id
	return r
}

func (c *client) notify(method, params string) reply { return c.post(notification(method, params)) }

func (c *client) post(body string) reply { return c.do(c.request(http.MethodPost, body)) }

func (c *client) delete() reply { return c.do(c.request(http.MethodDelete, "")) }

func request(id, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params)
}

func notification(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params)
}

func event(data string) string { return "data: " + data + "\n\n" }

func (c *client) request(method, body string) *http.Request {
	req, err := http.NewRequestWithContext(c.ctx, method, c.url, strings.NewReader(body))
	require.NoError(c.t, err)
	req.Header = c.header.Clone()
	return req
}

// A reply is all that the client got for a request.
type reply struct {
	t      *testing.T
	id     string
	err    error
	status int
	header http.Header
	body   string
	took   time.Duration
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

// messages returns the JSON-RPC messages in the body, read as its content type says.
func (r reply) messages() (msgs []gjson.Result) {
	if r.header.Get("Content-Type") != mcptest.SSE {
		return gjson.Parse(r.body).Array()
	}
	var events eventLog
	events.read(strings.NewReader(r.body))
	return events.msgs
}

// response returns the reply's one response, which must have the request's id.
func (r reply) response() gjson.Result {
	r.t.Helper()
	require.NoError(r.t, r.err)
	responses := slices.DeleteFunc(r.messages(), func(m gjson.Result) bool { return m.Get("method").Exists() })
	require.Len(r.t, responses, 1, "status %d, body %.500q", r.status, r.body)
	require.True(r.t, gjson.Valid(responses[0].Raw), r.body)
	if r.id != "" {
		require.Equal(r.t, r.id, responses[0].Get("id").Raw)
	}
	return responses[0]
}

func (r reply) succeeded() reply {
	r.t.Helper()
	require.True(r.t, r.response().Get("result").Exists(), r.body)
	require.Equal(r.t, 200, r.status)
	return r
}

// ok reports whether the reply ends in a result. Any goroutine may call it.
func (r reply) ok() bool {
	msgs := r.messages()
	return r.err == nil && len(msgs) > 0 && msgs[len(msgs)-1].Get("result").Exists()
}

// failed returns the error that the transport made.
func (r reply) failed() gjson.Result {
	r.t.Helper()
	e := r.response().Get("error")
	require.EqualValues(r.t, resilientmcp.CodeTransportFailure, e.Get("code").Int(), r.body)
	require.Equal(r.t, 200, r.status)
	assert.NotContains(r.t, r.body, mcptest.Secret)
	return e
}

func (r reply) httpError() *resilientmcp.HTTPError {
	r.t.Helper()
	var e *resilientmcp.HTTPError
	require.ErrorAs(r.t, r.err, &e, "status %d, body %q", r.status, r.body)
	return e
}

// start runs a call beside the test, and returns a function that waits for it.
func start(call func() reply) func() reply {
	done := make(chan reply, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return func() reply { return <-done }
}

// together makes n calls at once, and returns their replies.
func together(n int, call func() reply) []reply {
	replies := make([]reply, n)
	var wg sync.WaitGroup
	for i := range replies {
		wg.Go(func() { replies[i] = call() })
	}
	wg.Wait()
	return replies
}

func successes(replies []reply) (n int) {
	for _, got := range replies {
		if got.ok() {
			n++
		}
	}
	return n
}

// An eventLog is what a client has read of a stream.
type eventLog struct {
	mu    sync.Mutex
	msgs  []gjson.Result
	id    string
	ended bool
}

// read splits a stream as the SDKs do, and not with the reader under test.
func (l *eventLog) read(body io.Reader) {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 1<<26)
	var name, data string
	for lines.Scan() {
		field, value, _ := strings.Cut(lines.Text(), ":")
		value = strings.TrimPrefix(value, " ")
		l.mu.Lock()
		switch {
		case field == "event":
			name = value
		case field == "data":
			data += value + "\n"
		case field == "id":
			l.id = value
		case lines.Text() == "":
			if data = strings.TrimSpace(data); data != "" && (name == "" || name == "message") {
				l.msgs = append(l.msgs, gjson.Result{Type: gjson.JSON, Raw: data})
			}
			name, data = "", ""
		}
		l.mu.Unlock()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
}

// An openStream is a response that a goroutine is reading.
type openStream struct {
	eventLog
	status int
	took   time.Duration // until its headers
	io.Closer
}

func (c *client) open(req *http.Request) *openStream {
	c.t.Helper()
	start := time.Now()
	resp, err := c.http.Do(req)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { resp.Body.Close() })
	s := &openStream{status: resp.StatusCode, took: time.Since(start), Closer: resp.Body}
	go s.read(resp.Body)
	synctest.Wait()
	return s
}

func (c *client) listen() *openStream {
	c.t.Helper()
	return c.open(c.with("Accept", mcptest.SSE).with("Content-Type", "").request(http.MethodGet, ""))
}

// got returns the value at path in each message so far.
func (s *openStream) got(path string) (values []string) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.msgs {
		values = append(values, m.Get(path).String())
	}
	return values
}

func (s *openStream) message(index int) gjson.Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.msgs[index]
}

func (s *openStream) lastID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.id
}

func (s *openStream) isOpen() bool {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status == 200 && !s.ended
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
