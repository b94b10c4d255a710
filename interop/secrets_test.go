package interop

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const apiKey = mcptest.Secret + "-of-the-client"

var constructors = map[string]func(base http.RoundTripper) *http.Client{
	"NewClient": func(base http.RoundTripper) *http.Client { return resilientmcp.NewClient(base) },
	"WrapClient": func(base http.RoundTripper) *http.Client {
		return resilientmcp.WrapClient(&http.Client{Transport: base})
	},
	"NewTransport": func(base http.RoundTripper) *http.Client {
		return &http.Client{Transport: resilientmcp.NewTransport(base)}
	},
}

// The network in memory leads this host to the same gateway, which records what it gets.
var redirectElsewhere = mcptest.ErrorPage(http.StatusTemporaryRedirect).With("Location", "http://other.test/mcp?key="+apiKey)

func (r rig) seenElsewhere() []*mcptest.Request {
	return slices.DeleteFunc(r.Seen(mcptest.Any), func(req *mcptest.Request) bool { return req.Host != "other.test" })
}

// eachKeyedURL is each with a key in the URL's query, and a client from each constructor.
func eachKeyedURL(t *testing.T, run func(*testing.T, rig, *http.Client)) {
	for name, construct := range constructors {
		t.Run(name, func(t *testing.T) {
			each(t, protocols, func(t *testing.T, r rig) {
				r.url += "?key=" + apiKey
				run(t, r, construct(r.base))
			})
		})
	}
}

func requireFailureWithoutKey(t *testing.T, err error) {
	t.Helper()
	require.Error(t, err)
	require.NotContains(t, fmt.Sprintf("%v %+v", err, err), apiKey)
}

func (r rig) failHandshake(fault mcptest.Fault) {
	r.Always("server/discover", fault)
	r.Always("initialize", fault)
}

func TestFailedConnectHidesKey(t *testing.T) {
	for name, fail := range map[string]func(rig, *http.Client){
		"refused connection": func(r rig, _ *http.Client) { r.Down() },
		"redirect":           func(r rig, _ *http.Client) { r.Always(mcptest.Any, redirectElsewhere) },
		"deadline":           func(r rig, _ *http.Client) { r.failHandshake(mcptest.Hang) },
		"client's timeout": func(r rig, c *http.Client) {
			c.Timeout = time.Second
			r.failHandshake(mcptest.Hang)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachKeyedURL(t, func(t *testing.T, r rig, c *http.Client) {
				fail(r, c)
				_, err := r.sdk.connect(r.ctx, r.url, r.expects, c, r.heard)
				requireFailureWithoutKey(t, err)
				assert.Empty(t, r.seenElsewhere())
			})
		})
	}
}

func TestRefusedCallHidesKey(t *testing.T) {
	eachKeyedURL(t, func(t *testing.T, r rig, c *http.Client) {
		r.connectWith(c)
		r.cutAll()
		r.Down()
		failed := r.work()
		requireFailureWithoutKey(t, failed.err)
		requireFailureWithoutKey(t, failed.outcome.Err)

		r.Up()
		r.requireSameSession()
	})
}

func TestRedirectedCallHidesKey(t *testing.T) {
	eachKeyedURL(t, func(t *testing.T, r rig, c *http.Client) {
		r.connectWith(c)
		r.Next("tools/call", redirectElsewhere)
		requireFailureWithoutKey(t, r.work().err)
		assert.Empty(t, r.seenElsewhere())
		r.requireSameSession()
	})
}

func TestEndedContextHidesKey(t *testing.T) {
	for want, end := range map[error]func(context.Context) (context.Context, context.CancelFunc){
		context.DeadlineExceeded: func(ctx context.Context) (context.Context, context.CancelFunc) {
			return context.WithTimeout(ctx, time.Second)
		},
		context.Canceled: func(ctx context.Context) (context.Context, context.CancelFunc) {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(time.Second, cancel)
			return ctx, cancel
		},
	} {
		t.Run(want.Error(), func(t *testing.T) {
			eachKeyedURL(t, func(t *testing.T, r rig, c *http.Client) {
				r.connectWith(c)
				r.Next("tools/call", mcptest.Hang)
				ctx, cancel := end(r.ctx)
				defer cancel()

				_, err := r.call(ctx, "work", arguments{})
				requireFailureWithoutKey(t, err)
				if !hidesEndedContext(err) {
					require.ErrorIs(t, err, want)
				}
				r.requireSameSession()
			})
		})
	}
}

func TestClientTimeoutHidesKey(t *testing.T) {
	eachKeyedURL(t, func(t *testing.T, r rig, c *http.Client) {
		c.Timeout = 5 * time.Second
		r.connectWith(c)
		r.Next("tools/call", mcptest.Hang)

		start := time.Now()
		requireFailureWithoutKey(t, r.work().err)
		assert.Less(t, time.Since(start), 2*c.Timeout)
		r.requireSameSession()
	})
}

// http.Client copies to another host the headers that it does not know as secret. Of
// the two SDKs, only mcp-go has an option for headers.
func TestKeyInHeaderFollowsNoRedirect(t *testing.T) {
	connect := func(r rig, httpClient *http.Client) error {
		r.Next(mcptest.Any, redirectElsewhere)
		c, err := client.NewStreamableHttpClient(r.url,
			transport.WithHTTPBasicClient(httpClient), transport.WithHTTPHeaders(map[string]string{"X-Api-Key": apiKey}))
		require.NoError(r.t, err)
		defer c.Close()
		require.NoError(r.t, c.Start(r.ctx))
		_, err = c.Initialize(r.ctx, mcp.InitializeRequest{})
		return err
	}
	t.Run("bare", func(t *testing.T) {
		withRig(t, mcpGo, protocols[len(protocols)-1], func(t *testing.T, r rig) {
			require.NoError(t, connect(r, r.bare()))
			require.NotEmpty(t, r.seenElsewhere())
			assert.Equal(t, apiKey, r.seenElsewhere()[0].Header.Get("X-Api-Key"))
		})
	})
	for name, construct := range constructors {
		t.Run(name, func(t *testing.T) {
			withRig(t, mcpGo, protocols[len(protocols)-1], func(t *testing.T, r rig) {
				r.Always(mcptest.Any, redirectElsewhere)
				require.Error(t, connect(r, construct(r.base)))
				assert.Empty(t, r.seenElsewhere())
			})
		})
	}
}
