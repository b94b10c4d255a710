package test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// A client speaks Streamable HTTP as the SDKs do.
type client struct {
	*rig
	ctx    context.Context
	name   string
	url    string
	header http.Header
	ids    *atomic.Int64
}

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

func (c *client) asOAuth(path, contentType string) *client {
	return c.oauth(path, contentType).in(c.ctx).at(strings.Replace(c.url, "/mcp?", path+"?", 1))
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

func (c *client) writeWithProgress() reply {
	return c.call("tools/call", `{"name":"write","arguments":{"key":"k"},"_meta":{"progressToken":"p"}}`)
}

func (c *client) call(method, params string) reply {
	id := strconv.FormatInt(c.ids.Add(1), 10)
	r := c.post(request(id, method, params))
	r.id = id
	return r
}

func (c *client) notify(method, params string) reply { return c.post(notification(method, params)) }

func (c *client) post(body string) reply { return c.do(c.request(http.MethodPost, body)) }

func (c *client) delete() reply { return c.do(c.request(http.MethodDelete, "")) }

func (c *client) request(method, body string) *http.Request {
	req, err := http.NewRequestWithContext(c.ctx, method, c.url, strings.NewReader(body))
	require.NoError(c.t, err)
	req.Header = c.header.Clone()
	return req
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

func (c *client) subscribe() *openStream {
	return c.open(c.request(http.MethodPost, request("7", "subscriptions/listen", "{}")))
}

// openWrite starts a tool call whose reply is a stream.
func (c *client) openWrite() *openStream {
	c.t.Helper()
	return c.open(c.request(http.MethodPost, request("7", "tools/call", plainWrite)))
}

// answerQuestion answers the first message of s.
func (c *client) answerQuestion(s *openStream) reply {
	return c.post(`{"jsonrpc":"2.0","id":` + s.message(0).Get("id").Raw + `,"result":{"action":"accept"}}`)
}

// resumeWithToken has a write cut after its first event, and its resume met with a 401 unless it has
// the token "new". It returns the stream that the client then opens with the token that it has.
func (c *client) resumeWithToken(token string) *openStream {
	c.Next("tools/call", cutAfterID)
	c.Always("GET", func(w http.ResponseWriter, req *mcptest.Request) {
		if req.Header.Get("Authorization") == "new" {
			stream("id: e2\n"+event(`{"jsonrpc":"2.0","id":7,"result":{}}`))(w, req)
		} else {
			loginChallenge(w, req)
		}
	})
	first := c.with("Authorization", "old").post(request("7", "tools/call", plainWrite))
	require.NoError(c.t, first.err, "the stream ends in good order")
	require.Len(c.t, first.messages(), 1)
	require.Contains(c.t, first.body, "id: e1")
	s := c.with("Authorization", token).with("Last-Event-ID", "e1").listen()
	elapse(time.Second)
	return s
}

// afterA502 returns c once one of its writes has met a sign of trouble.
func (c *client) afterA502() *client {
	c.t.Helper()
	c.Next("tools/call", page(502))
	c.tool("write", "first").failed()
	return c
}

func (c *client) withState() *client {
	c.t.Helper()
	c.tool("use", "staging").succeeded()
	return c
}

// loseUnnoticed has the session lost, and recovered by a read.
func (c *client) loseUnnoticed() {
	c.t.Helper()
	c.forget()
	c.read().succeeded()
}

// loseBackend has one tool refused in the client's session, which answers all else.
func (c *client) loseBackend(tool string, refusal mcptest.Fault) {
	c.Always("tools/call", when(func(req *mcptest.Request) bool {
		return req.Session() == c.session() && gjson.Get(req.Body, "params.name").Str == tool
	}, refusal))
}

// writeRunsOnce makes a write whose tool runs, and checks that nothing says otherwise.
func (c *client) writeRunsOnce() reply {
	c.t.Helper()
	c, outcome := c.tracked()
	got := c.write()
	require.NoError(c.t, got.err)
	assert.Equal(c.t, 1, c.takeRuns("k"))
	assert.True(c.t, outcome().MayHaveRun)
	assert.NotContains(c.t, got.body, "did not run")
	assert.NotContains(c.t, got.body, `"mayHaveRun":false`)
	return got
}

// writeMeetsTheLoss makes a write in a session that is lost. It is sent once, and its error names the loss.
func (c *client) writeMeetsTheLoss() {
	c.t.Helper()
	before := c.count("tools/call")
	data := c.write().failed().Get("data")
	assert.True(c.t, data.Get("stateLost").Bool(), data.Raw)
	assert.True(c.t, data.Get("mayHaveRun").Bool(), data.Raw)
	assert.Equal(c.t, before+1, c.count("tools/call"))
	c.writeRunsOnce().succeeded()
}

// checkAtMostOnce makes a write, checks that it ran no more often than its reply
// says, and reports whether it succeeded.
func (c *client) checkAtMostOnce(key string) bool {
	c, outcome := c.within(10 * patience).tracked()
	got := c.tool("write", key)
	assert.NoError(c.t, got.err, "a call hung") //nolint:testifylint // This is not the test's goroutine.
	switch runs := c.takeRuns(key); {
	case got.ok():
		assert.Equal(c.t, 1, runs, key)
	case !outcome().MayHaveRun, strings.Contains(got.body, "did not run"), strings.Contains(got.body, `"mayHaveRun":false`):
		assert.Zero(c.t, runs, "%s ran, though its error says otherwise: %s", key, got.body)
	default:
		assert.LessOrEqual(c.t, runs, 1, key)
	}
	return got.ok()
}

// resent reports whether a call of the tool survives a 502.
func (c *client) resent(tool string) bool {
	c.Next("tools/call", page(502))
	return c.tool(tool, "k").response().Get("result").Exists()
}

// isResentAfterA429 makes a write that is refused once.
func (c *client) isResentAfterA429() bool {
	c.Next("tools/call", page(429))
	return c.write().ok()
}

// isHeld makes a write, and reports whether it waited for a look.
func (c *client) isHeld() bool {
	before := len(c.observed(resilientmcp.EventHold))
	c.tool("other", "other")
	return len(c.observed(resilientmcp.EventHold)) > before
}

// failuresUntilHeld returns how many writes in a row meet an outage before one is held. It then
// lets the server come back.
func (c *client) failuresUntilHeld() (n int) {
	c.Always(mcptest.Any, page(502))
	defer func() {
		c.Mend()
		elapse(0)
		c.read().succeeded()
	}()
	for n < 100 && !c.within(time.Second).isHeld() {
		n++
	}
	return n
}

// isStopped makes a tool call, and reports whether the guard has stopped it.
func (c *client) isStopped(params string) bool {
	c, outcome := c.tracked()
	c.call("tools/call", params)
	return errors.Is(outcome().Err, resilientmcp.ErrRepeated)
}

// inParallel makes n reads from that many workers, and returns how many succeeded.
func (c *client) inParallel(workers, n int) int {
	var left, ok atomic.Int64
	var wg sync.WaitGroup
	left.Store(int64(n))
	for range workers {
		wg.Go(func() {
			for left.Add(-1) >= 0 {
				if msgs := c.list().messages(); len(msgs) == 1 && msgs[0].Get("result").Exists() {
					ok.Add(1)
				}
			}
		})
	}
	wg.Wait()
	return int(ok.Load())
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

// writeInEach has all the clients write at once.
func writeInEach(clients []*client) []reply {
	replies := make([]reply, len(clients))
	var wg sync.WaitGroup
	for i, c := range clients {
		wg.Go(func() { replies[i] = c.write() })
	}
	wg.Wait()
	return replies
}
