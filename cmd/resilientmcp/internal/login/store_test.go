package login

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path) //nolint:gosec // The test names the file.
	require.NoError(t, err)
	return string(data)
}

func writeFile(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// Users have files like this one, under this name. Neither the fixture nor the
// name may ever change: a new format gets a fixture of its own.
func TestVersion1IsOpenedWhole(t *testing.T) {
	useNewHome(t)
	config, err := os.UserConfigDir()
	require.NoError(t, err)
	writeFile(t, filepath.Join(config, "resilientmcp", "logins", "7a930d27a3f5c4643da88c1794444840.json"), readFile(t, "testdata/version1.json"))

	s, err := openStore(mustParse(t, "https://mcp.example.com/mcp"))
	require.NoError(t, err)
	login, err := s.load()
	require.NoError(t, err)
	assert.Equal(t, &record{ //nolint:gosec // They are examples.
		Version:       1,
		Server:        "https://mcp.example.com/mcp",
		Grant:         grantCode,
		TokenEndpoint: "https://login.example.com/token",
		AuthMethod:    authBasic,
		ClientID:      "example-client",
		ClientSecret:  "example-client-secret",
		Resource:      "https://mcp.example.com/",
		Scope:         "tools files",
		AccessToken:   "example-access-token",
		RefreshToken:  "example-refresh-token",
		RenewAt:       time.Date(2026, 12, 26, 10, 0, 0, 5e8, time.UTC),
	}, login)
}

func TestSpellingsOfOneServerShareALogin(t *testing.T) {
	key := func(rawURL string) string { return serverKey(mustParse(t, rawURL)) }
	for _, same := range []string{"HTTPS://MCP.example.com:443/mcp", "https://mcp.example.com/mcp/", "https://me:pw@mcp.example.com/mcp?key=1#a"} {
		assert.Equal(t, "https://mcp.example.com/mcp", key(same))
	}
	for _, other := range []string{"http://mcp.example.com/mcp", "https://mcp.example.com:8443/mcp", "https://mcp.example.com/MCP"} {
		assert.Equal(t, other, key(other))
	}
}

func TestUnreadableStoreIsReportedAndKept(t *testing.T) {
	whole := readFile(t, "testdata/version1.json")
	for name, test := range map[string]struct{ text, want string }{
		"empty":            {"", "not a JSON object"},
		"cut":              {whole[:len(whole)-20], "not a JSON object"},
		"newer":            {`{"version":2,"access_token":{"example":1}}`, "format version 2, from a newer resilientmcp"},
		"no version":       {`{"access_token":"example-token"}`, "version is missing or unknown"},
		"no token":         {`{"version":1}`, "a field is missing"},
		"another server's": {whole, "for another server"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			running := r.transport()
			path := r.store().path
			writeFile(t, path, test.text)

			_, atStart := NewTransport(nil, r.server, nil)
			_, later := running.RoundTrip(newCall(t.Context(), ""))
			for _, err := range []error{atStart, later, LogIn(t.Context(), r.options())} {
				require.ErrorContains(t, err, test.want)
				require.ErrorContains(t, err, path)
				require.ErrorContains(t, err, "resilientmcp logout "+endpoint+"`")
				assert.NotContains(t, err.Error(), "example")
			}
			assert.Equal(t, test.text, readFile(t, path))

			removed, err := LogOut(t.Context(), r.server)
			require.NoError(t, err)
			assert.True(t, removed)
			require.NoError(t, LogIn(t.Context(), r.options()))
		})
	}
}

func TestOnlyTheUserCanReadTheStore(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there the profile's access list does this")
	}
	r := newRig(t)
	r.seed()
	path := r.store().path
	require.NoError(t, os.Chmod(path, 0o644)) //nolint:gosec // As a careless restore leaves it.
	r.seed()
	for name, want := range map[string]os.FileMode{path: 0o600, filepath.Dir(path): 0o700} {
		info, err := os.Stat(name)
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode().Perm(), name)
	}
}

func TestInterruptedSaveIsFinished(t *testing.T) {
	r := newRig(t)
	r.seed()
	path := r.store().path
	older := readFile(t, path)
	r.seed()
	newer := readFile(t, path)
	writeFile(t, path, older)
	writeFile(t, path+"123", newer)
	writeFile(t, path+"456", newer[:len(newer)/2])
	writeFile(t, path+".bak", older)

	assert.Equal(t, 200, r.status(r.transport()))
	assert.Empty(t, r.Seen("/token"), "the spent refresh token was presented")
	files, err := filepath.Glob(filepath.Join(filepath.Dir(path), "*"))
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{path, path + ".bak", strings.TrimSuffix(path, ".json") + ".lock"}, files)
}

func TestRecoveredTokenThatHasEndedIsRefreshed(t *testing.T) {
	r := newRig(t)
	r.seed()
	path := r.store().path
	older := readFile(t, path)
	r.seed()
	require.NoError(t, os.Rename(path, path+"123"))
	writeFile(t, path, older)
	r.expire()

	assert.Equal(t, 200, r.status(r.transport()))
	assert.Len(t, r.Seen("/token"), 1)
}

func TestLogOutWithoutALogin(t *testing.T) {
	r := newRig(t)
	removed, err := LogOut(t.Context(), r.server)
	require.NoError(t, err)
	assert.False(t, removed)
}

func TestRefreshTokenIsNotSpentIfTheNextCannotBeSaved(t *testing.T) {
	withLogin(t, func(t *testing.T, r *rig) {
		// Permissions do not stop root. This name leaves no room for a temporary file's digits.
		s := r.store()
		content := readFile(t, s.path)
		s.path = filepath.Join(filepath.Dir(s.path), strings.Repeat("a", 250)+".json")
		writeFile(t, s.path, content)

		_, err := newKeeper(s, r.client()).renew(t.Context(), r.stored())
		require.ErrorIs(t, err, ErrNotRenewed)
		require.ErrorContains(t, err, "saving the login")
		assert.Empty(t, r.Seen("/token"))
	})
}
