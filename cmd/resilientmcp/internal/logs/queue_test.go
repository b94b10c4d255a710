package logs

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/internal/bubble"
)

func TestQueueDropsWhatNobodyReadsAndSaysHowMuch(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		const sent = 300
		reader, writer := io.Pipe()
		queue := NewQueue(writer, JSON)
		line := []byte(`{"msg":"` + strings.Repeat("x", 10_000) + "\"}\n")
		for range sent {
			_, err := queue.Write(line)
			require.NoError(t, err)
		}
		queue.Flush(time.Second)

		go func() {
			queue.Flush(time.Second)
			writer.Close()
		}()
		log, err := io.ReadAll(reader)
		require.NoError(t, err)
		written, dropped := 0, 0
		for line := range strings.Lines(string(log)) {
			require.True(t, gjson.Valid(line), line)
			if count := gjson.Get(line, "lines"); count.Exists() {
				dropped += int(count.Int())
			} else {
				written++
			}
		}
		assert.Positive(t, dropped)
		assert.Equal(t, sent, written+dropped)
	})
}
