package bench

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// poolOnly has resilientmcp's connections without its transport, to show which of
// the two a gain comes from.
var poolOnly = contender{"pool", resilientmcp.NewBaseTransport, unwrapped}

// BenchmarkNetwork times small calls over HTTP/1.1 and TLS through a relay. Each
// contender has the connection pool that its users get by default.
func BenchmarkNetwork(b *testing.B) {
	b.Run("1-at-a-time", func(b *testing.B) { overNetwork(b, 1) })
	b.Run("8-at-once", func(b *testing.B) { overNetwork(b, 8) })
}

// overNetwork times a burst of calls, until the last of them is answered.
func overNetwork(b *testing.B, calls int) {
	request, reply := toolCall(16), toolResult(16)
	server := serveTLS(b, reply)

	var ops []operation
	var relays []*relay
	for _, c := range append(slices.Clip(contenders), poolOnly) {
		relay := startRelay(b, server.Listener.Addr().String())
		base := c.newBase()
		trust(base, server.Certificate())
		b.Cleanup(base.CloseIdleConnections)
		client := &http.Client{Transport: c.wrap(base)}

		burst := func() {
			var wg sync.WaitGroup
			for range calls {
				wg.Go(func() {
					if post(b, client, "https://"+relay.Addr().String(), request) != len(reply) {
						b.Error("the reply changed")
					}
				})
			}
			wg.Wait()
		}
		burst() // every contender's first burst opens its connections
		relay.connections.Store(0)
		ops = append(ops, operation{c.name, burst})
		relays = append(relays, relay)
	}

	timeInTurns(b, 1, ops)
	for i, op := range ops {
		b.ReportMetric(float64(relays[i].connections.Load())/float64(b.N), op.contender+"-conns")
	}
}

// serveTLS starts a server that speaks only HTTP/1.1, and gives every request one reply.
func serveTLS(b *testing.B, reply []byte) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", mcptest.JSON)
		_, _ = w.Write(reply)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	b.Cleanup(server.Close)
	return server
}

// trust makes base accept cert, and keeps its other TLS settings.
func trust(base *http.Transport, cert *x509.Certificate) {
	if base.TLSClientConfig == nil {
		base.TLSClientConfig = &tls.Config{}
	}
	base.TLSClientConfig.RootCAs = x509.NewCertPool()
	base.TLSClientConfig.RootCAs.AddCert(cert)
}
