//go:build realparts

package login

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

type report struct {
	Usable, Sessions                                               bool
	ProtocolVersion, Replies, Get, UnknownSession, Affinity, Login string
	Tools                                                          int
	LatencyMS                                                      float64
	Problems                                                       []struct{ What, Flag string }
}

// check runs the command's check, which must find that a client can work.
func check(t *testing.T, args ...string) report {
	r := newUser(t).start(append([]string{"check", "--json"}, args...)...)
	status, output := r.finish()
	t.Log(output)
	require.Zero(t, status)
	var found report
	require.NoError(t, json.Unmarshal([]byte(r.stdout.String()), &found))
	require.True(t, found.Usable)
	return found
}

func TestCheckRealServers(t *testing.T) {
	for kind, want := range map[parts.Kind]struct {
		replies, unknownSession string
		problems                int
	}{
		parts.TypeScript: {"SSE with event ids", "400 Bad Request", 1},
		parts.PythonSSE:  {"SSE without event ids", "404 Not Found", 0},
		parts.PythonJSON: {"JSON", "404 Not Found", 0},
	} {
		t.Run(string(kind), func(t *testing.T) {
			found := check(t, parts.StartServer(t, kind).URL())
			assert.Equal(t, "2025-11-25", found.ProtocolVersion)
			assert.True(t, found.Sessions)
			assert.Equal(t, want.replies, found.Replies)
			assert.Contains(t, found.Get, "a listening stream")
			assert.Contains(t, found.UnknownSession, want.unknownSession)
			assert.Contains(t, found.Affinity, "holds")
			assert.Contains(t, found.Login, "not needed")
			assert.GreaterOrEqual(t, found.Tools, 2)
			assert.Positive(t, found.LatencyMS)
			assert.Len(t, found.Problems, want.problems)
		})
	}
}

func TestCheckNginxBuffering(t *testing.T) {
	server := parts.StartServer(t, parts.TypeScript)
	assert.Contains(t, check(t, parts.StartNginx(t, "", server.Addr).URL()).Get, "a listening stream")

	// The SDKs ask nginx not to buffer, in a header that it does not pass on. So
	// the default buffering shows in a second nginx, such as an ingress.
	buffering := parts.StartNginx(t, "", parts.StartNginx(t, "", server.Addr).Addr)
	found := check(t, buffering.URL())
	assert.Contains(t, found.Get, "headers withheld")
	require.NotEmpty(t, found.Problems)
	assert.Equal(t, "--post-only", found.Problems[len(found.Problems)-1].Flag)

	assert.Len(t, check(t, "--post-only", buffering.URL()).Problems, len(found.Problems)-1)
}

func TestCheckNginxWithoutAffinity(t *testing.T) {
	one, other := parts.StartServer(t, parts.PythonJSON), parts.StartServer(t, parts.PythonJSON)
	found := check(t, parts.StartNginx(t, "", one.Addr, other.Addr).URL())
	assert.Contains(t, found.Affinity, "none")
}

func TestCheckNginxWithoutItsServer(t *testing.T) {
	nginx := parts.StartNginx(t, "", parts.FreeAddr(t))
	newUser(t).expect(1, "502 Bad Gateway with HTML", "check", nginx.URL()+"?api_key=secret-in-the-query")
}
