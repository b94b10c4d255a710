//go:build realparts

package login

import (
	"fmt"
	"os"
	"testing"
)

// The test binary also plays the programs that the command and the conformance suite start.
const (
	asBrowser           = "as-browser"
	asConformanceClient = "as-conformance-client"
)

func TestMain(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == asBrowser:
		_, err = browse(args[1])
	case len(args) == 4 && args[0] == asConformanceClient:
		err = runScenario(args[1], args[2], args[3])
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		// parts.RunSuite knows by these words that the client gave up.
		fmt.Fprintf(os.Stderr, "Scenario %q failed: %v\n", os.Getenv("MCP_CONFORMANCE_SCENARIO"), err)
		os.Exit(1)
	}
}

// scriptedBrowser returns the variable that gives the command a browser whose user approves.
func scriptedBrowser() string { return "BROWSER=" + os.Args[0] + " " + asBrowser }
