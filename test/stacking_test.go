package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/stretchr/testify/assert"
)

func TestTransportsCanBeStacked(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		r.wrap(resilientmcp.NewTransport(r.network.Transport()))
		c := r.connect()
		s := c.listen()

		r.Next("tools/call", page(504).Late(), cutStream)
		c.writeRunsOnce().failed()
		c.writeRunsOnce().failed()
		r.Next("resources/read", page(502))
		c.read().succeeded()

		r.restart()
		c.writeRunsOnce().succeeded()
		assert.Equal(t, 2, r.count("initialize"))
		r.server.Push(news("a"))
		elapse(time.Minute)
		assert.Equal(t, []string{"notifications/tools/list_changed", "a"}, s.got("method"))

		r.Always("resources/read", page(503))
		got := c.read()
		got.failed()
		assert.Less(t, got.took, 10*time.Second, "their resends do not multiply")
	}, resilientmcp.WithStatelessTools())
}

func TestNewTransportDoesNotInheritAClientsRedirectPolicy(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		follow := func(*http.Request, []*http.Request) error { return nil }
		inner := resilientmcp.WrapClient(&http.Client{Transport: r.network.Transport(), CheckRedirect: follow})
		r.http = &http.Client{Transport: resilientmcp.NewTransport(inner.Transport)}
		c := r.connect()
		r.Next("tools/call", respond(307, "", "").With("Location", "http://other.test/elsewhere"))

		c.write()
		assert.Zero(t, r.count("/elsewhere"))
	})
}

func TestATransportCanBeTheDefault(t *testing.T) {
	for name, client := range map[string]func() *http.Client{
		"a plain client": func() *http.Client { return new(http.Client) },
		"a wrapped one":  func() *http.Client { return resilientmcp.WrapClient(nil) },
	} {
		subtest(t, name, func(t *testing.T, r *rig) {
			original := http.DefaultTransport
			defer func() { http.DefaultTransport = original }()
			http.DefaultTransport = r.network.Transport()
			http.DefaultTransport = resilientmcp.NewTransport(nil)

			r.http = client()
			r.Next("resources/read", page(502))
			r.connect().read().succeeded()
			r.http.CloseIdleConnections()
			assert.NotNil(t, resilientmcp.NewBaseTransport().DialContext)
			assert.NotNil(t, resilientmcp.NewOAuthClient(nil).Transport)
		})
	}
}

func TestATransportMayBeWrappedAndThenInstalledAsTheDefault(t *testing.T) {
	test(t, func(t *testing.T, r *rig) {
		original := http.DefaultTransport
		defer func() { http.DefaultTransport = original }()
		http.DefaultTransport = r.network.Transport()
		http.DefaultTransport = wrapper(resilientmcp.NewTransport(nil))

		r.http = new(http.Client)
		r.Next("resources/read", page(502))
		r.connect().read().succeeded()
		assert.NotNil(t, resilientmcp.NewBaseTransport().DialContext)
	})
}
