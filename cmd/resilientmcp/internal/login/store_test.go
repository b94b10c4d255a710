package login

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
	"github.com/resilientmcp/resilientmcp/internal/mcptest"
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

	s, err := openStore(Options{Server: mustParse(t, "https://mcp.example.com/mcp")})
	require.NoError(t, err)
	login, err := s.find()
	require.NoError(t, err)
	assert.Equal(t, &record{ //nolint:gosec // They are examples.
		Version:       1,
		owner:         owner{Server: "https://mcp.example.com/mcp"},
		Grant:         grantCode,
		TokenEndpoint: "https://login.example.com/token",
		AuthMethod:    authBasic,
		ClientID:      "example-client",
		ClientSecret:  "example-client-secret",
		Resource:      "https://mcp.example.com/",
		RenewalScope:  "tools files",
		AccessToken:   "example-access-token",
		RefreshToken:  "example-refresh-token",
		RenewAt:       time.Date(2026, 12, 26, 10, 0, 0, 5e8, time.UTC),
	}, login)
}

// The release with version 1 wrote these files, each under this name.
func TestReleasedFilesServeAndRenew(t *testing.T) {
	for fixture, wantForm := range map[string]string{
		"user":         "client_id=registered&grant_type=refresh_token&refresh_token=secret-token-7XHRZCNDVEDT4I3XXNYEBIUQBS&resource=%s",
		"given-client": "grant_type=refresh_token&refresh_token=secret-token-I3O62DBDE4QZVVNJSB23466MI3&resource=%s",
		"machine":      "grant_type=client_credentials&resource=%s&scope=tools",
	} {
		t.Run(fixture, func(t *testing.T) {
			const server = "http://127.0.0.1:37809/mcp"
			r := newRig(t)
			r.server = mustParse(t, server)
			path := filepath.Join(r.store().dir, "3e74b225cf27ade03280766cdc4afb12.json")
			written := readFile(t, "testdata/released-"+fixture+".json")
			writeFile(t, path, written)
			before := r.stored()
			require.NoError(t, file(path).save(before))
			assert.JSONEq(t, written, readFile(t, path), "a field was lost or added")

			r.Next("/token", mcptest.Respond(200, mcptest.JSON, `{"access_token":"access-token-0"}`))
			assert.Equal(t, 200, r.statusOf(r.transport(), newCall(t.Context(), server)))
			assert.Equal(t, fmt.Sprintf(wantForm, url.QueryEscape(server)), r.form().Encode())
			_, secret, _ := r.Seen("/token")[0].BasicAuth()
			assert.Equal(t, before.ClientSecret, secret)
		})
	}
}

func TestSpellingsOfOneServerShareALogin(t *testing.T) {
	key := func(rawURL string) string { return urls.ServerKey(mustParse(t, rawURL)) }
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
		"newer":            {`{"version":3,"access_token":{"example":1}}`, "format version 3, from a newer resilientmcp"},
		"no version":       {`{"access_token":"example-token"}`, "version is missing or unknown"},
		"no token":         {`{"version":1}`, "a field is missing"},
		"another server's": {whole, "for another server"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			running := r.transport()
			path := r.path()
			writeFile(t, path, test.text)

			_, atStart := NewTransport(nil, r.options())
			_, later := running.RoundTrip(newCall(t.Context(), ""))
			for _, err := range []error{atStart, later, LogIn(t.Context(), r.options())} {
				require.ErrorContains(t, err, test.want)
				require.ErrorContains(t, err, path)
				require.ErrorContains(t, err, "resilientmcp logout '"+endpoint+"?QUERY'`")
				assert.NotContains(t, err.Error(), "example")
			}
			assert.Equal(t, test.text, readFile(t, path))

			removed, err := LogOut(t.Context(), r.options())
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
	path := r.path()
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
	path := r.path()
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
	path := r.path()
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
	removed, err := LogOut(t.Context(), r.options())
	require.NoError(t, err)
	assert.False(t, removed)
}

func asVersion1(r *record) {
	*r = record{
		Version: 1, owner: owner{Server: r.Server}, Grant: r.Grant, TokenEndpoint: r.TokenEndpoint, AuthMethod: r.AuthMethod,
		ClientID: r.ClientID, Resource: r.Resource, AccessToken: r.AccessToken, RefreshToken: r.RefreshToken,
	}
}

// finds reports whether a command with those changes to its options finds a login.
func (r *rig) finds(change func(*Options)) bool {
	o := r.options()
	change(&o)
	return r.transportWith(o).HasLogin()
}

func (r *rig) withQuery(query string) func(*Options) {
	return func(o *Options) { o.Server = mustParse(r.t, endpoint+query) }
}

func TestVersion1IsRenewedInPlaceUntilTheNextLogin(t *testing.T) {
	r := newRig(t)
	r.seed(asVersion1)
	old := string(r.store().version1)
	r.requireWorkingLogin()
	var fields map[string]any
	require.NoError(t, json.Unmarshal([]byte(readFile(t, old)), &fields))
	assert.EqualValues(t, 1, fields["version"])
	assert.Equal(t, "refresh-token-2", fields["refresh_token"])
	assert.NotContains(t, fields, "expires_at")
	assert.True(t, r.finds(r.withQuery("?project=other")))
	assert.False(t, r.finds(func(o *Options) { o.Account = "work" }))

	work := r.options()
	work.Account = "work"
	require.NoError(t, LogIn(t.Context(), work))
	assert.FileExists(t, old, "it is another account's")

	running := r.transport()
	require.NoError(t, LogIn(t.Context(), r.options()))
	assert.NoFileExists(t, old)
	assert.False(t, r.finds(r.withQuery("?project=other")))
	assert.Equal(t, 200, r.status(running))
}

func TestLoginBelongsToItsQueryAccountAndClient(t *testing.T) {
	r := newRig(t)
	r.server = mustParse(t, endpoint+"?project=a+b&region=eu")
	r.seed()
	assert.True(t, r.finds(r.withQuery("/?region=eu&project=a%20b")))
	assert.True(t, r.finds(func(o *Options) { o.ClientID = "made" }))

	assert.False(t, r.finds(r.withQuery("?project=c&region=eu")))
	assert.False(t, r.finds(r.withQuery("")))
	assert.False(t, r.finds(func(o *Options) { o.Account = "work" }))
	assert.False(t, r.finds(func(o *Options) { o.ClientID = "other" }))
	assert.False(t, r.finds(func(o *Options) { o.Resource = "api://other" }))
}

func TestOnlyLoginServesWithoutResource(t *testing.T) {
	r := newRig(t)
	forResource := func(resource string) func(*record) {
		return func(login *record) { login.Resource, login.Settings.Resource = resource, resource }
	}
	r.seed(forResource("api://one"))
	assert.Equal(t, "api://one", r.stored().Resource)

	r.seed(forResource("api://two"))
	_, err := NewTransport(nil, r.options())
	require.ErrorContains(t, err, "--resource")
	_, err = LogOut(t.Context(), r.options())
	require.ErrorContains(t, err, "--resource")

	o := r.options()
	o.Resource = "api://one"
	removed, err := LogOut(t.Context(), o)
	require.NoError(t, err)
	assert.True(t, removed)
	assert.Equal(t, "api://two", r.stored().Resource)
}

func TestLogOutRevokes(t *testing.T) {
	for name, change := range map[string]func(*record){
		"version 1": asVersion1,
		"version 2": func(login *record) { login.RevocationEndpoint = site + "/revoke" },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.metadata["revocation_endpoint"] = site + "/revoke"
			r.seed(change)
			removed, err := LogOut(t.Context(), r.options())
			require.NoError(t, err, "the provider's 404 does not keep the login")
			assert.True(t, removed)
			assert.Nil(t, r.stored())
			require.NotEmpty(t, r.Seen("/revoke"))
			assert.Equal(t, "client_id=made&token=refresh-token-1&token_type_hint=refresh_token", r.Seen("/revoke")[0].Body)
			assert.Contains(t, r.log.String(), "were not revoked")
		})
	}
}

func TestListHasNoSecretsAndNamesWhatItCannotRead(t *testing.T) {
	r := newRig(t)
	r.seed(func(login *record) {
		login.Account, login.ClientID, login.ClientSecret, login.Scopes = "work", "c\x1b[2J", clientSecret, []string{"a", "b"}
	})
	writeFile(t, r.path(), `{"version":3}`)
	logins, _, err := List()
	require.ErrorContains(t, err, r.path())
	assert.Equal(t, []Summary{{Server: endpoint + "?...", Account: "work", ClientID: `"c\x1b[2J"`, Issuer: site, Scopes: "a b", State: "renews"}}, logins)
}

// A stored file is refused with an error of our own words, or else survives being saved again.
func FuzzStoredLogin(f *testing.F) {
	fixtures, _ := filepath.Glob("testdata/*.json")
	for _, fixture := range fixtures {
		data, err := os.ReadFile(fixture) //nolint:gosec // The test names the file.
		require.NoError(f, err)
		f.Add(data)
		f.Add(data[:len(data)/2])
	}
	f.Add([]byte(`{"version":3}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		login, err := parseRecord(data)
		if err != nil {
			assert.Regexp(t, `^[\w ,;]+$`, err.Error())
			return
		}
		assert.Regexp(t, `^[0-9a-f-]+\.json$`, login.fileName())
		listed := fmt.Sprint(login.summary())
		assert.False(t, strings.ContainsFunc(listed, func(r rune) bool { return !unicode.IsPrint(r) }), "%q", listed)

		saved, err := json.Marshal(login) //nolint:gosec // As the store does.
		if err != nil {
			return // a time that cannot be written again; the file is then left as it is
		}
		again, err := parseRecord(saved)
		require.NoError(t, err)
		assert.True(t, again.sameToken(login))
		assert.Equal(t, login.fileName(), again.fileName())
	})
}

func TestStoreIsListedOnlyWhenItHasChanged(t *testing.T) {
	r := newRig(t)
	s := r.store()
	require.NoError(t, s.exact.makeDirectory())
	for i := range 200 {
		writeFile(t, filepath.Join(s.dir, fmt.Sprint(i, ".json")), "{}")
	}
	require.NoError(t, os.Chtimes(s.dir, time.Time{}, time.Now().Add(-time.Minute)))
	allocations := testing.AllocsPerRun(10, func() { _, _ = s.find() })
	assert.Less(t, allocations, 200.0, "a listing takes some for each file")

	r.seed(func(login *record) { login.Settings.Resource = "api://one" })
	login, err := s.find()
	require.NoError(t, err)
	assert.NotNil(t, login)
}

func TestHomeThatCannotBeWrittenIsNamedBeforeAnyPage(t *testing.T) {
	r := newRig(t)
	config, err := os.UserConfigDir()
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(config, 0o700))
	writeFile(t, filepath.Join(config, "resilientmcp"), "") // a mode would not stop root
	require.ErrorContains(t, LogIn(t.Context(), r.options()), "read-only home")
	r.requireCall(r.transport(), 401, "read-only home")
	assert.Empty(t, r.pages())
}

func TestListShowsNoKeyInAPath(t *testing.T) {
	r := newRig(t)
	r.server = mustParse(t, site+"/0b9e4c1e-7d52-4f0a-9c3b-5a6d7e8f9a0b/mcp")
	r.seed(func(login *record) { login.Issuer, login.Settings.Resource = r.server.String(), r.server.String() })
	logins, _, err := List()
	require.NoError(t, err)
	const shown = site + "/OMITTED/mcp"
	assert.Equal(t, []string{shown, shown, shown}, []string{logins[0].Server, logins[0].Issuer, logins[0].Resource})
}
