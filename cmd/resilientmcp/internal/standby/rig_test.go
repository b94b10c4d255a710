package standby

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/answers"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const (
	serverURL   = "https://mcp.test/mcp?api_key=" + mcptest.Secret
	initialize  = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"host","version":"1"}}}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	listTools   = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	listPrompts = `{"jsonrpc":"2.0","id":2,"method":"prompts/list"}`
	ping        = `{"jsonrpc":"2.0","id":3,"method":"ping"}`
	toolCall    = `{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"write","arguments":{"key":"k"}}}`

	toolsChanged = "notifications/tools/list_changed"
	hostsLimit   = 3 * time.Second
)

// modern returns a stateless request. params is empty, or members that end in a comma.
func modern(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":%[1]q,"params":{%s"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",
		"io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"host","version":"1"}}}}`, method, params)
}

var probe = modern("server/discover", "")

func result(value string) mcptest.Fault {
	return mcptest.Respond(200, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"result":`+value+`}`)
}

var unauthorized = mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer")

// A user stands in for the one at the browser.
type user struct{ canBeAsked, isLoggingIn atomic.Bool }

func (u *user) CanAskUser() bool { return u.canBeAsked.Load() }
func (u *user) AwaitsUser() bool { return u.isLoggingIn.Load() }

// A rig is a server in memory, and a cache directory that the hosts of one test share.
type rig struct {
	*mcptest.Gateway
	t       *testing.T
	server  *mcptest.Server
	network *mcptest.Network
	config  upstream.Config
	user    user
	cache   string
}

func run(t *testing.T, test func(*rig)) {
	cache := t.TempDir()
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(variable, cache)
	}
	bubble.Test(t, func(t *testing.T) {
		r := &rig{Gateway: new(mcptest.Gateway), t: t, server: new(mcptest.Server), config: upstream.DefaultConfig(), cache: cache}
		r.SetBackend(r.server)
		r.network = mcptest.NewNetwork(r.Gateway)
		t.Cleanup(func() {
			r.network.Down()
			time.Sleep(time.Minute) // the transport's own work runs out
		})
		test(r)
	})
}

// serveStateless puts a go-sdk server of the stateless protocol behind the gateway.
func (r *rig) serveStateless(tool string) *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "sdk", Version: "1"}, nil)
	addTool(server, tool)
	r.SetBackend(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, &sdk.StreamableHTTPOptions{Stateless: true}))
	return server
}

func addTool(server *sdk.Server, name string) {
	const schema = `{"type":"object","properties":{"key":{"type":"string","x-mcp-header":"Key"}}}`
	server.AddTool(&sdk.Tool{Name: name, InputSchema: json.RawMessage(schema)}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "done"}}}, nil
	})
}

// coldUntil has the server hold every request for d from now.
func (r *rig) coldUntil(d time.Duration) {
	warm := time.Now().Add(d)
	r.Always(mcptest.Any, func(w http.ResponseWriter, req *mcptest.Request) {
		mcptest.After(time.Until(warm), mcptest.Pass)(w, req)
	})
}

// usedYesterday has a host send requests, and leave.
func (r *rig) usedYesterday(requests ...string) {
	h := r.start()
	for _, request := range requests {
		h.ask(request)
	}
	h.conn.Close()
	time.Sleep(16 * time.Hour)
}

// files returns the paths of the stored answers.
func (r *rig) files() (paths []string) {
	require.NoError(r.t, filepath.WalkDir(r.cache, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func (r *rig) overwriteFiles(content string) {
	for _, path := range r.files() {
		require.NoError(r.t, os.WriteFile(path, []byte(content), 0o600))
	}
}

// A host is one process of the command.
type host struct {
	t        *testing.T
	conn     *Conn
	received chan gjson.Result
}

func (r *rig) start() *host {
	server, err := upstream.New(serverURL, r.config, io.Discard)
	require.NoError(r.t, err)
	server.Base = &http.Transport{DialTLSContext: r.network.Dial}
	h := &host{t: r.t, received: make(chan gjson.Result, 100)}
	store := answers.Open(server.URL, server.Header)
	options := Options{Client: relay.NewClientWithoutLogin(server), Login: &r.user, Store: store, Probes: store, Config: r.config}
	h.conn = New(r.t.Context(), options, func(m wire.Message) { h.received <- gjson.ParseBytes(m.Raw) })
	r.t.Cleanup(h.conn.Close)
	return h
}

func (h *host) begin(request string) <-chan gjson.Result { return h.beginIn(h.t.Context(), request) }

func (h *host) beginIn(ctx context.Context, request string) <-chan gjson.Result {
	response := make(chan gjson.Result, 1)
	go h.conn.Call(ctx, wire.NewMessage([]byte(request)), func(a connection.Answer) { response <- gjson.ParseBytes(a.Response.Raw) })
	return response
}

func (h *host) ask(request string) gjson.Result {
	response := <-h.begin(request)
	assert.Equal(h.t, gjson.Get(request, "id").Raw, response.Get("id").Raw)
	assert.NotContains(h.t, response.Raw, mcptest.Secret)
	return response
}

// askInTime requires an answer within the time that a host allows its first requests.
func (h *host) askInTime(request string) gjson.Result {
	h.t.Helper()
	start := time.Now()
	response := h.ask(request)
	require.Less(h.t, time.Since(start), hostsLimit)
	return response
}

// timed returns the response to request, and how long it took.
func (h *host) timed(request string) (gjson.Result, time.Duration) {
	start := time.Now()
	return h.ask(request), time.Since(start)
}

// timedAsPython is timed for a request whose waits the bridge has bounded.
func (h *host) timedAsPython(request string) (gjson.Result, time.Duration) {
	start := time.Now()
	return <-h.beginIn(resilientmcp.ResendUntil(h.t.Context(), start.Add(patience.Default)), request), time.Since(start)
}

func (h *host) connect() gjson.Result {
	h.t.Helper()
	response := h.askInTime(initialize)
	require.True(h.t, response.Get("result").Exists(), response.Raw)
	require.NoError(h.t, h.conn.Send(h.t.Context(), wire.NewMessage([]byte(initialized))))
	return response.Get("result")
}

// heard returns the methods of the messages that come within d.
func (h *host) heard(d time.Duration) (methods []string) {
	time.Sleep(d)
	for len(h.received) > 0 {
		methods = append(methods, (<-h.received).Get("method").Str)
	}
	return methods
}

func toolNames(response gjson.Result) string { return response.Get("result.tools.#.name").Raw }

func assertNotRun(t *testing.T, response gjson.Result, cause string) {
	t.Helper()
	assert.Contains(t, response.Get("error.message").Str, cause)
	assert.Contains(t, response.Get("error.message").Str, "did not run")
	assert.Equal(t, "false", response.Get("error.data.mayHaveRun").Raw)
}
