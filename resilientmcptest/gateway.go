// Package resilientmcptest lets a test show that a program survives a gateway's faults, and a
// redeploy of its MCP server. It imports no SDK.
//
//	gateway := resilientmcptest.NewGateway(t, newHandler)
//	session := connect(gateway.URL, resilientmcp.NewClient(gateway.Transport()))
//	gateway.Redeploy(3 * time.Second)
//
// Under [testing/synctest] a gateway works in memory, so an outage takes no real time.
package resilientmcptest

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A Gateway stands before an MCP server, and answers some requests in its place. Its methods name
// a request by its JSON-RPC method, by its HTTP method if it has none, or by its URL's path. The
// empty name is that of any request. A Gateway is safe for concurrent use.
type Gateway struct {
	// URL is the MCP endpoint, whose path is /mcp. The server gets other paths too.
	URL string

	faults     mcptest.Gateway
	deployment deployment
	transport  *watchedTransport
	stop       func()
}

// NewGateway starts a gateway on loopback or, in a synctest bubble, in memory. newHandler makes
// the MCP server, and is called anew for each redeploy.
//
// The end of the test closes the gateway. If t is nil, the caller must.
func NewGateway(t testing.TB, newHandler func() http.Handler) *Gateway {
	g := &Gateway{deployment: deployment{newHandler: newHandler, server: startServer(newHandler()), runs: map[string]int{}}}
	g.faults.SetBackend(&g.deployment)
	if isInBubble() {
		network := mcptest.NewNetwork(&g.faults)
		g.URL, g.transport, g.stop = "http://127.0.0.1/mcp", watch(network.Transport()), network.Down
	} else {
		front := httptest.NewServer(&g.faults)
		g.URL, g.transport = front.URL+"/mcp", watch(&http.Transport{MaxIdleConnsPerHost: 100})
		g.stop = func() { _ = front.Config.Close() }
	}
	if t != nil {
		t.Cleanup(g.Close)
	}
	return g
}

// isInBubble goes by the fake clock, which starts in 2000. It would stand still for good while a
// goroutine waits for a socket.
func isInBubble() bool { return time.Now().Year() < 2020 }

// Transport returns the base transport for the client under test. In a bubble, nothing else can
// reach the gateway.
func (g *Gateway) Transport() http.RoundTripper { return g.transport }

// Next gives each of the next requests with that name one of the faults, in order.
func (g *Gateway) Next(name string, faults ...Fault) {
	for _, f := range faults {
		g.faults.Next(name, f.answer())
	}
}

// Always gives the fault to each request with that name that no earlier Next or Always takes.
func (g *Gateway) Always(name string, f Fault) { g.faults.Always(name, f.answer()) }

// Mend drops the faults of Next and Always.
func (g *Gateway) Mend() { g.faults.Mend() }

// Redeploy stops the server, which loses its sessions and cuts all its streams. The gateway then
// answers 502 for the time of the outage, which may be zero, and after that a new server answers.
//
// Redeploy returns at the start of the outage, as soon as the clients that use [Gateway.Transport]
// have seen the cuts. So the next tool call of a session with a listening stream is held, every
// time. A subscription warns a client without sessions too, until a hold has proved needless, as
// one after an outage of zero does. A client with no stream gets no warning, here as in
// production: its next tool call fails as one that may have run.
func (g *Gateway) Redeploy(outage time.Duration) {
	g.transport.awaitListener()
	open := g.transport.openRequests()
	g.deployment.stop()
	awaitEnd(open)
	g.deployment.start(outage)
}

// Runs returns how many calls of the tool have reached a server, over all redeploys. A call
// that the server refuses with a 404, for a session that it does not know, does not count.
func (g *Gateway) Runs(tool string) int { return g.deployment.runsOf(tool) }

// Requests returns how many requests with that name have reached the gateway.
func (g *Gateway) Requests(name string) int { return len(g.faults.Seen(name)) }

// Close stops the server, and closes every connection.
func (g *Gateway) Close() {
	g.deployment.stop()
	g.stop()
	g.transport.CloseIdleConnections()
}
