package bridge

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// writes has a request of each kind that is a write.
var writes = map[string]string{
	"a tool call":       toolCall(1),
	"an unknown method": `{"jsonrpc":"2.0","id":1,"method":"orders/place"}`,
	"requestState":      `{"jsonrpc":"2.0","id":1,"method":"prompts/get","params":{"name":"p","requestState":"s"}}`,
	"inputResponses":    `{"jsonrpc":"2.0","id":1,"method":"resources/read","params":{"uri":"u","inputResponses":{}}}`,
	"a key twice":       `{"jsonrpc":"2.0","id":1,"method":"tools/call","method":"prompts/get"}`,
}

func TestNoWriteIsResentAfterAHandlers401(t *testing.T) {
	for name, write := range writes {
		for _, hasLogin := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", hasLogin), func(t *testing.T) {
				runAsMachine(t, func(r *rig) {
					if hasLogin {
						r.Next("initialize", unauthorized)
					}
					r.connect()
					r.Always("/mcp", mcptest.RPCError(401, "$id", -32001, "step 2 was refused").With("WWW-Authenticate", "Bearer"))
					r.send(write)
					failure := r.next().Get("error")
					assert.Contains(t, failure.Get("message").Str, "it may have run")
					assert.True(t, failure.Get("data.mayHaveRun").Bool())
					assert.Equal(t, 1, r.timesSent(write))
				})
			})
		}
	}
}

func TestEveryWriteThatIsStoppedMayHaveRun(t *testing.T) {
	for name, write := range writes {
		run(t, func(r *rig) {
			r.connect()
			r.Next(mcptest.Any, mcptest.Hang)
			r.send(write)
			r.signal()
			assert.Contains(t, r.next().Get("error.message").Str, "it may have run", name)
		})
	}
}

func TestReadThatIsStoppedSaysNothingOfRunning(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.Next(mcptest.Any, mcptest.Hang)
		r.send(listTools)
		r.signal()
		assert.Equal(t, "tools/list failed: resilientmcp was stopped", r.next().Get("error.message").Str)
	})
}

func TestNoSessionIsRecoveredAfterASignal(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.server.Forget()
		r.Always("initialize", mcptest.ErrorPage(503))
		r.send(listTools)
		r.signal()
		require.NoError(t, <-r.ended)
		handshakes := len(r.Seen("initialize"))
		time.Sleep(time.Minute)
		assert.Len(t, r.Seen("initialize"), handshakes)
	})
}
