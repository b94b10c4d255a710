package answers

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var key = Key{Method: "tools/list", Version: "2025-11-25"}

func useEmptyCache(t *testing.T) {
	for _, variable := range []string{"HOME", "XDG_CACHE_HOME", "LocalAppData"} {
		t.Setenv(variable, t.TempDir())
	}
}

func parse(t *testing.T, rawURL string) *url.URL {
	u, err := url.Parse(rawURL)
	require.NoError(t, err)
	return u
}

func has(s Store, key Key) bool {
	_, _, found := s.Load(key)
	return found
}

func TestAnswersAreApartAndPrivate(t *testing.T) {
	useEmptyCache(t)
	u, header := parse(t, "https://mcp.test/mcp?key=hunter2"), http.Header{"Authorization": {"hunter2"}}
	s := Open(u, header, "ann")
	require.NoError(t, s.Save(key, Answer{Result: []byte(`{}`)}))

	assert.True(t, has(Open(u, header, "ann"), key))
	assert.False(t, has(Open(u, header, "bob"), key))
	assert.False(t, has(Open(u, http.Header{"Authorization": {"other"}}, "ann"), key))
	assert.False(t, has(Open(parse(t, "https://mcp.test/mcp?key=other"), header, "ann"), key))
	assert.False(t, has(s, Key{key.Method, "2025-06-18"}))

	data, err := os.ReadFile(s.path(key))
	require.NoError(t, err)
	assert.NotContains(t, s.path(key)+string(data), "hunter2")
	for _, path := range []string{s.dir, s.path(key)} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.True(t, runtime.GOOS == "windows" || info.Mode().Perm()&0o077 == 0, "others can read %s", path)
	}
}

func TestRemoveTakesOneServersAnswers(t *testing.T) {
	useEmptyCache(t)
	same, other := Open(parse(t, "https://MCP.test:443/mcp/?a=b"), nil, "ann"), Open(parse(t, "https://mcp.test/other"), nil)
	for _, s := range []Store{same, other} {
		require.NoError(t, s.Save(key, Answer{Result: []byte(`{}`)}))
	}
	require.NoError(t, Remove(parse(t, "https://mcp.test/mcp")))
	assert.False(t, has(same, key))
	assert.True(t, has(other, key))
}

func TestCopiesThatStoreAtOnceLeaveAWholeFile(t *testing.T) {
	useEmptyCache(t)
	s := Open(parse(t, "https://mcp.test/mcp"), nil)
	var copies sync.WaitGroup
	for i := range 4 {
		copies.Go(func() {
			result := fmt.Appendf(nil, `{"text":%q}`, strings.Repeat("x", (i+1)<<14))
			for range 20 {
				// Windows may refuse to replace a file that is being read.
				if s.Save(key, Answer{Result: result}) == nil && runtime.GOOS != "windows" {
					assert.True(t, has(s, key))
				}
			}
		})
	}
	copies.Wait()
	assert.True(t, has(s, key))
	entries, err := os.ReadDir(s.dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestPruneRemovesWhatIsLongOutOfUse(t *testing.T) {
	useEmptyCache(t)
	u := parse(t, "https://mcp.test/mcp")
	old, recent := Open(u, nil, "old"), Open(u, nil, "recent")
	for _, s := range []Store{old, recent} {
		require.NoError(t, s.Save(key, Answer{Result: []byte(`{}`)}))
	}
	require.NoError(t, os.Chtimes(old.path(key), time.Time{}, time.Now().Add(-maxAge-time.Hour)))
	recent.Prune()
	assert.False(t, has(old, key))
	assert.True(t, has(recent, key))
}

func TestPruneRemovesWhatAKilledCopyLeft(t *testing.T) {
	useEmptyCache(t)
	s := Open(parse(t, "https://mcp.test/mcp"), nil)
	require.NoError(t, s.Save(key, Answer{Result: []byte(`{}`)}))
	left, inUse := filepath.Join(s.dir, "1.tmp"), filepath.Join(s.dir, "2.tmp")
	for _, path := range []string{left, inUse} {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
	}
	for _, path := range []string{left, s.path(key)} {
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Minute)))
	}
	s.Prune()
	assert.NoFileExists(t, left)
	assert.FileExists(t, inUse)
	assert.True(t, has(s, key))
}
