package logs

import (
	"net/url"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newFile(t *testing.T) File {
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(variable, t.TempDir())
	}
	return FileOf(&url.URL{Scheme: "https", Host: "mcp.test"})
}

func TestFileIsPrivateAndKeepsTheNewestMebibyte(t *testing.T) {
	file := newFile(t)
	logger := New(file, Text, false)
	for i := range 1000 {
		logger.Warn("failed", "n", i, "error", strings.Repeat("x", 10*i))
		info, err := os.Stat(string(file))
		require.NoError(t, err)
		require.LessOrEqual(t, info.Size(), int64(maxFileSize))
		require.True(t, runtime.GOOS == "windows" || info.Mode().Perm() == 0o600)
	}
	warnings := file.LastWarnings(100)
	require.Len(t, warnings, 100)
	assert.Contains(t, warnings[0], "n=900 ")
}

func TestLastWarningsInEitherFormat(t *testing.T) {
	file := newFile(t)
	assert.Empty(t, file.LastWarnings(5))
	for _, format := range []Format{Text, JSON} {
		logger := New(file, format, true)
		logger.Warn("first")
		logger.Info("level=WARN")
	}
	warnings := file.LastWarnings(5)
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[1], `"msg":"first"`)
}
