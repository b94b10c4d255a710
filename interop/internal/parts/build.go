package parts

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// built is what became of this test binary's one build of the command.
var built struct {
	once   sync.Once
	output []byte
	err    error
}

// BuildCommand builds the resilientmcp command from this checkout, and returns its path.
func BuildCommand(t testing.TB) string {
	t.Helper()
	// Packages are tested at the same time, so each has a copy of its own.
	tested := filepath.Base(os.Args[0])
	program := Installed(t, filepath.Join("built", tested, "resilientmcp"))

	built.once.Do(func() {
		cmd := Command(t.Context(), "go", "build", "-buildvcs=false", "-o", program, "./cmd/resilientmcp")
		cmd.Dir = filepath.Join(sourceDir(), "..", "..", "..")
		// Outside the workspace, its go.mod would bring in a published library.
		cmd.Env = append(cmd.Env, "GOWORK=auto")
		built.output, built.err = cmd.CombinedOutput()
	})
	require.NoError(t, built.err, "building the command:\n%s", built.output)
	return program
}
