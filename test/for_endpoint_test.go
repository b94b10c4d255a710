package test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/stretchr/testify/assert"
)

// after503 reports whether a read survives one 503.
func after503(c *client) bool {
	c.Next("resources/read", page(503))
	return c.read().ok()
}

func TestForEndpointTakesAnyOption(t *testing.T) {
	var events, reports atomic.Int64
	var log bytes.Buffer
	for name, tc := range map[string]struct {
		option  resilientmcp.Option
		applies func(*client) bool
	}{
		"WithRepeatableTools": {resilientmcp.WithRepeatableTools("write"), func(c *client) bool { return c.resent("write") }},
		"WithRepeatableToolsFunc": {
			resilientmcp.WithRepeatableToolsFunc(func(*url.URL, string) bool { return true }),
			func(c *client) bool { return c.resent("write") },
		},
		"WithTrustedToolHints": {resilientmcp.WithTrustedToolHints(), func(c *client) bool { return c.list().ok() && c.resent("read") }},
		"WithBackOff": {
			resilientmcp.WithBackOff(func() backoff.BackOff { return &backoff.StopBackOff{} }),
			func(c *client) bool { return !after503(c) },
		},
		"WithCheckRetry": {
			resilientmcp.WithCheckRetry(func(context.Context, *http.Response, error) (bool, error) { return false, nil }),
			func(c *client) bool { return !after503(c) },
		},
		"WithAttemptTimeout": {resilientmcp.WithAttemptTimeout(time.Second), func(c *client) bool {
			c.Next("tools/call", after(time.Minute, pass))
			return !c.write().ok()
		}},
		"WithMaxMessageSize": {resilientmcp.WithMaxMessageSize(1 << 10), func(c *client) bool { return !c.tool("write", strings.Repeat("k", 2<<10)).ok() }},
		"WithPOSTOnly": {resilientmcp.WithPOSTOnly(nil), func(c *client) bool {
			c.delete()
			return c.last(mcptest.Any).Name != http.MethodDelete
		}},
		"WithProtocolVersion": {resilientmcp.WithProtocolVersion(version, nil), func(c *client) bool { return !c.with("Mcp-Session-Id", "").discover().ok() }},
		"WithProtocolFallback": {resilientmcp.WithProtocolFallback(), func(c *client) bool {
			c = c.with("Mcp-Session-Id", "")
			c.Next("server/discover", page(501))
			return !c.discover().ok() && c.initialize().ok()
		}},
		"WithoutSessionRecovery": {resilientmcp.WithoutSessionRecovery(), func(c *client) bool {
			c.forget()
			return c.read().status == 404
		}},
		"WithStatefulTools": {resilientmcp.WithStatefulTools(), func(c *client) bool {
			c.forget()
			return c.read().ok() && !c.write().ok()
		}},
		"WithStatelessTools": {resilientmcp.WithStatelessTools(), func(c *client) bool {
			c.write()
			c.forget()
			return c.read().ok() && c.write().ok()
		}},
		"WithRepeatGuard": {resilientmcp.WithRepeatGuard(time.Minute), func(c *client) bool {
			c.Next("tools/call", page(500))
			c.write().failed()
			return !c.write().ok()
		}},
		"WithRetryWindow": {resilientmcp.WithRetryWindow(time.Minute), func(c *client) bool {
			c.outageFor(30*time.Second, page(503))
			defer elapse(time.Minute)
			return c.read().ok()
		}},
		"WithResumeTimeout": {resilientmcp.WithResumeTimeout(time.Second), func(c *client) bool {
			c.Next("tools/call", cutAfterID)
			c.Next("GET", after(2*time.Second, theRest))
			return !c.write().ok()
		}},
		"WithTrustedGateways": {resilientmcp.WithTrustedGateways(), func(c *client) bool {
			c.Next("tools/call", mcptest.EnvoyNoUpstream)
			return c.write().ok()
		}},
		"WithName": {resilientmcp.WithName("orders"), func(c *client) bool {
			return after503(c) && strings.Contains(c.logged(), "server=orders")
		}},
		"WithObserver": {
			resilientmcp.WithObserver(func(context.Context, resilientmcp.Event) { events.Add(1) }),
			func(c *client) bool { return after503(c) && events.Swap(0) > 0 },
		},
		"WithRequestObserver": {
			resilientmcp.WithRequestObserver(func(context.Context, resilientmcp.Report) { reports.Add(1) }),
			func(*client) bool { return reports.Swap(0) > 0 },
		},
		"WithLogger": {resilientmcp.WithLogger(slog.New(slog.NewTextHandler(&log, nil))), func(c *client) bool {
			defer log.Reset()
			return after503(c) && log.Len() > 0
		}},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			assert.False(t, tc.applies(r.client().at(origin+"/b").connect()))
			assert.True(t, tc.applies(r.client().at(origin+"/a").connect()))
		}, resilientmcp.ForEndpoint(under("/a"), tc.option))
	}
}

func TestLaterOptionsWin(t *testing.T) {
	timeout := func(seconds time.Duration) resilientmcp.Option {
		return resilientmcp.WithAttemptTimeout(seconds * time.Second)
	}
	forEndpoint := resilientmcp.ForEndpoint
	for name, tc := range map[string]struct {
		opts    []resilientmcp.Option
		seconds []float64 // at /a/1, /a/2 and /b, where 60 is no timeout
	}{
		"the narrow one last":  {[]resilientmcp.Option{timeout(1), forEndpoint(under("/a"), timeout(2))}, []float64{2, 2, 1}},
		"the broad one last":   {[]resilientmcp.Option{forEndpoint(under("/a"), timeout(2)), timeout(1)}, []float64{1, 1, 1}},
		"two that overlap":     {[]resilientmcp.Option{forEndpoint(under("/a"), timeout(1)), forEndpoint(under("/a/2"), timeout(2))}, []float64{1, 2, 60}},
		"within one":           {[]resilientmcp.Option{forEndpoint(under("/a"), timeout(1), timeout(2))}, []float64{2, 2, 60}},
		"back to the default":  {[]resilientmcp.Option{timeout(1), forEndpoint(under("/b"), timeout(0))}, []float64{1, 1, 60}},
		"nested":               {[]resilientmcp.Option{forEndpoint(under("/a"), timeout(1), forEndpoint(under("/a/2"), timeout(2)))}, []float64{1, 2, 60}},
		"nested, both must do": {[]resilientmcp.Option{forEndpoint(under("/a"), forEndpoint(under("/b"), timeout(2)))}, []float64{60, 60, 60}},
		"nil matches all":      {[]resilientmcp.Option{forEndpoint(nil, resilientmcp.Option{}, timeout(1)), forEndpoint(under("/a"))}, []float64{1, 1, 1}},
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			r.Always("tools/call", after(time.Minute, pass))
			var seconds []float64
			for _, path := range []string{"/a/1", "/a/2", "/b"} {
				seconds = append(seconds, r.client().stateless().at(origin+path).write().took.Seconds())
			}
			assert.Equal(t, tc.seconds, seconds)
		}, tc.opts...)
	}
}

func TestOptionsThatAddUpDoNotLeakBetweenEndpoints(t *testing.T) {
	repeatable := resilientmcp.WithRepeatableTools
	test(t, func(t *testing.T, r *rig) {
		for range 2 {
			for _, path := range []string{"a", "b"} {
				c := r.client().stateless().at(origin + "/" + path)
				for _, tool := range []string{"all", "a", "b"} {
					assert.Equal(t, tool == "all" || tool == path, c.resent(tool), "%s at /%s", tool, path)
					c.write().succeeded()
				}
			}
		}
	}, repeatable("x"), repeatable("y"), repeatable("all"),
		resilientmcp.ForEndpoint(under("/a"), repeatable("a")), resilientmcp.ForEndpoint(under("/b"), repeatable("b")))
}

func TestACallKeepsThePolicyThatItBeganWith(t *testing.T) {
	var matches atomic.Bool
	test(t, func(t *testing.T, r *rig) {
		c := r.connect()
		matches.Store(true)
		r.Next("tools/call", after(time.Second, page(502)), page(502))
		call := start(c.write)
		matches.Store(false)
		call().succeeded()
		assert.False(t, c.resent("write"))
	}, resilientmcp.ForEndpoint(func(*url.URL) bool { return matches.Load() }, resilientmcp.WithRepeatableTools("write")))
}
