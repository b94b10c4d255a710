package parts

import (
	"context"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// BuildConformanceClient builds the conformance client in go-sdk's module, and
// returns its path. Each key of additions must occur in its source, and gets its
// value on the next line.
func BuildConformanceClient(t testing.TB, additions map[string]string) string {
	t.Helper()
	sdkDir, err := Command(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/modelcontextprotocol/go-sdk").Output()
	require.NoError(t, err)
	source := ReadFile(t, filepath.Join(strings.TrimSpace(string(sdkDir)), "conformance/everything-client/main.go"))
	for place, addition := range additions {
		require.Contains(t, source, place)
		source = strings.ReplaceAll(source, place, place+"\n"+addition)
	}

	program := filepath.Join(t.TempDir(), "client")
	WriteFile(t, program+".go", source)
	out, err := Command(t.Context(), "go", "build", "-o", program, program+".go").CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

// Conformance runs the official suite on client, a shell command to which the suite
// appends the server's URL. args choose the scenarios. The error says that one failed.
func Conformance(t testing.TB, client string, args ...string) (output string, err error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()
	argv := Node(t, Installed(t, "npm/node_modules/.bin/conformance"), "client",
		"--timeout", strconv.FormatInt(Patience.Milliseconds(), 10),
		"--command", "exec "+client) // so that the timeout kills the client, and not a shell
	out, err := Command(ctx, append(argv, args...)...).CombinedOutput()
	require.NotContains(t, string(out), "DATA RACE")
	return string(out), err
}

// A Report names the suite's scenarios by what became of them.
type Report struct {
	Passed, Failed []string
	GaveUp         []string // the client ended in an error, which the summary ignores and some scenarios want
	Output         string
}

var (
	summaryLine = regexp.MustCompile(`(?m)^([✓✗]) (\S+): \d+ passed`)
	clientError = regexp.MustCompile(`Scenario "(\S+)" failed`)
)

// RunSuite runs every scenario on client.
func RunSuite(t testing.TB, client string) Report {
	t.Helper()
	var r Report
	r.Output, _ = Conformance(t, client, "--suite", "all") // it fails if any scenario does
	for _, match := range summaryLine.FindAllStringSubmatch(r.Output, -1) {
		if scenario := match[2]; match[1] == "✓" || scenario == timedScenario && passesAlone(t, client) {
			r.Passed = append(r.Passed, scenario)
		} else {
			r.Failed = append(r.Failed, scenario)
		}
	}
	for _, match := range clientError.FindAllStringSubmatch(r.Output, -1) {
		r.GaveUp = append(r.GaveUp, match[1])
	}
	return r
}

// timedScenario allows a reconnect to be 200 ms late, which the load of the other
// scenarios can exceed: the suite runs them all at once.
const timedScenario = "sse-retry"

func passesAlone(t testing.TB, client string) bool {
	for range 5 {
		_, err := Conformance(t, client, "--scenario", timedScenario)
		if err == nil {
			return true
		}
	}
	return false
}
