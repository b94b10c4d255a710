package examples_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mark3labs/mcp-go/client"
	mcptransport "github.com/mark3labs/mcp-go/client/transport"
	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/otelresilientmcp"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"golang.org/x/oauth2"
)

// These tests hold the package comment of otelresilientmcp to what it says about
// the order of transports.

// A layer is one transport of a stack.
type layer func(*stack, http.RoundTripper) http.RoundTripper

func resilient(_ *stack, base http.RoundTripper) http.RoundTripper {
	return resilientmcp.NewClient(base, otelresilientmcp.Observe()).Transport
}

func authorized(s *stack, base http.RoundTripper) http.RoundTripper {
	return &oauth2.Transport{Source: s, Base: base}
}

func traced(s *stack, base http.RoundTripper) http.RoundTripper {
	return otelhttp.NewTransport(base, otelhttp.WithTracerProvider(s.tracers))
}

var advised = []layer{resilient, authorized, traced}

const tokenWait = time.Second

// A stack is a go-sdk session over some layers, on a fake clock and network.
type stack struct {
	mcptest.Gateway
	session *mcp.ClientSession
	spans   *tracetest.SpanRecorder
	tracers *sdktrace.TracerProvider
	expired atomic.Bool
}

// Token takes a while, and gives "old" until that has expired.
func (s *stack) Token() (*oauth2.Token, error) {
	time.Sleep(tokenWait)
	if s.expired.Load() {
		return &oauth2.Token{AccessToken: "new"}, nil
	}
	return &oauth2.Token{AccessToken: "old"}, nil
}

// withStack runs test over the layers, of which the first is outermost.
func withStack(t *testing.T, layers []layer, prepare func(*stack), test func(*testing.T, *stack)) {
	bubble.Test(t, func(t *testing.T) {
		s := &stack{spans: tracetest.NewSpanRecorder()}
		s.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
		s.SetBackend(new(mcptest.Server))
		s.Always("server/discover", mcptest.RPCError(http.StatusOK, "$id", -32601, "method not found"))
		prepare(s)
		network := mcptest.NewNetwork(s)
		defer network.Down()

		var transport http.RoundTripper = network.Transport()
		for i := range layers {
			transport = layers[len(layers)-1-i](s, transport)
		}
		s.session = connect(t.Context(), "http://mcp.test", &http.Client{Transport: transport})
		defer s.session.Close()
		test(t, s)
	})
}

// describe returns a span's name, status, duration and events.
func describe(span sdktrace.ReadOnlySpan) string {
	text := span.Name()
	for _, attr := range span.Attributes() {
		if attr.Key == "http.response.status_code" {
			text += fmt.Sprint(" ", attr.Value.AsInt64())
			if span.EndTime().Sub(span.StartTime()) >= tokenWait {
				text += " slow"
			}
		}
	}
	for _, event := range span.Events() {
		text += " " + event.Name
	}
	return text
}

func TestOrderDecidesSpans(t *testing.T) {
	const events = " resilientmcp.resend resilientmcp.failure"
	for name, tt := range map[string]struct {
		layers []layer
		want   []string
	}{
		"advised":               {advised, []string{"caller" + events, "HTTP POST 429", "HTTP POST 503"}},
		"otelhttp above oauth2": {[]layer{resilient, traced, authorized}, []string{"caller" + events, "HTTP POST 429 slow", "HTTP POST 503 slow"}},
		"otelhttp outermost":    {[]layer{traced, resilient, authorized}, []string{"caller", "HTTP POST 200 slow" + events}},
	} {
		t.Run(name, func(t *testing.T) {
			faults := func(s *stack) {
				s.Next("tools/call", mcptest.ErrorPage(http.StatusTooManyRequests), mcptest.ErrorPage(http.StatusServiceUnavailable))
			}
			withStack(t, tt.layers, faults, func(t *testing.T, s *stack) {
				ctx, caller := s.tracers.Tracer("test").Start(t.Context(), "caller")
				_, err := s.session.CallTool(ctx, &mcp.CallToolParams{Name: "write"})
				require.ErrorContains(t, err, "503")
				caller.End()
				synctest.Wait()

				var got []string
				for _, span := range s.spans.Ended() {
					if span.SpanContext().TraceID() == caller.SpanContext().TraceID() {
						got = append(got, describe(span))
					}
				}
				assert.ElementsMatch(t, tt.want, got)
			})
		})
	}
}

// oauth2.Transport adds its token to every request, a redirected one too. So only
// the client's redirect policy keeps the token from another origin.
func TestAdvisedStackKeepsItsTokenFromOtherOrigins(t *testing.T) {
	elsewhere, sent := resilientmcptest.NewGateway(t, newShop), new(atomic.Value)
	home := resilientmcptest.NewGateway(t, func() http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent.Store(r.Header.Get("Authorization"))
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		})
	})

	tokens := oauth2.StaticTokenSource(&oauth2.Token{AccessToken: mcptest.Secret})
	base := &oauth2.Transport{Source: tokens, Base: otelhttp.NewTransport(resilientmcp.NewBaseTransport())}
	httpClient := resilientmcp.NewClient(base, otelresilientmcp.Observe())

	c, err := client.NewStreamableHttpClient(home.URL, mcptransport.WithHTTPBasicClient(httpClient))
	require.NoError(t, err)
	defer c.Close()
	require.NoError(t, c.Start(t.Context()))
	_, err = c.Initialize(t.Context(), mcpgo.InitializeRequest{})

	require.ErrorContains(t, err, "redirect")
	assert.Equal(t, "Bearer "+mcptest.Secret, sent.Load())
	assert.Zero(t, elsewhere.Requests(mcptest.Any))
}

func TestOrderDecidesTokens(t *testing.T) {
	// The token expires while the server fails.
	expireAnd := func(s *stack, fault mcptest.Fault) mcptest.Fault {
		return func(w http.ResponseWriter, r *mcptest.Request) {
			s.expired.Store(true)
			fault(w, r)
		}
	}
	for _, hidden := range []struct {
		name, failing, again string
		fault                mcptest.Fault
		losesSession         bool
	}{
		{"resend", "tools/list", "tools/list", mcptest.ErrorPage(http.StatusServiceUnavailable), false},
		{"reconnect", http.MethodGet, http.MethodGet, mcptest.Stream(": hello\n\n").Then(mcptest.Drop), false},
		{"recovery", "tools/list", "initialize", mcptest.Pass, true},
	} {
		for name, order := range map[string]struct {
			layers []layer
			want   string
		}{
			"advised":          {advised, "Bearer new"},
			"oauth2 outermost": {[]layer{authorized, resilient, traced}, "Bearer old"},
		} {
			t.Run(hidden.name+"/"+name, func(t *testing.T) {
				faults := func(s *stack) { s.Next(hidden.failing, expireAnd(s, hidden.fault)) }
				withStack(t, order.layers, faults, func(t *testing.T, s *stack) {
					if hidden.losesSession {
						s.SetBackend(new(mcptest.Server))
					}
					_, err := s.session.ListTools(t.Context(), nil)
					require.NoError(t, err)
					time.Sleep(time.Minute) // on the fake clock, for the reconnect

					seen := s.Seen(hidden.again)
					require.Len(t, seen, 2)
					assert.Equal(t, "Bearer old", seen[0].Header.Get("Authorization"))
					assert.Equal(t, order.want, seen[1].Header.Get("Authorization"))
				})
			})
		}
	}
}
