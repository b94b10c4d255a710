package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const (
	initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","clientInfo":{"name":"c","version":"1"}}}`
	discover   = `{"jsonrpc":"2.0","id":"d","method":"server/discover"}`
	toolCall   = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write","arguments":{"key":"k"}}}`
	changed    = `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`
)

// A setup is what a test may change before the proxy starts.
type setup struct {
	url       string
	config    upstream.Config
	address   net.IP // that the proxy believes it listens on; all is in memory
	hosts     []string
	ownsLogin bool
}

// A rig is a running proxy between a client, which the test plays, and a server in memory.
type rig struct {
	*mcptest.Gateway
	t       *testing.T
	server  *mcptest.Server
	proxy   *Proxy
	client  *http.Transport
	session string
	logs    text
	signal  func()
	ended   chan error
}

func run(t *testing.T, change func(*setup), test func(*rig)) {
	s := setup{url: "https://mcp.test/v1/mcp?api_key=" + mcptest.Secret, config: upstream.DefaultConfig(), address: net.IPv4(127, 0, 0, 1)}
	if change != nil {
		change(&s)
	}
	bubble.Test(t, func(t *testing.T) {
		r := &rig{Gateway: new(mcptest.Gateway), t: t, server: new(mcptest.Server), ended: make(chan error, 1)}
		r.SetBackend(r.server)
		network := mcptest.NewNetwork(r.Gateway)
		server, err := upstream.New(s.url, s.config, &r.logs)
		require.NoError(t, err)
		server.Base = &http.Transport{DialContext: network.Dial, DialTLSContext: network.Dial}

		listener := &pipeListener{address: s.address, conns: make(chan net.Conn), closed: make(chan struct{})}
		r.client = &http.Transport{DialContext: listener.dial, DisableCompression: true}
		r.proxy = New(relay.NewClientWithoutLogin(server), listener, s.hosts)
		r.proxy.ownsLogin = func() bool { return s.ownsLogin }
		ctx, signal := context.WithCancel(t.Context())
		r.signal = signal
		go func() { r.ended <- r.proxy.Serve(ctx) }()
		t.Cleanup(func() {
			time.Sleep(time.Minute) // the proxy has ended by then
			network.Down()
			time.Sleep(time.Minute) // and so has the transport's own work
		})
		test(r)
	})
}

// open sends a request, in the session if there is one. header is name, value, name, value.
func (r *rig) open(method, url, body string, header ...string) *http.Response {
	req, err := http.NewRequestWithContext(r.t.Context(), method, url, strings.NewReader(body))
	require.NoError(r.t, err)
	req.Header.Set("Content-Type", mcp.JSON)
	req.Header.Set("Accept", mcp.JSON+", "+mcp.SSE)
	if r.session != "" {
		req.Header.Set(mcp.HeaderSession, r.session)
	}
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := wire.RoundTrip(r.client, req)
	require.NoError(r.t, err)
	return resp
}

// An answer is a whole response.
type answer struct {
	status int
	header http.Header
	body   string
}

func (r *rig) do(method, url, body string, header ...string) answer {
	resp := r.open(method, url, body, header...)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	return answer{resp.StatusCode, resp.Header, string(data)}
}

func (r *rig) post(body string, header ...string) answer {
	return r.do(http.MethodPost, r.proxy.URL(), body, header...)
}

// postAside is post on a goroutine of its own.
func (r *rig) postAside(body string) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- r.post(body) }()
	synctest.Wait()
	return done
}

func (r *rig) connect() {
	r.session = r.post(initialize).header.Get(mcp.HeaderSession)
	require.NotEmpty(r.t, r.session)
}

// listen returns all that a listening stream brings in d.
func (r *rig) listen(d time.Duration) string {
	resp := r.open(http.MethodGet, r.proxy.URL(), "", "Accept", mcp.SSE)
	require.Equal(r.t, http.StatusOK, resp.StatusCode)
	defer time.AfterFunc(d, func() { resp.Body.Close() }).Stop()
	data, _ := io.ReadAll(resp.Body)
	return string(data)
}

// text is a strings.Builder for many goroutines.
type text struct {
	mu      sync.Mutex
	builder strings.Builder
}

func (t *text) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.builder.Write(p)
}

func (t *text) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.builder.String()
}

type pipeListener struct {
	address net.IP
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func (l *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.conns <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: l.address, Port: 8808} }
