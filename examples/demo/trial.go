package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// A contender is a way to make the SDK's HTTP client from a plain one.
type contender struct {
	name string
	wrap func(*http.Client) *http.Client
}

var contenders = []contender{
	{"net/http", func(c *http.Client) *http.Client { return c }},
	{"go-retryablehttp", func(c *http.Client) *http.Client {
		retrying := retryablehttp.NewClient()
		retrying.HTTPClient, retrying.Logger = c, nil
		retrying.RetryWaitMin = 150 * time.Millisecond // as resilientmcp's, to keep the demo short
		return retrying.StandardClient()
	}},
	{"resilientmcp", func(c *http.Client) *http.Client {
		return resilientmcp.NewClient(c.Transport, resilientmcp.WithTrustedGateways())
	}},
}

// A scenario is a row of calls: reads at even places, and tool calls at odd ones.
type scenario struct {
	name  string
	calls int

	// prepare sets up the faults for one call. They depend on its place alone, so
	// every contender meets the same ones, however often it resends.
	prepare func(s *server, call int)
}

var scenarios = []scenario{
	{"10% mixed faults", 400, func(s *server, call int) {
		s.gateway.Always(mcptest.Any, mcptest.Mixed(uint64(call), 0.1))
	}},
	{"a cut stream", 20, func(s *server, call int) {
		if call == 10 {
			s.gateway.Next("resources/read", mcptest.CutStream)
		}
	}},
	{"a server restart", 20, func(s *server, call int) {
		if call == 10 {
			s.restart()
		}
	}},
	{"a redeploy", 20, func(s *server, call int) {
		if call == 11 {
			s.redeploy()
		}
	}},
}

// A result is what one contender achieved in one scenario.
type result struct {
	reads, toolCalls int // that succeeded
	ranTwice         int
	sessionsLost     int
	protocol         string
}

// measure runs every trial, and returns the results by scenario and contender.
func measure(ctx context.Context) ([][]result, error) {
	results := make([][]result, len(scenarios))
	errs := make([]error, len(scenarios)*len(contenders))
	var trials sync.WaitGroup
	for i, sc := range scenarios {
		results[i] = make([]result, len(contenders))
		for j, c := range contenders {
			trials.Go(func() { results[i][j], errs[i*len(contenders)+j] = trial(ctx, sc, c) })
		}
	}
	trials.Wait()
	return results, errors.Join(errs...)
}

// trial runs a scenario against a server of its own. It replaces a session that
// has died, as a careful program would; otherwise every later call would fail too.
func trial(ctx context.Context, sc scenario, c contender) (r result, err error) {
	s := startServer()
	defer s.Close()
	transport := &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: c.wrap(s.Client())}

	for call := 0; call < sc.calls; {
		session, err := mcp.NewClient(identity, nil).Connect(ctx, transport, nil)
		if err != nil {
			return r, fmt.Errorf("%s, %s: %w", sc.name, c.name, err)
		}
		r.protocol = session.InitializeResult().ProtocolVersion
		for alive := true; alive && call < sc.calls; call++ {
			sc.prepare(s, call)
			ok := r.call(ctx, session, call)
			s.gateway.Mend()
			alive = ok || session.Ping(ctx, nil) == nil
			if !alive {
				r.sessionsLost++
			}
		}
		_ = session.Close() // a dead session reports its cause again
	}
	r.ranTwice = s.ranTwice()
	return r, nil
}

// call makes the call at that place, and counts it if it succeeds.
func (r *result) call(ctx context.Context, session *mcp.ClientSession, call int) bool {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if call%2 == 0 {
		_, err := session.ReadResource(ctx, &mcp.ReadResourceParams{URI: menuURI})
		if err != nil {
			return false
		}
		r.reads++
		return true
	}
	res, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "charge", Arguments: order{call}})
	if err != nil || res.IsError {
		return false
	}
	r.toolCalls++
	return true
}
