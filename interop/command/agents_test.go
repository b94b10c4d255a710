//go:build realparts

package command

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/internal/mcptest"
	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// openai-agents gives a call 5 s, and then calls again without a cancellation.
func TestOpenAIAgentsToolRunsOnceThroughAnOutage(t *testing.T) {
	const outage = 6 * time.Second
	for name, reach := range map[string]func(t *testing.T, url string) []string{
		"stdio": func(t *testing.T, url string) []string { return []string{parts.BuildCommand(t), url} },
		"proxy": func(t *testing.T, url string) []string {
			_, local := startProxy(t, url)
			return []string{local}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t, sessionProtocol)
			agent := startPiped(t, append(parts.Python(t, testdata(t, "agent.py")), reach(t, s.url)...)...)
			require.Equal(t, "listed", agent.receive(t))

			require.Eventually(t, func() bool { return len(s.Seen("GET")) == 1 }, parts.Patience, time.Millisecond)
			s.Always(mcptest.Any, mcptest.ErrorPage(502))
			s.front.CloseClientConnections()
			require.Eventually(t, func() bool { return len(s.Seen("GET")) > 1 }, parts.Patience, time.Millisecond, "the outage is noticed")
			time.AfterFunc(outage, s.Mend)
			agent.send(t, "go on")

			failures := agent.receive(t)
			ranTwice := func() bool { return s.ran("charge") > 1 }
			assert.Never(t, ranTwice, 3*time.Second, 50*time.Millisecond, "a call that was still held has gone out")
			assert.Equal(t, 1, s.ran("charge"))
			assert.Contains(t, failures, "it did not run")
			assert.NotContains(t, failures, "Timed out")
		})
	}
}
