//go:build realparts

package interop

import (
	"context"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// wrapping puts the library under go-sdk's conformance client, as a user would:
// each key occurs in its source, and gets the value after it.
var wrapping = map[string]string{ //nolint:gosec // It names types, and holds no credential.
	"import (":                                 `"github.com/resilientmcp/resilientmcp"`,
	"&mcp.StreamableClientTransport{":          "HTTPClient: resilientmcp.WrapClient(nil),",
	"&auth.AuthorizationCodeHandlerConfig{":    "Client: resilientmcp.NewOAuthClient(nil),",
	"&extauth.ClientCredentialsHandlerConfig{": "HTTPClient: resilientmcp.NewOAuthClient(nil),",
}

func TestConformance(t *testing.T) {
	bare := runSuite(t, buildConformanceClient(t, nil))
	wrapped := runSuite(t, buildConformanceClient(t, wrapping))
	t.Logf("of %d scenarios, %d pass bare and %d wrapped", len(bare.passed)+len(bare.failed), len(bare.passed), len(wrapped.passed))
	t.Logf("fail bare: %s", bare.failed)

	require.Contains(t, bare.passed, "initialize", "the suite does not work even bare:\n%s", bare.output)
	for _, scenario := range bare.passed {
		assert.Contains(t, wrapped.passed, scenario)
	}
	assert.Subset(t, bare.gaveUp, wrapped.gaveUp)
	if t.Failed() {
		t.Log(wrapped.output)
	}
}

// buildConformanceClient builds the client from go-sdk's module, with additions.
func buildConformanceClient(t *testing.T, additions map[string]string) (program string) {
	sdkDir, err := command(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/modelcontextprotocol/go-sdk").Output()
	require.NoError(t, err)
	source := readFile(t, filepath.Join(strings.TrimSpace(string(sdkDir)), "conformance/everything-client/main.go"))
	for place, addition := range additions {
		require.Contains(t, source, place)
		source = strings.ReplaceAll(source, place, place+"\n"+addition)
	}

	program = filepath.Join(t.TempDir(), "client")
	writeFile(t, program+".go", source)
	out, err := command(t.Context(), "go", "build", "-o", program, program+".go").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

// A report names the suite's scenarios by what became of them.
type report struct {
	passed, failed []string
	gaveUp         []string // the client ended in an error, which the summary ignores and some scenarios want
	output         string
}

var (
	summaryLine = regexp.MustCompile(`(?m)^([✓✗]) (\S+): \d+ passed`)
	clientError = regexp.MustCompile(`Scenario "(\S+)" failed`)
)

func runSuite(t *testing.T, client string) (r report) {
	r.output, _ = conformance(t, client, "--suite", "all") // it fails if any scenario does
	for _, match := range summaryLine.FindAllStringSubmatch(r.output, -1) {
		if scenario := match[2]; match[1] == "✓" || scenario == timedScenario && passesAlone(t, client) {
			r.passed = append(r.passed, scenario)
		} else {
			r.failed = append(r.failed, scenario)
		}
	}
	for _, match := range clientError.FindAllStringSubmatch(r.output, -1) {
		r.gaveUp = append(r.gaveUp, match[1])
	}
	return r
}

// timedScenario allows a reconnect to be 200 ms late, which the load of the other
// scenarios can exceed: the suite runs them all at once.
const timedScenario = "sse-retry"

func passesAlone(t *testing.T, client string) bool {
	for range 5 {
		if _, err := conformance(t, client, "--scenario", timedScenario); err == nil {
			return true
		}
	}
	return false
}

func conformance(t *testing.T, client string, args ...string) (output string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	argv := node(t, installed(t, "npm/node_modules/.bin/conformance"), "client",
		"--timeout", strconv.FormatInt(patience.Milliseconds(), 10),
		"--command", "exec "+client) // so that the timeout kills the client, and not a shell
	out, err := command(ctx, append(argv, args...)...).CombinedOutput()
	require.NotContains(t, string(out), "DATA RACE")
	return string(out), err
}
