package check

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/httpsse"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	protocol "github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const querySecret = "query-secret-123"

// A rig is a server with sessions behind a gateway, in memory and on a fake clock.
type rig struct {
	mcptest.Gateway
	t       *testing.T
	server  mcptest.Server
	network *mcptest.Network
	options Options
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	bubble.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		r.SetBackend(&r.server)
		r.network = mcptest.NewNetwork(r)
		defer r.network.Down()
		r.options = Options{
			URL:    &url.URL{Scheme: "http", Host: "mcp.test", Path: "/mcp", RawQuery: "api_key=" + querySecret},
			Header: http.Header{},
			Base:   r.network.Transport(),
		}
		test(t, r)
	})
}

// check runs a check, and holds it to what every check promises. It returns the report, and its text.
func (r *rig) check() (*Report, string) {
	start := time.Now()
	report := Run(r.t.Context(), r.options)
	assert.LessOrEqual(r.t, time.Since(start), 10*time.Second)
	assert.Empty(r.t, r.Seen("tools/call"))
	assert.True(r.t, report.Usable || len(report.Problems) > 0, "a failure has no reason")

	var text, encoded strings.Builder
	require.NoError(r.t, report.WriteText(&text))
	require.NoError(r.t, report.WriteJSON(&encoded))
	for _, secret := range []string{querySecret, mcptest.Secret, "session-000", "\x1b"} {
		assert.NotContains(r.t, text.String()+encoded.String(), secret)
	}
	var decoded Report
	require.NoError(r.t, json.Unmarshal([]byte(encoded.String()), &decoded))
	assert.Equal(r.t, *report, decoded)
	return report, text.String()
}

func result(value string) mcptest.Fault {
	return mcptest.Respond(200, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"result":`+value+`}`)
}

func redirect(status int, to string) mcptest.Fault {
	return mcptest.Respond(status, "", "").With("Location", to)
}

// onUnknownSession answers the requests whose session the server never opened.
func onUnknownSession(fault mcptest.Fault) mcptest.Fault {
	return func(w http.ResponseWriter, r *mcptest.Request) {
		if r.Session() == unknownSession {
			fault(w, r)
		} else {
			r.Forward(w)
		}
	}
}

func TestHealthyServer(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always(mcptest.Any, mcptest.After(20*time.Millisecond, mcptest.Pass))
		_, text := r.check()
		assert.Equal(t, `URL               http://mcp.test/mcp
Server            mcptest 1
Protocol version  2025-11-25
Sessions          yes
Replies           JSON
GET               200 OK: a listening stream
Unknown session   404 Not Found
Redirects         none
Affinity          holds: 8 requests on new connections all found the session
Login             not needed to connect
Tools             2
Latency           20.0 ms

No problem was found.
`, text)
		assert.Empty(t, r.server.Sessions(), "a session was left open")
	})
}

func TestGoSDKInBothProtocols(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		withRig(t, func(t *testing.T, r *rig) {
			server := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "2"}, &mcp.ServerOptions{PageSize: 2})
			for i := range 5 {
				server.AddTool(&mcp.Tool{Name: fmt.Sprint("tool", i), InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
			}
			r.SetBackend(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless}))
			report, text := r.check()
			assert.True(t, report.Usable)
			assert.Empty(t, report.Problems)
			assert.Equal(t, map[bool]string{false: sessionVersion, true: protocol.FirstStatelessVersion}[stateless], report.ProtocolVersion)
			assert.Equal(t, "sdk 2", report.Server)
			assert.Equal(t, !stateless, *report.Sessions)
			assert.Equal(t, 5, *report.Tools)
			assert.Contains(t, text, "SSE without event ids")
		})
	}
}

func TestServersThatWork(t *testing.T) {
	for name, test := range map[string]struct {
		method string
		fault  mcptest.Fault
		want   string
		remedy string // "" if there is no problem
	}{
		"POST only":             {"GET", mcptest.ErrorPage(405), "405 Method Not Allowed", ""},
		"GET withheld":          {"GET", mcptest.Hang, "headers withheld", "--post-only"},
		"GET gets a page":       {"GET", mcptest.ErrorPage(200), "200 OK, with text/html", "--post-only"},
		"GET dropped":           {"GET", mcptest.Drop, "failed: ", "--post-only"},
		"probe gets 500":        {protocol.Discover, mcptest.ErrorPage(500), "server/discover got 500", "--protocol-version 2025-11-25"},
		"probe hangs":           {protocol.Discover, mcptest.Hang, "server/discover got no answer", "--protocol-version 2025-11-25"},
		"probe is unknown":      {protocol.Discover, mcptest.RPCError(500, "$id", -32601, "Method not found"), "2025-11-25", ""},
		"initialized refused":   {protocol.Initialized, mcptest.ErrorPage(400), "notifications/initialized got 400", newClient},
		"event ids":             {protocol.ListTools, mcptest.Stream("id: 1\r\ndata:\r\n\r\nid: 2\r\ndata: {\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{}}\r\n\r\n"), "SSE with event ids", ""},
		"wrong content type":    {protocol.Initialize, mcptest.Respond(200, "text/plain", "\ufeff$answer"), `content type "text/plain"`, newClient},
		"unknown session, 400":  {protocol.ListTools, onUnknownSession(mcptest.RPCError(400, "null", -32000, "No valid session")), `400 Bad Request, error -32000 "No valid session"`, newClient},
		"unknown session, 500":  {protocol.ListTools, onUnknownSession(mcptest.ErrorPage(500)), "cannot be recovered", "No flag helps"},
		"unknown session taken": {protocol.ListTools, result(`{"tools":[]}`), "accepted", ""},
		"unknown session, 429":  {protocol.ListTools, onUnknownSession(mcptest.ErrorPage(429)), "429", ""},
		"no list":               {protocol.ListTools, mcptest.RPCError(200, "$id", -32601, "Method not found"), "does not know tools/list", "No flag helps"},
		"endless pages":         {protocol.ListTools, result(`{"tools":[],"nextCursor":"more"}`), "has not ended", "No flag helps"},
		"a name with escapes":   {protocol.Initialize, result(`{"protocolVersion":"2025-03-26","serverInfo":{"name":"a\u001b[2J\nb ` + querySecret + `"}}`), "a [2J b [redacted]", "--post-only"},
		"a second a request":    {mcptest.Any, mcptest.After(time.Second, mcptest.Pass), "1000.0 ms", ""},
		"DELETE hangs":          {"DELETE", mcptest.Hang, "2025-11-25", ""},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.Always(test.method, test.fault)
				report, text := r.check()
				assert.True(t, report.Usable, text)
				assert.Contains(t, text, test.want)
				assert.Contains(t, text, test.remedy)
				assert.Equal(t, test.remedy == "", len(report.Problems) == 0, text)
			})
		})
	}
}

func TestServersThatCannotWork(t *testing.T) {
	for name, test := range map[string]struct {
		method       string
		fault        mcptest.Fault
		want, remedy string
	}{
		"a web page":       {mcptest.Any, mcptest.ErrorPage(200), "200 OK with HTML", "--header"},
		"a wrong path":     {mcptest.Any, mcptest.ErrorPage(404), "404 Not Found", "URL's path"},
		"other JSON":       {mcptest.Any, mcptest.Respond(200, mcptest.JSON, `{"ok":true}`), "not MCP", "URL's path"},
		"no version":       {protocol.Initialize, result(`{}`), "without a protocol version", "URL's path"},
		"down":             {mcptest.Any, mcptest.ErrorPage(503), "503 Service Unavailable", "--retry-window"},
		"rate limited":     {mcptest.Any, mcptest.ErrorPage(429).With("Retry-After", "20"), "429", "--retry-window"},
		"a bot filter":     {mcptest.Any, mcptest.ErrorPage(403), "403 Forbidden with HTML", "--header"},
		"silent":           {mcptest.Any, mcptest.Hang, "initialize got no answer", "--attempt-timeout"},
		"dropping":         {mcptest.Any, mcptest.Drop, "initialize failed", "Check the URL"},
		"a login":          {mcptest.Any, mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"), "needed; none is stored", "resilientmcp login http://mcp.test/mcp`"},
		"a login for list": {protocol.ListTools, mcptest.ErrorPage(401).With("WWW-Authenticate", "Bearer"), "tools/list got 401", "resilientmcp login"},
		"another origin":   {mcptest.Any, redirect(307, "http://other.test/mcp?key="+querySecret), "307 to http://other.test/mcp", "use its URL"},
		"POST becomes GET": {mcptest.Any, redirect(302, "/in"), "302 to http://mcp.test/in", "use its URL"},
		"a refusal":        {protocol.Initialize, mcptest.RPCError(200, "$id", -32602, "Unsupported version for "+querySecret), "Unsupported version", "--protocol-version"},
		"lists are cut":    {protocol.ListTools, mcptest.CutStream, "tools/list failed", "No flag helps"},
		"lists fail":       {protocol.ListTools, mcptest.ErrorPage(502), "tools/list got 502", "--retry-window"},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(t *testing.T, r *rig) {
				r.Always(test.method, test.fault)
				report, text := r.check()
				assert.False(t, report.Usable)
				assert.Contains(t, text, test.want)
				assert.Contains(t, text, test.remedy)
				assert.Empty(t, r.server.Sessions(), "a session was left open")
				for _, req := range r.Seen(mcptest.Any) {
					assert.Equal(t, "mcp.test", req.Host)
				}
			})
		})
	}
}

func TestNothingListens(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.network.Down()
		report, text := r.check()
		assert.False(t, report.Usable)
		assert.Contains(t, text, "refused")
	})
}

func TestOldTransport(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always("GET", mcptest.Stream(": hello\n\nevent: endpoint\ndata: /messages\n\n").Then(mcptest.Hang))
		r.Always(mcptest.Any, mcptest.ErrorPage(405))
		r.options.Mode = httpsse.HTTPOnly
		report, text := r.check()
		assert.False(t, report.Usable)
		assert.Contains(t, text, "HTTP+SSE")
		assert.Contains(t, text, "--transport http-first")
	})
}

func TestPassingFaultIsMendedAndReported(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Next(protocol.Initialize, mcptest.ErrorPage(503))
		report, text := r.check()
		assert.True(t, report.Usable)
		assert.Contains(t, text, "initialize got 503")
	})
}

func TestRedirectIsFollowedAndReported(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always("/mcp", redirect(307, "/mcp/?api_key="+querySecret))
		report, _ := r.check()
		assert.True(t, report.Usable)
		assert.Empty(t, report.Problems)
		assert.Equal(t, []string{"307 to http://mcp.test/mcp/"}, report.Redirects)
		assert.Empty(t, r.server.Sessions(), "a session was left open")
	})
}

func TestOpenStreamBlocksRequests(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always("GET", func(w http.ResponseWriter, req *mcptest.Request) {
			r.Always(protocol.ListTools, mcptest.Hang)
			req.Forward(w)
		})
		_, text := r.check()
		assert.Contains(t, text, "no answer while the listening stream is open")
		assert.Contains(t, text, "--post-only")
	})
}

func TestAffinity(t *testing.T) {
	for want, setsCookie := range map[string]bool{"none: 4 of 8": false, "by cookie": true} {
		withRig(t, func(t *testing.T, r *rig) {
			var replicas [2]mcptest.Server
			var turn atomic.Int64
			r.SetBackend(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				replica := turn.Add(1) % 2
				if cookie, err := req.Cookie("replica"); err == nil {
					replica = int64(cookie.Value[0] - '0')
				} else if setsCookie {
					w.Header().Set("Set-Cookie", fmt.Sprint("replica=", replica))
				}
				replicas[replica].ServeHTTP(w, req)
			}))
			report, text := r.check()
			assert.True(t, report.Usable, text)
			assert.Contains(t, report.Affinity, want)
			assert.Contains(t, report.Get, "a listening stream")
			assert.Len(t, report.Problems, 1)
		})
	}
}

type bearer struct{ http.RoundTripper }

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+mcptest.Secret)
	return b.RoundTripper.RoundTrip(req)
}

func TestLoginThatWorks(t *testing.T) {
	for want, arrange := range map[string]func(*Options){
		"needed; the stored login works":         func(o *Options) { o.Authorized = bearer{o.Base} },
		"needed; the Authorization header works": func(o *Options) { o.Header.Set("Authorization", "Bearer "+mcptest.Secret) },
	} {
		withRig(t, func(t *testing.T, r *rig) {
			r.Always(mcptest.Any, func(w http.ResponseWriter, req *mcptest.Request) {
				token := req.Header.Get("Authorization")
				if token == "" {
					mcptest.ErrorPage(401)(w, req)
					return
				}
				onUnknownSession(mcptest.RPCError(404, "null", -32001, "No session for "+token))(w, req)
			})
			arrange(&r.options)
			report, _ := r.check()
			assert.Equal(t, want, report.Login)
			assert.Empty(t, report.Problems)
		})
	}
}

func TestFlagsThatAreAdvisedEndTheirProblems(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always("GET", mcptest.Hang)
		r.Always(protocol.Discover, mcptest.Hang)
		r.options.POSTOnly = true
		r.options.Transport = []resilientmcp.Option{resilientmcp.WithPOSTOnly(nil), resilientmcp.WithProtocolVersion("2025-03-26", nil)}
		report, _ := r.check()
		assert.Empty(t, report.Problems)
		assert.Equal(t, "2025-03-26", report.ProtocolVersion)
		assert.Empty(t, r.Seen("GET"))
		assert.Empty(t, r.Seen("DELETE"))
	})
}

func TestPrivateAuthority(t *testing.T) {
	server := httptest.NewUnstartedServer(new(mcptest.Server))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	endpoint, err := url.Parse(server.URL)
	require.NoError(t, err)

	report := Run(t.Context(), Options{URL: endpoint, Base: new(http.Transport)})
	require.Len(t, report.Problems, 1)
	assert.Equal(t, "--ca-file FILE", report.Problems[0].Flag)
	assert.True(t, Run(t.Context(), Options{URL: endpoint, Base: server.Client().Transport}).Usable)
}

func TestReplyToANotificationMayStayOpen(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Always("notifications/initialized", mcptest.Stream("").Then(mcptest.Hang).Late())
		report, text := r.check()
		assert.True(t, report.Usable, text)
	})
}

type unrenewable struct{}

func (unrenewable) RoundTrip(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, fmt.Errorf("%w: %w", login.ErrNotRenewed, req.Context().Err())
}

func TestSilentAuthorizationServerIsNamed(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.options.Authorized = unrenewable{}
		_, text := r.check()
		assert.Contains(t, text, "The fault lies with the authorization server")
	})
}

func TestToolsAreCountedPastAnEmptyCursor(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.Next("tools/list", result(`{"tools":[{"name":"a"}],"nextCursor":""}`), result(`{"tools":[{"name":"b"}]}`))
		report, _ := r.check()
		assert.Equal(t, 2, *report.Tools)
	})
}
