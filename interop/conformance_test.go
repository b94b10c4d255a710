//go:build realparts

package interop

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// wrapping puts the library under go-sdk's conformance client, as a user would:
// each key occurs in its source, and gets the value after it.
var wrapping = map[string]string{ //nolint:gosec // It names types, and holds no credential.
	"import (":                                 `"github.com/resilientmcp/resilientmcp"`,
	"&mcp.StreamableClientTransport{":          "HTTPClient: resilientmcp.NewClient(nil),",
	"&auth.AuthorizationCodeHandlerConfig{":    "Client: resilientmcp.NewOAuthClient(nil),",
	"&extauth.ClientCredentialsHandlerConfig{": "HTTPClient: resilientmcp.NewOAuthClient(nil),",
}

func TestConformance(t *testing.T) {
	bare := parts.RunSuite(t, parts.BuildConformanceClient(t, nil))
	wrapped := parts.RunSuite(t, parts.BuildConformanceClient(t, wrapping))
	t.Logf("of %d scenarios, %d pass bare and %d wrapped", len(bare.Passed)+len(bare.Failed), len(bare.Passed), len(wrapped.Passed))
	t.Logf("fail bare: %s", bare.Failed)

	require.Contains(t, bare.Passed, "initialize", "the suite does not work even bare:\n%s", bare.Output)
	for _, scenario := range bare.Passed {
		assert.Contains(t, wrapped.Passed, scenario)
	}
	assert.Subset(t, bare.GaveUp, wrapped.GaveUp)
	if t.Failed() {
		t.Log(wrapped.Output)
	}
}
