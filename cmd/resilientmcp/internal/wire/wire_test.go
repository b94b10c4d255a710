package wire

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

func TestParseReadsOnlyTheTopLevel(t *testing.T) {
	messages, err := Parse([]byte(` {"params":{"id":1,"method":"initialize"},"\u006dethod":"tools\/call","jsonrpc":"2.0","id":9007199254740993} `))
	require.NoError(t, err)
	require.Len(t, messages, 1)
	assert.Equal(t, mcp.CallTool, messages[0].Method)
	assert.Equal(t, "9007199254740993", messages[0].ID)
	assert.NoError(t, messages[0].Validate())
}

func TestParseSplitsABatch(t *testing.T) {
	messages, err := Parse([]byte(`[{"id":1,"method":"ping"}, {"method":"x"}, {"id":1,"result":null}]`))
	require.NoError(t, err)
	require.Len(t, messages, 3)
	assert.Equal(t, []bool{true, false, false}, []bool{messages[0].IsRequest(), messages[1].IsRequest(), messages[2].IsRequest()})
	assert.Equal(t, []bool{false, false, true}, []bool{messages[0].IsResponse(), messages[1].IsResponse(), messages[2].IsResponse()})
}

func TestIDsAreEqualByValueAndType(t *testing.T) {
	assert.Equal(t, IDKey(`"a<"`), IDKey(`"\u0061\u003c"`))
	assert.NotEqual(t, IDKey(`"1"`), IDKey(`1`))
	assert.NotEqual(t, IDKey(`9007199254740993`), IDKey(`9007199254740992`))
}

func TestErrorTextStaysText(t *testing.T) {
	response := Error{Code: 1, Message: "\"},\n"}.Response("")
	assert.JSONEq(t, `{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"\"},\n"}}`, string(response))
}

func TestReadEventsLosesNothingAroundALargeEvent(t *testing.T) {
	want := []string{"a", strings.Repeat("b", 3*maxIdleBuffer), "c", "d"}
	stream := "data: " + strings.Join(want, "\r\n\r\ndata: ")
	for _, source := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
		var got []string
		err := ReadEvents(source, 1<<20, func(event *sse.Event) {
			if len(event.Data) > 0 {
				got = append(got, string(event.Data))
			}
		})
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestReadEventsRefusesOnePastTheLimit(t *testing.T) {
	err := ReadEvents(strings.NewReader("data: "+strings.Repeat("x", 1<<16)+"\n\n"), 100, func(*sse.Event) { t.Error("it was handled") })
	assert.ErrorIs(t, err, sse.ErrTooLarge)
}
