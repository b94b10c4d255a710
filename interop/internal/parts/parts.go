// Package parts finds, starts and stops the real programs that the tests run:
// servers, gateways, Node, Python, the conformance suite and the resilientmcp
// command. It keeps them on loopback, and knows nothing of the library.
//
// interop/install installs the programs, and $INTEROP_PARTS says where. A part that
// is missing or does not start fails the test.
package parts

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience turns a hang into a failure. No passing test comes near it.
const Patience = time.Minute

// Installed returns the path of something that interop/install has installed, such
// as "bin/python" or "npm/node_modules/.bin/mcp-remote".
func Installed(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("INTEROP_PARTS")
	require.NotEmpty(t, dir, "INTEROP_PARTS is not set: use interop/run")
	return filepath.Join(dir, name)
}

// stayHome turns off the update checks and the telemetry of the parts.
var stayHome = []string{
	"FASTMCP_CHECK_FOR_UPDATES=off",
	"FASTMCP_SHOW_SERVER_BANNER=false",
	"OPENAI_AGENTS_DISABLE_TRACING=1",
}

// Command returns a command that outlives neither ctx nor, on Linux, the test
// binary. To give it more variables, append to its Env.
func Command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...) //nolint:gosec // The tests choose it.
	cmd.Env = append(os.Environ(), stayHome...)
	cmd.WaitDelay = time.Second // its children may hold its output open
	dieWithParent(cmd)
	return cmd
}

// Node returns a command line for a Node that listens on loopback only.
func Node(t testing.TB, args ...string) []string {
	t.Helper()
	return append([]string{Installed(t, "bin/node"), "--require", testdata("loopback.cjs")}, args...)
}

// NodeScript returns a command line that runs the ES module in the file script. Its
// imports resolve in the working directory, which must be Installed(t, "npm"). The
// script finds args from process.argv[1] on.
func NodeScript(t testing.TB, script string, args ...string) []string {
	t.Helper()
	return append(Node(t, "--input-type=module", "--eval", ReadFile(t, script), "--"), args...)
}

// Python returns a command line for the Python that has mcp, fastmcp and openai-agents.
func Python(t testing.TB, args ...string) []string {
	t.Helper()
	return append([]string{Installed(t, "bin/python"), "-I"}, args...)
}

// ReadFile returns the text of a file.
func ReadFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Clean(name))
	require.NoError(t, err)
	return string(data)
}

// WriteFile writes a file that only the user can read.
func WriteFile(t testing.TB, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
}

// sourceDir returns this package's directory, whichever package is under test.
func sourceDir() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(file)
}

func testdata(name string) string { return filepath.Join(sourceDir(), "testdata", name) }

// configure fills in a template from testdata, given pairs of placeholder and value.
// It returns the path of the result, which is in a new directory.
func configure(t testing.TB, template string, pairs ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), template)
	WriteFile(t, path, strings.NewReplacer(pairs...).Replace(ReadFile(t, testdata(template))))
	return path
}
