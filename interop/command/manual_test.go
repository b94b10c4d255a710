//go:build realparts

package command

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

func TestManualsSnippetsListTheTools(t *testing.T) {
	manual := parts.ReadFile(t, filepath.Join("..", "..", "docs", "proxy.md"))
	for language, interpreter := range map[string][]string{
		"python": parts.Python(t, "-c"),
		"ts":     parts.Node(t, "--input-type=module", "--eval"),
	} {
		t.Run(language, func(t *testing.T) {
			_, rest, found := strings.Cut(manual, "```"+language+"\n")
			require.True(t, found)
			snippet, _, _ := strings.Cut(rest, "```")
			_, url := startProxy(t, startServer(t, sessionProtocol).url)

			cmd := parts.Command(t.Context(), append(interpreter, strings.Replace(snippet, "http://127.0.0.1:8808/mcp", url, 1))...)
			cmd.Dir = parts.Installed(t, "npm")
			out, err := cmd.CombinedOutput()
			require.NoError(t, err, "%s", out)
			assert.Contains(t, string(out), "'work'")
		})
	}
}
