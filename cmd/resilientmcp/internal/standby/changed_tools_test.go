package standby

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

const (
	withDryRun    = `"inputSchema":{"properties":{"key":{},"dry_run":{}}}`
	withoutDryRun = `"inputSchema":{"properties":{"key":{}}}`
	dryRun        = `{"jsonrpc":"2.0","id":5,"method":"tools/call","params":{"name":"write","arguments":{"key":"k","dry_run":true}}}`
)

// listing answers with the one tool "write", which has the given members.
func listing(members string) mcptest.Fault {
	return result(`{"tools":[{"name":"write",` + members + `}]}`)
}

func hinting(hints string) string { return fmt.Sprintf(`%s,"annotations":{%s}`, withDryRun, hints) }

// startFromStored returns a host that has been given the stored tool, of a server that is now back.
func (r *rig) startFromStored(members string) *host {
	r.Next("tools/list", listing(members))
	r.usedYesterday(initialize, listTools)
	r.network.Down()
	h := r.start()
	h.connect()
	require.Contains(r.t, h.ask(listTools).Raw, members)
	r.network.Up()
	return h
}

func TestCallIsComparedWithTheLiveTool(t *testing.T) {
	for name, c := range map[string]struct{ stored, live, refusedFor string }{
		"an argument is gone":          {withDryRun, withoutDryRun, "dry_run"},
		"one under allOf is gone":      {`"inputSchema":{"allOf":[{"properties":{"dry_run":{}}}]}`, withoutDryRun, "dry_run"},
		"it is no longer read-only":    {hinting(`"readOnlyHint":true`), hinting(`"readOnlyHint":false`), "readOnlyHint"},
		"its hints are gone":           {hinting(`"readOnlyHint":true`), withDryRun, "readOnlyHint"},
		"it is destructive":            {hinting(`"destructiveHint":false`), hinting(``), "destructiveHint"},
		"its world is open":            {hinting(`"openWorldHint":false`), hinting(`"openWorldHint":true`), "openWorldHint"},
		"a default is spelled out":     {withDryRun, hinting(`"readOnlyHint":false,"destructiveHint":true,"openWorldHint":true`), ""},
		"it is safer":                  {withDryRun, hinting(`"readOnlyHint":true`), ""},
		"another hint differs":         {hinting(`"idempotentHint":true`), withDryRun, ""},
		"the argument was never there": {withoutDryRun, withoutDryRun, ""},
		"an unused argument is gone":   {`"inputSchema":{"properties":{"key":{},"dry_run":{},"other":{}}}`, withDryRun, ""},
		"the arguments have moved":     {withDryRun, `"inputSchema":{"$ref":"#/$defs/a","$defs":{"a":{"$ref":"#/$defs/a","properties":{"key":{},"dry_run":{}}}}}`, ""},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				h := r.startFromStored(c.stored)
				r.Always("tools/list", listing(c.live))
				response := h.ask(dryRun)
				if c.refusedFor == "" {
					assert.Equal(t, 1, r.server.TakeRuns("k"), response.Raw)
					return
				}
				assertNotRun(t, response, "the tool has changed")
				assert.Contains(t, response.Raw, c.refusedFor)
				assert.Empty(t, r.Seen("tools/call"))
			})
		})
	}
}

func TestListingAgainAcceptsTheHintsButNeverTheArgument(t *testing.T) {
	run(t, func(r *rig) {
		h := r.startFromStored(hinting(`"readOnlyHint":true`))
		r.Always("tools/list", listing(withoutDryRun))
		assertNotRun(t, h.ask(toolCall), "readOnlyHint")
		assertNotRun(t, h.ask(toolCall), "readOnlyHint")
		h.ask(listTools)
		assert.Equal(t, "k", h.ask(toolCall).Get("result.key").Str)
		time.Sleep(time.Hour)
		assertNotRun(t, h.ask(dryRun), "dry_run")
		assert.Len(t, r.Seen("tools/list"), 3, "the live list is kept")
	})
}

func TestListingAgainDoesNotApproveACallThatCameBefore(t *testing.T) {
	run(t, func(r *rig) {
		h := r.startFromStored(hinting(`"readOnlyHint":true`))
		r.Next("tools/list", mcptest.Hang, mcptest.After(10*time.Second, listing(withDryRun)))
		r.Always("tools/list", listing(withDryRun))
		call := h.begin(toolCall)
		time.Sleep(8 * time.Second)
		h.ask(listTools)
		assertNotRun(t, <-call, "readOnlyHint")
	})
}

func TestChangedToolIsFoundOnAnyPage(t *testing.T) {
	run(t, func(r *rig) {
		h := r.startFromStored(withDryRun)
		r.Next("tools/list", result(`{"tools":[{"name":"a"}],"nextCursor":""}`), listing(withoutDryRun))
		assertNotRun(t, h.ask(dryRun), "dry_run")
	})
}

func TestToolThatIsGoneIsTheServersToJudge(t *testing.T) {
	run(t, func(r *rig) {
		h := r.startFromStored(withDryRun)
		r.Always("tools/list", result(`{"tools":[]}`))
		h.ask(dryRun)
		assert.Len(t, r.Seen("tools/call"), 1)
	})
}

func TestLaterChangeIsFoundToo(t *testing.T) {
	run(t, func(r *rig) {
		h := r.startFromStored(withDryRun)
		r.Next("tools/list", listing(withDryRun))
		r.Always("tools/list", listing(withoutDryRun))
		assert.True(t, h.ask(dryRun).Get("result").Exists())
		r.server.Push(`data: {"jsonrpc":"2.0","method":"` + toolsChanged + `"}` + "\n\n")
		time.Sleep(time.Second)
		assertNotRun(t, h.ask(dryRun), "dry_run")
	})
}

func TestCallsWaitForOneSlowLiveList(t *testing.T) {
	run(t, func(r *rig) {
		h := r.startFromStored(withDryRun)
		r.Always("tools/list", mcptest.After(20*time.Second, listing(withDryRun)))
		first, second := h.begin(dryRun), h.begin(toolCall)
		assert.True(t, (<-first).Get("result").Exists())
		assert.True(t, (<-second).Get("result").Exists())
		assert.Len(t, r.Seen("tools/list"), 3)
	})
}

func TestCallFailsUnsentWithoutTheLiveList(t *testing.T) {
	for says, fault := range map[string]mcptest.Fault{
		"503":              mcptest.ErrorPage(503),
		"has not answered": mcptest.Hang,
		"out of order":     mcptest.RPCError(200, "$id", -32603, "out of order"),
		"100 pages":        result(`{"tools":[],"nextCursor":"more"}`),
	} {
		run(t, func(r *rig) {
			h := r.startFromStored(withDryRun)
			r.Always("tools/list", fault)
			assertNotRun(t, h.ask(toolCall), says)
			_, took := h.timedAsPython(toolCall)
			assert.LessOrEqual(t, took, 4*time.Second)
			assert.Empty(t, r.Seen("tools/call"))

			r.Mend()
			assert.True(t, h.ask(`{"jsonrpc":"2.0","id":6,"method":"tools/call","params":{"name":"write"}}`).Get("result").Exists())
		})
	}
}

func TestStatelessCallIsComparedToo(t *testing.T) {
	run(t, func(r *rig) {
		r.serveStateless("write")
		r.usedYesterday(probe, modern("tools/list", ""))
		r.network.Down()
		h := r.start()
		h.ask(probe)
		h.ask(modern("tools/list", ""))
		r.Always("tools/list", listing(`"inputSchema":{}`))
		r.network.Up()
		assertNotRun(t, h.ask(modern("tools/call", `"name":"write","arguments":{"key":"k"},`)), `"key"`)
	})
}
