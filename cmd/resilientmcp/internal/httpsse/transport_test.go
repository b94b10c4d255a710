package httpsse

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

const (
	initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2024-11-05"}}`
	probe      = `{"jsonrpc":"2.0","id":0,"method":"server/discover"}`
	listTools  = `{"jsonrpc":"2.0","id":"l","method":"tools/list"}`
	progress   = `{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"p2"}}`
	question   = `{"jsonrpc":"2.0","id":1,"method":"sampling/createMessage"}`
	changed    = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`
)

func toolCall(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"write","_meta":{"progressToken":"p%[1]d"}}}`, id)
}

func resultOf(id string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"result":{"protocolVersion":"2024-11-05","capabilities":{"tools":{}}}}`
}

// A rig is a server of HTTP+SSE in memory, with one stream at a time, and a client of it.
type rig struct {
	mcptest.Gateway
	t       *testing.T
	network *mcptest.Network
	client  *http.Client
	session string
	events  chan string // for the stream, which an empty one ends
}

// run gives test a client that has the Transport alone. Tool calls get no answer until the test pushes one.
func run(t *testing.T, mode Mode, test func(*rig)) {
	bubble.Test(t, func(t *testing.T) {
		r := &rig{t: t, events: make(chan string, 100)}
		r.SetBackend(http.HandlerFunc(r.serve))
		r.network = mcptest.NewNetwork(r)
		r.client = &http.Client{Transport: NewTransport(r.network.Transport(), mode, 1<<16)}
		t.Cleanup(func() {
			r.network.Down()
			time.Sleep(2 * idleTime)
		})
		test(r)
	})
}

func (r *rig) serve(w http.ResponseWriter, req *http.Request) {
	switch {
	case req.Method == http.MethodGet:
		r.stream(w, req)
	case !strings.HasPrefix(req.URL.Path, "/messages"):
		w.WriteHeader(http.StatusMethodNotAllowed)
	default:
		body, _ := io.ReadAll(req.Body)
		messages, _ := wire.Parse(body)
		for _, m := range messages {
			if m.IsRequest() && m.Method != mcp.CallTool {
				r.push(resultOf(m.ID))
			}
		}
		w.WriteHeader(http.StatusAccepted)
	}
}

func (r *rig) stream(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Content-Type", mcp.SSE)
	w.Header().Set("Set-Cookie", "replica=2")
	for event := ": hello\r\n\r\nevent: endpoint\r\ndata: /messages?id=" + mcptest.Secret + "\r\n\r\n"; event != ""; {
		_, _ = io.WriteString(w, event)
		w.(http.Flusher).Flush()
		select {
		case event = <-r.events:
		case <-req.Context().Done():
			return
		}
	}
}

func (r *rig) push(messages ...string) {
	for _, m := range messages {
		r.events <- "id: 7\nevent: message\ndata: " + m + "\n\n"
	}
}

// useLibrary puts the library's transport above the one under test.
func (r *rig) useLibrary(options ...resilientmcp.Option) {
	r.client = resilientmcp.NewClient(r.client.Transport, options...)
}

type response struct {
	status int
	header http.Header
	body   string
	err    error
}

// begin sends a request, and returns a function that waits for the end of its response.
func (r *rig) begin(method, body string) func() response {
	req, err := http.NewRequestWithContext(r.t.Context(), method, "http://mcp.test/sse", strings.NewReader(body))
	require.NoError(r.t, err)
	req.Header = http.Header{"Content-Type": {mcp.JSON}, "Accept": {mcp.AcceptBoth}, "Authorization": {"Bearer t"}}
	mcp.SetHeader(req.Header, mcp.HeaderSession, r.session)
	done := make(chan response, 1)
	go func() {
		resp, err := r.client.Do(req)
		if err != nil {
			done <- response{err: err}
			return
		}
		defer resp.Body.Close()
		data, err := io.ReadAll(resp.Body)
		done <- response{resp.StatusCode, resp.Header, string(data), err}
	}()
	synctest.Wait()
	return func() response { return <-done }
}

func (r *rig) post(body string) response { return r.begin(http.MethodPost, body)() }

func (r *rig) connect() {
	r.t.Helper()
	got := r.post(initialize)
	require.NoError(r.t, got.err)
	require.Contains(r.t, got.body, `"result"`)
	r.session = got.header.Get(mcp.HeaderSession)
}

func events(messages ...string) string {
	return "event: message\ndata: " + strings.Join(messages, "\n\nevent: message\ndata: ") + "\n\n"
}

func TestWhenHTTPSSEIsTried(t *testing.T) {
	endpoint := mcptest.Stream("event: endpoint\ndata: /elsewhere\n\n").Then(mcptest.Hang)
	for name, c := range map[string]struct {
		first mcptest.Fault
		tried bool
	}{
		"400":                    {mcptest.ErrorPage(400), true},
		"404":                    {mcptest.ErrorPage(404), true},
		"405":                    {mcptest.RPCError(405, "null", -32000, "Method not allowed"), true},
		"an endpoint event":      {endpoint, true},
		"403":                    {mcptest.ErrorPage(403), false},
		"503":                    {mcptest.ErrorPage(503), false},
		"an unsupported version": {mcptest.RPCError(400, "$id", -32022, "Unsupported"), false},
		"no initialize":          {mcptest.RPCError(404, "$id", -32601, "Method not found"), false},
		"a result":               {mcptest.Stream(events(resultOf("0"))), false},
	} {
		run(t, HTTPFirst, func(r *rig) {
			r.Next("initialize", c.first)
			got := r.post(initialize)
			assert.Equal(t, c.tried, strings.HasPrefix(got.header.Get(mcp.HeaderSession), sessionPrefix), name)
			assert.Equal(t, c.tried, len(r.Seen("GET")) == 1, name)
			assert.NotEmpty(t, got.body, name)
		})
	}
}

func TestNoTrialOnceTheServerHasShownItsTransport(t *testing.T) {
	for _, c := range []struct {
		request string
		answer  mcptest.Fault
	}{
		{initialize, mcptest.Respond(200, mcptest.JSON, resultOf("0"))},
		{probe, mcptest.Respond(200, mcptest.JSON, resultOf("0"))},
		{probe, mcptest.RPCError(400, "$id", -32020, "Header mismatch")},
	} {
		run(t, HTTPFirst, func(r *rig) {
			r.Next(mcptest.Any, c.answer)
			r.post(c.request)
			assert.Equal(t, 405, r.post(initialize).status)
			assert.Empty(t, r.Seen("GET"))
		})
	}
}

func TestFirstAnswerStandsWithoutAnEndpoint(t *testing.T) {
	for _, get := range []mcptest.Fault{mcptest.Hang, mcptest.Stream(": open\n\n").Then(mcptest.Hang), mcptest.ErrorPage(200), mcptest.ErrorPage(500), mcptest.Drop} {
		run(t, HTTPFirst, func(r *rig) {
			r.Next("initialize", mcptest.Respond(404, "text/plain", "first"))
			r.Always("GET", get)
			start := time.Now()
			got := r.post(initialize)
			assert.Equal(t, "404 first", fmt.Sprint(got.status, " ", got.body))
			assert.LessOrEqual(t, time.Since(start), trialTime)
		})
	}
}

func TestChallengeOfTheGETIsTheAnswer(t *testing.T) {
	run(t, HTTPFirst, func(r *rig) {
		r.Always("GET", mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"))
		assert.Equal(t, "Bearer", r.post(initialize).header.Get("WWW-Authenticate"))
	})
}

func TestModes(t *testing.T) {
	for mode, want := range map[Mode]string{
		HTTPFirst: "POST /sse, POST /sse, GET /sse, POST /messages",
		HTTPOnly:  "POST /sse, POST /sse",
		SSEFirst:  "GET /sse, GET /sse, POST /messages",
		SSEOnly:   "GET /sse, POST /messages",
	} {
		run(t, mode, func(r *rig) {
			assert.NotContains(t, r.post(probe).body, "result")
			r.post(initialize)
			var sent []string
			for _, req := range r.Seen(mcptest.Any) {
				sent = append(sent, req.Method+" "+req.URL.Path)
			}
			assert.Equal(t, want, strings.Join(sent, ", "), mode)
		})
	}
	run(t, SSEFirst, func(r *rig) {
		r.SetBackend(new(mcptest.Server))
		r.connect()
		assert.NotContains(t, r.session, sessionPrefix)
	})
}

func TestEndpointOfAnotherOriginIsRefused(t *testing.T) {
	for _, endpoint := range []string{"http://other.test/m", "//mcp.test:81/m", "http://user@mcp.test/m"} {
		run(t, HTTPFirst, func(r *rig) {
			r.useLibrary()
			r.Always("GET", mcptest.Stream("event: endpoint\ndata: "+endpoint+"?id="+mcptest.Secret+"\n\n").Then(mcptest.Hang))
			err := r.post(initialize).err
			require.ErrorContains(t, err, "another origin")
			assert.NotContains(t, err.Error(), mcptest.Secret)
			assert.Len(t, r.Seen("initialize"), 1)
		})
	}
}

func TestMessagesHaveTheClientsHeadersAndFollowRedirects(t *testing.T) {
	run(t, SSEOnly, func(r *rig) {
		r.Always("/sse", mcptest.Respond(302, "", "").With("Location", "/sse/"))
		r.Always("/messages", mcptest.Respond(307, "", "").With("Location", "/messages/"))
		r.connect()
		assert.Equal(t, 202, r.post(changed).status)
		last := r.Seen("/messages/")[1]
		assert.Equal(t, []string{"Bearer t", "replica=2", ""}, []string{last.Header.Get("Authorization"), last.Header.Get("Cookie"), last.Session()})
	})
}

func TestMessagesGoToTheirReplies(t *testing.T) {
	run(t, HTTPFirst, func(r *rig) {
		r.connect()
		r.push(changed)
		synctest.Wait()
		listening := r.begin(http.MethodGet, "")
		first, second := r.begin(http.MethodPost, toolCall(1)), r.begin(http.MethodPost, toolCall(2))
		r.push(progress, question, "not JSON", resultOf("99"), resultOf(`"2"`), changed, question, resultOf("1"))
		assert.Equal(t, events(progress, resultOf(`"2"`)), second().body)
		assert.Equal(t, events(question, resultOf("1")), first().body)
		assert.Equal(t, events(resultOf(`"l"`), resultOf("5")), r.post(`[`+listTools+`,{"jsonrpc":"2.0","id":5,"method":"ping"}]`).body)

		r.begin(http.MethodDelete, "")()
		assert.Equal(t, events(changed, question, changed), listening().body)
		assert.ErrorIs(t, r.post(listTools).err, fault.ErrSessionEnded)
	})
}

func TestPOSTThatIsAnsweredOnlyAtTheEndOfItsCall(t *testing.T) {
	run(t, HTTPFirst, func(r *rig) {
		r.connect()
		r.Next("tools/call", mcptest.Hang)
		call := r.begin(http.MethodPost, toolCall(2))
		r.push(question, resultOf("2"))
		assert.Equal(t, events(question, resultOf("2")), call().body)
	})
}

func TestStreamIsClosedWhenNobodyCanUseIt(t *testing.T) {
	run(t, SSEOnly, func(r *rig) {
		r.Next("initialize", func(http.ResponseWriter, *mcptest.Request) {
			r.push(`{"jsonrpc":"2.0","id":0,"error":{"code":1,"message":"no"}}`)
		})
		r.post(initialize)
		synctest.Wait()
		require.Error(t, r.Seen("GET")[0].Context().Err(), "after a refused handshake")

		r.connect()
		time.Sleep(idleTime + time.Second)
		require.Error(t, r.Seen("GET")[1].Context().Err(), "after the client has left")
	})
}

func TestEndOfTheStreamCutsTheCallsAndLosesTheSession(t *testing.T) {
	run(t, HTTPFirst, func(r *rig) {
		r.useLibrary()
		r.connect()
		call := r.begin(http.MethodPost, toolCall(1))
		r.events <- ""
		assert.Contains(t, call().body, "may have run")
		assert.Len(t, r.Seen("tools/call"), 1)
		assert.Contains(t, r.post(listTools).body, `"result"`)
		assert.Len(t, r.Seen("GET"), 2)
	})
}

func TestWriteAfterTheEndOfTheStreamGoesIntoANewSession(t *testing.T) {
	for _, repeatable := range []string{"write", "other"} {
		run(t, HTTPFirst, func(r *rig) {
			r.useLibrary(resilientmcp.WithRepeatableTools(repeatable))
			r.connect()
			r.events <- ""
			synctest.Wait()
			r.Always("tools/call", func(_ http.ResponseWriter, req *mcptest.Request) { r.push(resultOf(req.ID)) })
			assert.Contains(t, r.post(toolCall(1)).body, `"result"`)
			assert.Len(t, r.Seen("tools/call"), 1)
		})
	}
}

func TestClientThatRecoversByItselfSeesTheEndOfTheStreamAsA404(t *testing.T) {
	run(t, HTTPFirst, func(r *rig) {
		r.useLibrary(resilientmcp.WithoutSessionRecovery())
		r.connect()
		r.events <- ""
		synctest.Wait()
		assert.Equal(t, 404, r.post(toolCall(1)).status)
		assert.Empty(t, r.Seen("tools/call"))
	})
}

func TestListeningGoesOnInTheNextSession(t *testing.T) {
	run(t, HTTPFirst, func(r *rig) {
		r.useLibrary()
		r.connect()
		listening := r.begin(http.MethodGet, "")
		r.events <- ""
		time.Sleep(time.Minute)
		r.post(listTools)
		time.Sleep(time.Minute)
		r.push(changed)
		synctest.Wait()
		r.begin(http.MethodDelete, "")()
		assert.Contains(t, listening().body, changed)
		assert.Len(t, r.Seen("GET"), 2)
	})
}

// FuzzStream has the server send anything. The handshake must end, nothing may go to
// another origin, and the client must get whole messages alone.
func FuzzStream(f *testing.F) {
	const start = "event: endpoint\ndata: /messages\n\n"
	f.Add(start, events(progress, question, resultOf("0")))
	f.Add("\ufeffevent:endpoint\rdata:?a=b\r\r", "data: ["+resultOf("0")+",\ndata: "+resultOf("0")+"]")
	f.Add("event: endpoint\ndata: ?a=b c\n\n", events(resultOf("0")))
	f.Add(": the stream ends with its endpoint\n\n", start)
	f.Add("event: endpoint\ndata: //other.test\n\n", start)
	f.Add("data: {}\n\nevent: endpoint\n\n", `data: {"id":{},"result":1}`+"\n\ndata: {")
	f.Fuzz(func(t *testing.T, before, after string) {
		run(t, SSEOnly, func(r *rig) {
			write := func(text string) mcptest.Fault {
				return func(w http.ResponseWriter, _ *mcptest.Request) { _, _ = io.WriteString(w, text) }
			}
			r.Always("GET", write(before).With("Content-Type", mcp.SSE).Then(mcptest.After(time.Second, write(after))))
			r.Always("initialize", mcptest.Respond(202, "", ""))
			got := r.post(initialize)
			for _, req := range r.Seen(mcptest.Any) {
				require.Equal(t, "mcp.test", req.Host)
			}
			require.NoError(t, wire.ReadEvents(strings.NewReader(got.body), 1<<20, func(event *sse.Event) {
				require.True(t, json.Valid(event.Data), "%q", got.body)
			}))
		})
	})
}

func TestRefusalWithoutAnEndHoldsNothingUp(t *testing.T) {
	stalled := func(status int) mcptest.Fault {
		return mcptest.Respond(status, mcp.JSON, `{"jsonrpc":"2.0",`).Then(mcptest.Hang)
	}
	run(t, HTTPFirst, func(r *rig) {
		r.useLibrary()
		start := time.Now()
		r.Next("server/discover", stalled(400))
		assert.Equal(t, 400, r.post(probe).status)
		r.Next("initialize", stalled(404))
		r.connect()

		r.Next("tools/call", stalled(429))
		assert.Contains(t, r.post(toolCall(1)).body, `"mayHaveRun":true`, "the rest may have held its id")
		assert.Len(t, r.Seen("tools/call"), 1)
		assert.Less(t, time.Since(start), 5*time.Second)
	})
}
