package parts

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// A Kind names one of the real MCP servers.
type Kind string

// The servers. All speak the protocol as it was before 2026-07-28.
const (
	TypeScript      Kind = "TypeScript"       // server-everything
	PythonSSE       Kind = "Python"           // the Python SDK, replying as SSE
	PythonJSON      Kind = "Python-JSON"      // the Python SDK, replying without SSE
	PythonStateless Kind = "Python-stateless" // PythonJSON with no sessions

	// These have "work" alone, which takes 50 ms and cannot be held. They start quickly,
	// and their output has the line "request" for each one.
	Minimal          Kind = "minimal"           // the TypeScript SDK, replying without SSE
	MinimalStateless Kind = "minimal-stateless" // Minimal with no sessions
)

func (k Kind) argv(t testing.TB) []string {
	switch k {
	case TypeScript:
		return NodeScript(t, testdata("everything.mjs"))
	case Minimal:
		return NodeScript(t, testdata("minimal.mjs"))
	case MinimalStateless:
		return NodeScript(t, testdata("minimal.mjs"), "--stateless")
	case PythonJSON:
		return Python(t, testdata("server.py"), "--json")
	case PythonStateless:
		return Python(t, testdata("server.py"), "--json", "--stateless")
	}
	return Python(t, testdata("server.py"))
}

// A Server is a real MCP server with two tools, which take a string "key" and
// return it.
//
// "work" counts its run under the key. With "hold": true it then reports progress 1,
// and lasts until Release. "announce" says on the listening stream that the resource
// whose URI is the key was updated.
type Server struct {
	*Process
	Kind Kind

	runs    string // the file with a line for each run
	release string // the file that ends held calls by existing
}

// StartServer starts a server. Its count of runs outlives a restart.
func StartServer(t testing.TB, kind Kind) *Server {
	t.Helper()
	dir := t.TempDir()
	s := &Server{
		Process: NewProcess(t, string(kind)),
		Kind:    kind,
		runs:    filepath.Join(dir, "runs"),
		release: filepath.Join(dir, "release"),
	}
	s.Argv, s.Dir = kind.argv(t), Installed(t, "npm")
	s.Env = []string{"PORT=" + port(s.Addr), "RUNS=" + s.runs, "RELEASE=" + s.release}
	s.Start()
	return s
}

// Ran returns how often "work" has begun to run under the key. No key may end in another.
func (s *Server) Ran(key string) int {
	data, _ := os.ReadFile(s.runs) // it is missing until the first run
	return bytes.Count(data, []byte(key+"\n"))
}

// Release lets held calls end, now and from now on.
func (s *Server) Release() { WriteFile(s.t, s.release, "") }
