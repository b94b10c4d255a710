//go:build realparts && linux

package command

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

const (
	initialize  = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"cost","version":"1"}}}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
)

func toolCall(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"write","arguments":{"key":"k"}}}`, id)
}

// startQuickServer returns a server that does next to nothing, so that the relay's cost shows.
func startQuickServer(t testing.TB) (*mcptest.Server, string) {
	server := new(mcptest.Server)
	front := httptest.NewServer(server)
	t.Cleanup(func() {
		_ = front.Config.Close() // Close alone would wait for the open streams
		front.Close()
	})
	return server, front.URL + "/mcp"
}

var residentLine = regexp.MustCompile(`VmRSS:\s*(\d+) kB`)

// resident returns the memory that the program has in RAM, in MiB.
func (p *piped) resident(t testing.TB) float64 {
	status := parts.ReadFile(t, fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	kibibytes, err := strconv.ParseFloat(residentLine.FindStringSubmatch(status)[1], 64)
	require.NoError(t, err)
	return kibibytes / 1024
}

// A cost is what one bridge took in each round.
type cost struct {
	start  []float64 // ms from the start of the process to the answer to initialize
	call   []float64 // ms for a tool call, one at a time
	memory []float64 // MiB after the calls
}

// callsPerRound are timed, after as many that warm up Node's compiler.
const callsPerRound = 1000

func (c *cost) measure(b *testing.B, argv []string) {
	start := time.Now()
	bridge := startPiped(b, argv...)
	defer bridge.kill()
	bridge.send(b, initialize)
	require.Contains(b, bridge.receive(b), `"result"`)
	c.start = append(c.start, time.Since(start).Seconds()*1000)

	bridge.send(b, initialized)
	for i := range 2 * callsPerRound {
		if i == callsPerRound {
			start = time.Now()
		}
		bridge.send(b, toolCall(i+1))
		require.Contains(b, bridge.receive(b), `"key":"k"`)
	}
	c.call = append(c.call, time.Since(start).Seconds()*1000/callsPerRound)
	c.memory = append(c.memory, bridge.resident(b))
}

// BenchmarkStdioBesideMCPRemote lets the two take turns, and reports the medians of their rounds.
func BenchmarkStdioBesideMCPRemote(b *testing.B) {
	_, url := startQuickServer(b)
	ourCommand := []string{parts.BuildCommand(b), "stdio", url}
	theirCommand := parts.Node(b, parts.Installed(b, "npm/node_modules/.bin/mcp-remote"), url, "--transport", "http-only", "--silent")
	var ours, theirs cost
	for b.Loop() {
		ours.measure(b, ourCommand)
		theirs.measure(b, theirCommand)
	}
	report := func(what, unit string, ours, theirs []float64) {
		b.ReportMetric(median(ours), what+"-"+unit)
		b.ReportMetric(median(theirs), what+"-"+unit+"-mcp-remote")
		b.ReportMetric(median(theirs)/median(ours), what+"-ratio")
	}
	b.ReportMetric(0, "ns/op")
	report("start", "ms", ours.start, theirs.start)
	report("call", "ms", ours.call, theirs.call)
	report("memory", "MiB", ours.memory, theirs.memory)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// A session is a client of the proxy's with no SDK.
type session struct {
	client  *http.Client
	url, id string
}

func newHTTPClient(t *testing.T) *http.Client {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: 2 * parts.Patience}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func openSession(t *testing.T, client *http.Client, url string) session {
	s := session{client: client, url: url}
	header, _, err := s.post(initialize)
	require.NoError(t, err)
	s.id = header.Get("Mcp-Session-Id")
	_, _, err = s.post(initialized)
	require.NoError(t, err)
	return s
}

func (s session) do(method, body string) (*http.Response, error) {
	req, err := http.NewRequest(method, s.url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", mcptest.JSON)
	req.Header.Set("Accept", mcptest.JSON+", "+mcptest.SSE)
	if s.id != "" {
		req.Header.Set("Mcp-Session-Id", s.id)
	}
	return s.client.Do(req)
}

func (s session) post(message string) (http.Header, string, error) {
	resp, err := s.do(http.MethodPost, message)
	if err != nil {
		return nil, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return resp.Header, string(body), err
}

func TestProxyHoldsAThousandListeningSessions(t *testing.T) {
	const (
		sessions = 1000
		news     = `data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}` + "\n"
	)
	server, url := startQuickServer(t)
	proxy, local := startProxy(t, url)
	client := newHTTPClient(t)
	idle := proxy.resident(t)

	var streams []*bufio.Reader
	var last session
	for range sessions {
		last = openSession(t, client, local)
		resp, err := last.do(http.MethodGet, "")
		require.NoError(t, err)
		defer resp.Body.Close()
		streams = append(streams, bufio.NewReader(resp.Body))
	}
	server.Push(news + "\n")
	for _, stream := range streams {
		for line := ""; line != news; {
			var err error
			line, err = stream.ReadString('\n')
			require.NoError(t, err)
		}
	}
	_, answer, err := last.post(toolCall(1))
	require.NoError(t, err)
	assert.Contains(t, answer, `"key":"k"`)
	t.Logf("memory: %.1f MiB idle, %.1f MiB with %d listening sessions", idle, proxy.resident(t), sessions)
}

func TestProxyMemoryIsFlat(t *testing.T) {
	const (
		calls   = 100_000
		callers = 8
		rounds  = 10

		// The collector moves the figure by a few MiB. A leak of 50 bytes a call
		// shows as more, since the heap grows to twice what is live.
		slack = 6
	)
	server, url := startQuickServer(t)
	proxy, local := startProxy(t, url)
	s := openSession(t, newHTTPClient(t), local)

	var memory []float64
	for round := range rounds {
		var group sync.WaitGroup
		for caller := range callers {
			group.Go(func() {
				for i := caller; i < calls/rounds; i += callers {
					_, answer, err := s.post(toolCall(1 + round*calls/rounds + i))
					if !assert.Contains(t, answer, `"key":"k"`, err) {
						return
					}
				}
			})
		}
		group.Wait()
		memory = append(memory, proxy.resident(t))
	}
	t.Logf("memory after each %d calls: %.1f MiB", calls/rounds, memory)
	assert.Equal(t, calls, server.TakeRuns("k"))
	assert.Less(t, slices.Min(memory[rounds-2:]), slices.Max(memory[:2])+slack)
}

func TestStdioMemoryIsFlatWithAHostThatDoesNotRead(t *testing.T) {
	const (
		calls     = 600
		replySize = 256 << 10 // 150 MiB in all
	)
	s := startServer(t, sessionProtocol)
	s.Always("tools/call", mcptest.Respond(200, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"result":{"text":"`+strings.Repeat("x", replySize)+`"}}`))
	bridge := startPiped(t, parts.BuildCommand(t), s.url)
	bridge.send(t, initialize)
	bridge.receive(t)
	bridge.send(t, initialized)
	go func() {
		for i := range calls {
			_, _ = io.WriteString(bridge.stdin, toolCall(i+1)+"\n") // the replies will tell
		}
	}()

	// The intake has stopped once a second goes by with no new call.
	for sent := 0; sent == 0 || sent < len(s.Seen("tools/call")); time.Sleep(time.Second) {
		sent = len(s.Seen("tools/call"))
	}
	sent, memory := len(s.Seen("tools/call")), bridge.resident(t)
	t.Logf("memory: %.1f MiB, with %d of %d calls sent", memory, sent, calls)
	assert.Less(t, sent, calls/2)
	for range calls {
		require.Greater(t, len(bridge.receive(t)), replySize)
	}
}
