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
		retrying.RetryMax = 5                          // to outlast the redeploy, as its default waits would
		return retrying.StandardClient()
	}},
	{"resilientmcp", func(c *http.Client) *http.Client {
		return resilientmcp.NewClient(c.Transport, resilientmcp.WithStatelessTools())
	}},
}

// A result is what one contender achieved in one scenario.
type result struct {
	reads, toolCalls int // that succeeded
	ranTwice         int
	sessionsLost     int
}

// measure runs every trial, and returns the results by scenario and contender.
func measure(ctx context.Context) ([][]result, error) {
	results := make([][]result, len(scenarios))
	errs := make([]error, len(scenarios)*len(contenders))
	var trials sync.WaitGroup
	for i, sc := range scenarios {
		results[i] = make([]result, len(contenders))
		for j, c := range contenders {
			trials.Go(func() { results[i][j], errs[i*len(contenders)+j] = runTrial(ctx, sc, c) })
		}
	}
	trials.Wait()
	return results, errors.Join(errs...)
}

// A trial is one contender in one scenario, against a server of its own.
type trial struct {
	server *server
	client *http.Client

	mu sync.Mutex // for calls that overlap
	result
}

func runTrial(ctx context.Context, sc scenario, c contender) (result, error) {
	s := startServer(&mcp.StreamableHTTPOptions{Stateless: sc.stateless})
	defer s.Close()
	t := &trial{server: s, client: c.wrap(s.Client())}
	err := sc.play(ctx, t)
	if err != nil {
		return result{}, fmt.Errorf("%s, %s: %w", sc.name, c.name, err)
	}
	t.ranTwice = s.ranTwice()
	return t.result, nil
}

func (t *trial) connect(ctx context.Context) (*mcp.ClientSession, error) {
	transport := &mcp.StreamableClientTransport{Endpoint: t.server.URL, HTTPClient: t.client}
	return mcp.NewClient(identity, nil).Connect(ctx, transport, nil)
}

const callTimeout = 15 * time.Second

// read reads the menu, and counts that if it succeeds.
func (t *trial) read(ctx context.Context, session *mcp.ClientSession) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := session.ReadResource(ctx, &mcp.ReadResourceParams{URI: menuURI})
	if err != nil {
		return false
	}
	t.reads++
	return true
}

// charge calls the tool, and counts that if it succeeds.
func (t *trial) charge(ctx context.Context, session *mcp.ClientSession, o order) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	res, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "charge", Arguments: o})
	if err != nil || res.IsError {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.toolCalls++
	return true
}
