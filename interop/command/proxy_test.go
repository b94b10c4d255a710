//go:build realparts

package command

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// A verdict is what a fault cost a client that connects and calls a tool twice.
type verdict string

const (
	works        verdict = "works"
	oneError     verdict = "error" // the first call failed, and the second worked
	hang         verdict = "hang"  // the first call got no answer
	dead         verdict = "dead"  // the second call failed too
	noConnection verdict = "no connection"
)

// hangTime is how long a client without the proxy waits before it calls a call hung.
const hangTime = 8 * time.Second

var faults = []struct {
	name    string
	before  func(*server) // the client connects
	between func(*server) // that and its first call

	python, typeScript verdict // without the proxy
	proxied            verdict
	runs               int // of the first call, through the proxy
}{
	{name: "503 on a call", between: next("tools/call", mcptest.ErrorPage(503)), python: dead, typeScript: oneError, proxied: oneError},
	{name: "429 on a call", between: next("tools/call", mcptest.ErrorPage(429)), python: dead, typeScript: oneError, proxied: works, runs: 1},
	{name: "503 on initialized", before: next("notifications/initialized", mcptest.ErrorPage(503)), python: noConnection, typeScript: noConnection, proxied: works, runs: 1},
	{name: "503 on initialize", before: next("initialize", mcptest.ErrorPage(503)), python: noConnection, typeScript: noConnection, proxied: works, runs: 1},
	{name: "cut reply", between: next("tools/call", mcptest.CutStream), python: hang, typeScript: hang, proxied: oneError, runs: 1},
	{name: "restart", between: (*server).restart, python: dead, typeScript: dead, proxied: works, runs: 1},
	{name: "405 to GET", before: func(s *server) { s.Always("GET", mcptest.ErrorPage(405)) }, python: works, typeScript: works, proxied: works, runs: 1},
}

func next(name string, fault mcptest.Fault) func(*server) {
	return func(s *server) { s.Next(name, fault) }
}

func TestProxyUnderFaults(t *testing.T) {
	for name, argv := range map[string][]string{
		"Python mcp":    parts.Python(t, testdata(t, "http_client.py"), "mcp"),
		"openai-agents": parts.Python(t, testdata(t, "http_client.py"), "openai-agents"),
		"TypeScript":    parts.NodeScript(t, testdata(t, "http_client.mjs")),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := startPiped(t, argv...)
			for _, fault := range faults {
				t.Run(fault.name+"/direct", func(t *testing.T) {
					want := fault.python
					if name == "TypeScript" {
						want = fault.typeScript
					}
					s := startServer(t, sessionProtocol)
					steps := play(t, client, s, s.url, hangTime, fault.before, fault.between)
					assert.Equal(t, want, judge(steps), "%q", steps)
				})
				t.Run(fault.name+"/proxied", func(t *testing.T) {
					s := startServer(t, sessionProtocol)
					_, url := startProxy(t, s.url)
					logged := len(parts.ReadFile(t, client.log))
					steps := play(t, client, s, url, parts.Patience, fault.before, fault.between)

					require.Equal(t, fault.proxied, judge(steps), "%q", steps)
					assert.Equal(t, fault.runs, s.ran("first"))
					assert.Equal(t, 1, s.ran("second"))
					assert.Equal(t, fault.proxied == oneError, strings.Contains(steps[1], "it may have run"), steps[1])
					assert.NotContains(t, steps[1], mcptest.Secret)
					assert.Empty(t, parts.ReadFile(t, client.log)[logged:], "the client warned of something")
				})
			}
		})
	}
}

// play has the client connect to url, list the tools, and call "work" with the keys
// "first" and "second". It returns what became of each step that was reached.
//
// The client reads a line with the URL and the seconds that a call may take. It
// prints a JSON string after each step: "ok", "hang" or "error: ...". After the
// first it waits for a line. When it is done, however that came about, it prints "end".
func play(t *testing.T, client *piped, s *server, url string, limit time.Duration, before, between func(*server)) (steps []string) {
	if before != nil {
		before(s)
	}
	client.send(t, fmt.Sprint(url, " ", limit.Seconds()))
	for {
		var step string
		require.NoError(t, json.Unmarshal([]byte(client.receive(t)), &step))
		if step == "end" {
			return steps
		}
		steps = append(steps, step)
		if len(steps) > 1 {
			continue
		}
		if between != nil {
			between(s)
		}
		client.send(t, "go on")
	}
}

func judge(steps []string) verdict {
	switch {
	case len(steps) == 0:
		return noConnection
	case len(steps) < 3 || steps[2] != "ok":
		return dead
	case steps[1] == "ok":
		return works
	case steps[1] == "hang":
		return hang
	}
	return oneError
}
