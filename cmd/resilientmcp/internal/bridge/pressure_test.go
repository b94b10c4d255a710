package bridge

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
)

// withPipe runs test with a connected bridge whose output holds nothing that the host has not read.
func withPipe(t *testing.T, test func(*rig, *bufio.Reader)) {
	bubble.Test(t, func(t *testing.T) {
		r := newRig(t)
		pipe, stdout := io.Pipe()
		defer pipe.Close()
		r.start(stdout)
		r.send(initialize, initialized)
		output := bufio.NewReaderSize(pipe, 1<<17)
		readResponse(t, output)
		test(r, output)
	})
}

func readResponse(t *testing.T, output *bufio.Reader) gjson.Result {
	line, err := output.ReadString('\n')
	require.NoError(t, err)
	return gjson.Parse(line)
}

func toolCalls(n int) string {
	var lines strings.Builder
	for i := range n {
		lines.WriteString(toolCall(i+1) + "\n")
	}
	return lines.String()
}

func TestSlowHostGetsEveryReplyBeforeTheExit(t *testing.T) {
	withPipe(t, func(r *rig, output *bufio.Reader) {
		const calls = 40
		r.Next("tools/call", mcptest.Hang, mcptest.Hang)
		r.write(toolCalls(calls))
		r.stdin.Close()
		for range calls - 2 {
			time.Sleep(time.Minute)
			assert.True(t, readResponse(t, output).Get("result").Exists())
		}
		for range 2 {
			time.Sleep(time.Minute)
			require.Empty(t, r.ended)
			assert.Contains(t, readResponse(t, output).Get("error.message").Str, "end of input")
		}
		require.NoError(t, <-r.ended)
	})
}

func TestUnwrittenOutputStopsTheIntake(t *testing.T) {
	withPipe(t, func(r *rig, output *bufio.Reader) {
		const calls = 90
		r.Always("tools/call", mcptest.Respond(200, mcptest.JSON, `{"jsonrpc":"2.0","id":$id,"result":{"text":"`+strings.Repeat("x", 100_000)+`"}}`))
		r.write(toolCalls(calls))
		time.Sleep(time.Hour)
		assert.LessOrEqual(t, len(r.Seen("tools/call")), maxUnwritten/100_000+burstSize)
		for range calls {
			require.True(t, readResponse(t, output).Get("result").Exists())
		}
	})
}

func TestCallsInFlightDoNotStopTheIntake(t *testing.T) {
	run(t, func(r *rig) {
		const calls = 300
		r.connect()
		r.Always("tools/call", mcptest.Hang)
		r.write(toolCalls(calls) + `{"jsonrpc":"2.0","id":"q","result":{}}` + "\n")
		time.Sleep(time.Second)
		assert.Len(t, r.Seen("tools/call"), calls)
		assert.Len(t, r.Seen("response"), 1)
	})
}

func TestCancellationWaitsForNoOtherMessage(t *testing.T) {
	run(t, func(r *rig) {
		r.connect()
		r.Next("tools/call", mcptest.Hang)
		r.Next("notifications/slow", mcptest.Hang)
		r.send(toolCall(1), `{"jsonrpc":"2.0","method":"notifications/slow"}`)
		r.send(cancellation(1), cancellation(99))
		assert.Len(t, r.Seen("notifications/cancelled"), 2)
	})
}
