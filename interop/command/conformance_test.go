//go:build realparts

package command

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

func TestConformanceThroughTheCommand(t *testing.T) {
	program := parts.BuildCommand(t)
	httpClient := parts.BuildConformanceClient(t, nil)
	stdioClient := parts.BuildConformanceClient(t, map[string]string{
		"import (":                 `subprocess "os/exec"`,
		"}, config.clientOptions)": fmt.Sprintf(`return client.Connect(ctx, &mcp.CommandTransport{Command: subprocess.Command(%q, "stdio", serverURL)}, nil)`, program),
	})
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())

	bare := parts.RunSuite(t, httpClient)
	scenarios := withoutLogin(bare.Passed)
	require.Contains(t, scenarios, "initialize", "the suite does not work even bare:\n%s", bare.Output)
	t.Logf("%d scenarios need no login and pass bare; these fail bare: %s", len(scenarios), withoutLogin(bare.Failed))

	for name, client := range map[string]string{
		"stdio": stdioClient,
		"proxy": fmt.Sprintf("sh %q %q %q", testdata(t, "through-proxy.sh"), program, httpClient),
	} {
		t.Run(name, func(t *testing.T) {
			report := parts.RunSuite(t, client)
			assert.Subset(t, report.Passed, scenarios)
			assert.Subset(t, bare.GaveUp, withoutLogin(report.GaveUp))
			if t.Failed() {
				t.Log(report.Output)
			}
		})
	}
}

func withoutLogin(scenarios []string) []string {
	return slices.DeleteFunc(slices.Clone(scenarios), func(name string) bool { return strings.HasPrefix(name, "auth/") })
}
