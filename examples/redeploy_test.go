package examples_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	mcpgo "github.com/mark3labs/mcp-go/mcp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/resilientmcptest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests show how to test a program of your own through a redeploy. Each runs on loopback,
// and in a bubble, where you would call synctest.Test.

func onLoopbackAndInABubble(t *testing.T, test func(t *testing.T, outage time.Duration)) {
	t.Run("on loopback", func(t *testing.T) { test(t, 100*time.Millisecond) })
	t.Run("in a bubble", func(t *testing.T) { bubble.Test(t, func(t *testing.T) { test(t, 5*time.Second) }) })
}

func TestGoSDKChargesOnceThroughARedeploy(t *testing.T) {
	onLoopbackAndInABubble(t, func(t *testing.T, outage time.Duration) {
		gateway := resilientmcptest.NewGateway(t, newShop)
		session := connect(t.Context(), gateway.URL, resilientmcp.NewClient(gateway.Transport()))
		defer session.Close()

		gateway.Redeploy(outage)
		_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "charge"})
		require.NoError(t, err)
		assert.Equal(t, 1, gateway.Runs("charge"))
	})
}

func TestMCPGoChargesOnceThroughARedeploy(t *testing.T) {
	onLoopbackAndInABubble(t, func(t *testing.T, outage time.Duration) {
		gateway := resilientmcptest.NewGateway(t, newShop)
		// Only a listening stream warns of the outage, and mcp-go opens none by default.
		listen := transport.WithContinuousListening() //nolint:staticcheck // The session protocol needs it.
		c, err := client.NewStreamableHttpClient(gateway.URL, transport.WithHTTPBasicClient(resilientmcp.NewClient(gateway.Transport())), listen)
		require.NoError(t, err)
		defer c.Close()
		require.NoError(t, c.Start(t.Context()))
		_, err = c.Initialize(t.Context(), mcpgo.InitializeRequest{})
		require.NoError(t, err)

		gateway.Redeploy(outage)
		_, err = c.CallTool(t.Context(), mcpgo.CallToolRequest{Params: mcpgo.CallToolParams{Name: "charge"}})
		require.NoError(t, err)
		assert.Equal(t, 1, gateway.Runs("charge"))
	})
}

func TestWithoutAStreamTheFirstChargeMeetsTheOutage(t *testing.T) {
	onLoopbackAndInABubble(t, func(t *testing.T, outage time.Duration) {
		gateway := resilientmcptest.NewGateway(t, func() http.Handler { return newShopWith(&mcp.StreamableHTTPOptions{Stateless: true}) })
		session := connect(t.Context(), gateway.URL, resilientmcp.NewClient(gateway.Transport()))
		defer session.Close()

		gateway.Redeploy(max(outage, time.Second))
		_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "charge"})
		require.ErrorContains(t, err, "it may have run")
		_, err = session.CallTool(t.Context(), &mcp.CallToolParams{Name: "charge"})
		require.NoError(t, err)
		assert.Equal(t, 1, gateway.Runs("charge"))
	})
}

func TestACallThatTheNewServerRefusesIsNoRun(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		gateway := resilientmcptest.NewGateway(t, newShop)
		httpClient := resilientmcp.NewClient(gateway.Transport(), resilientmcp.WithTrustedGateways(), resilientmcp.WithPOSTOnly(nil))
		session := connect(t.Context(), gateway.URL, httpClient)
		defer session.Close()

		gateway.Redeploy(0)
		_, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "charge"})
		require.NoError(t, err)
		assert.Equal(t, 2, gateway.Requests("tools/call"))
		assert.Equal(t, 1, gateway.Runs("charge"))
	})
}
