package bridge

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/standby"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const (
	serverURL   = "https://mcp.test/mcp?api_key=" + mcptest.Secret
	testLimit   = 200_000
	initialize  = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"host","version":"1"}}}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	modernMeta  = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}`
	listTools   = `{"jsonrpc":"2.0","id":"l","method":"tools/list"}`
	question    = `{"jsonrpc":"2.0","id":"q","method":"sampling/createMessage"}`
)

func toolCall(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"write","arguments":{"key":"k%[1]d"}}}`, id)
}

// modern returns a stateless request. params is empty, or members that end in a comma.
func modern(id int, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s%s}}`, id, method, params, modernMeta)
}

func cancellation(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
}

func event(message string) string { return "data: " + message + "\n\n" }

// A rig is a running bridge between a host, which the test plays, and a server in memory.
type rig struct {
	*mcptest.Gateway
	t       *testing.T
	server  *mcptest.Server
	network *mcptest.Network
	config  upstream.Config

	tokenDelay    atomic.Int64 // how long the provider of runAsMachine takes
	dialDelay     atomic.Int64
	dialsEachTime bool

	stdin  *io.PipeWriter
	stdout lines
	logs   lines
	signal func()
	ended  chan error
}

// lines gets each Write as one string.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

// take returns what has been written, once everything else waits.
func (l lines) take() (written []string) {
	synctest.Wait()
	for len(l) > 0 {
		written = append(written, <-l)
	}
	return written
}

func run(t *testing.T, test func(*rig)) {
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.start(r.stdout)
		test(r)
	})
}

var unauthorized = mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer")

// runAsMachine is run for a bridge that logs in by client credentials, at the server's own /token.
func runAsMachine(t *testing.T, test func(*rig)) {
	home := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CONFIG_HOME", "AppData"} {
		t.Setenv(variable, home)
	}
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t)
		machine := &r.config.Login
		machine.ClientCredentials, machine.ClientID, machine.ClientSecret, machine.PrivateNetwork = true, "job", "secret", true
		r.Always("/token", func(w http.ResponseWriter, req *mcptest.Request) {
			token := fmt.Sprintf(`{"access_token":"token-%d","token_type":"bearer"}`, len(r.Seen("/token")))
			mcptest.After(time.Duration(r.tokenDelay.Load()), mcptest.Respond(200, mcptest.JSON, token))(w, req)
		})
		r.SetBackend(onlyAt("/mcp", r.server))
		r.start(r.stdout)
		test(r)
	})
}

func onlyAt(path string, handler http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(path, handler)
	return mux
}

// timesSent returns how often the server has got message.
func (r *rig) timesSent(message string) int {
	return len(slices.DeleteFunc(r.Seen(mcptest.Any), func(req *mcptest.Request) bool { return req.Body != message }))
}

func newRig(t *testing.T) *rig {
	r := &rig{Gateway: new(mcptest.Gateway), t: t, server: new(mcptest.Server), stdout: make(lines, 1<<12), logs: make(lines, 1<<12)}
	r.config = upstream.DefaultConfig()
	r.config.MaxMessageSize = testLimit
	r.SetBackend(r.server)
	r.network = mcptest.NewNetwork(r.Gateway)
	return r
}

func (r *rig) start(stdout io.Writer) {
	server, err := upstream.New(serverURL, r.config, r.logs)
	require.NoError(r.t, err)
	server.Base = &http.Transport{DialTLSContext: r.dial, DisableKeepAlives: r.dialsEachTime}

	ctx, signal := context.WithCancel(r.t.Context())
	in, stdin := io.Pipe()
	r.stdin, r.signal, r.ended = stdin, signal, make(chan error, 1)
	client := relay.NewClientWithoutLogin(server)
	if r.config.Login.ClientCredentials {
		client, err = relay.NewClient(server)
		require.NoError(r.t, err)
		r.t.Cleanup(client.Close)
	}
	options := standby.Options{Client: client, Login: client, Config: r.config}
	go func() { r.ended <- Run(ctx, options, in, stdout) }()
	r.t.Cleanup(func() {
		stdin.Close()
		r.network.Down()
		time.Sleep(time.Minute) // the transport's own work runs out
	})
}

func (r *rig) dial(ctx context.Context, network, address string) (net.Conn, error) {
	time.Sleep(time.Duration(r.dialDelay.Load()))
	return r.network.Dial(ctx, network, address)
}

// write returns when the bridge has done all that it can do without time passing.
func (r *rig) write(text string) {
	_, err := io.WriteString(r.stdin, text)
	require.NoError(r.t, err)
	synctest.Wait()
}

func (r *rig) send(messages ...string) { r.write(strings.Join(messages, "\n") + "\n") }

// next waits for the next line of output.
func (r *rig) next() gjson.Result {
	r.t.Helper()
	select {
	case line := <-r.stdout:
		requireMessageLine(r.t, line)
		return gjson.Parse(line)
	case <-time.After(time.Hour):
		require.FailNow(r.t, "no output")
		return gjson.Result{}
	}
}

func requireMessageLine(t *testing.T, line string) {
	t.Helper()
	require.Equal(t, len(line)-1, strings.IndexAny(line, "\r\n"), "not one line: %q", line)
	require.True(t, gjson.Valid(line) && gjson.Get(line, "jsonrpc").Str == "2.0", "not a message: %q", line)
}

func (r *rig) connect() {
	r.send(initialize, initialized)
	require.True(r.t, r.next().Get("result").Exists())
	synctest.Wait()
}

// finish ends the input, and returns how long the bridge then ran.
func (r *rig) finish() time.Duration {
	start := time.Now()
	r.stdin.Close()
	require.NoError(r.t, <-r.ended)
	return time.Since(start)
}

func (r *rig) last(name string) *mcptest.Request {
	r.t.Helper()
	seen := r.Seen(name)
	require.NotEmpty(r.t, seen, "the server got no %s", name)
	return seen[len(seen)-1]
}
