//go:build realparts && linux

package command

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// A trial is one bridge before a server whose gateway fails on request.
type trial struct {
	*testing.T
	mcptest.Gateway
	server mcptest.Server
	bridge *piped
	lastID int
}

// ask returns what the host sees of one request: "ok", "error", "error with the page" or "exit".
func (tr *trial) ask(line string, id int) string {
	defer time.AfterFunc(parts.Patience, func() { _ = tr.bridge.cmd.Process.Kill() }).Stop()
	_, _ = fmt.Fprintln(tr.bridge.stdin, line) // It may have exited.
	for {
		reply, err := tr.bridge.stdout.ReadString('\n')
		switch {
		case err != nil:
			return "exit"
		case gjson.Get(reply, "id").Raw != fmt.Sprint(id):
		case gjson.Get(reply, "result").Exists():
			return "ok"
		case strings.Contains(reply, mcptest.Secret):
			return "error with the page"
		default:
			return "error"
		}
	}
}

func (tr *trial) connect() string {
	got := tr.ask(initialize, 0)
	_, _ = fmt.Fprintln(tr.bridge.stdin, initialized)
	return got
}

func (tr *trial) call() string {
	tr.lastID++
	return tr.ask(toolCall(tr.lastID), tr.lastID)
}

// twoCalls returns what becomes of two tool calls, after the handshake and then a fault.
func twoCalls(fault func(*trial)) func(*trial) string {
	return func(tr *trial) string {
		assert.Equal(tr, "ok", tr.connect())
		fault(tr)
		return tr.call() + ", " + tr.call()
	}
}

func restartAfterACall(refusal mcptest.Fault) func(*trial) {
	return func(tr *trial) {
		assert.Equal(tr, "ok", tr.call())
		tr.server.SetRefusal(refusal)
		tr.server.Forget()
	}
}

// The manual's comparison is this table.
func TestFaultsBesideMCPRemote(t *testing.T) {
	onCall := func(f mcptest.Fault) func(*trial) string {
		return twoCalls(func(tr *trial) { tr.Next("tools/call", f) })
	}
	for name, tc := range map[string]struct {
		run          func(*trial) string
		ours, theirs string
	}{
		"a 503 on a call": {onCall(mcptest.ErrorPage(503)), "error, ok", "error with the page, ok"},
		"a 429 on a call": {onCall(mcptest.ErrorPage(429)), "ok, ok", "error with the page, ok"},
		"a cut reply":     {onCall(mcptest.CutStream), "error, ok", "error, ok"},
		"a 502 for 3 s": {twoCalls(func(tr *trial) {
			assert.Equal(tr, "ok", tr.call())
			tr.Always(mcptest.Any, mcptest.ErrorPage(502))
			time.AfterFunc(3*time.Second, tr.Mend)
		}), "error, ok", "error with the page, error with the page"},
		"a restart that answers 404": {twoCalls(restartAfterACall(mcptest.GoRefusal)), "error, ok", "ok, ok"},
		"a restart that answers 400": {twoCalls(restartAfterACall(mcptest.TypeScriptExampleRefusal)), "error, ok", "error, error"},
		"a 503 on initialize": {func(tr *trial) string {
			tr.Next("initialize", mcptest.ErrorPage(503))
			return tr.connect()
		}, "ok", "exit"},
	} {
		check := func(want string, argv func(url string) []string) func(*testing.T) {
			return func(t *testing.T) {
				tr := &trial{T: t}
				tr.SetBackend(&tr.server)
				front := httptest.NewServer(tr)
				defer front.Config.Close() // Close alone would wait for the open streams.
				tr.Always("GET", mcptest.ErrorPage(405))
				tr.bridge = startPiped(t, argv(front.URL+"/mcp")...)
				assert.Equal(t, want, tc.run(tr))
			}
		}
		t.Run(name+"/ours", check(tc.ours, func(url string) []string { return []string{parts.BuildCommand(t), url} }))
		t.Run(name+"/mcp-remote", check(tc.theirs, func(url string) []string {
			return parts.Node(t, parts.Installed(t, "npm/node_modules/.bin/mcp-remote"), url, "--transport", "http-only", "--silent")
		}))
	}
}
