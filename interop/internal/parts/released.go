package parts

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// LastRelease is the commit of the latest release, for [BuildRelease].
const LastRelease = "d809b7a"

// BuildRelease builds the resilientmcp command as it was at commit, and returns its
// path. The checkout must have that commit. The program is kept for later runs.
func BuildRelease(t testing.TB, commit string) string {
	t.Helper()
	program := Installed(t, filepath.Join("built", commit, "resilientmcp"))
	if _, err := os.Stat(program); err == nil {
		return program
	}
	archive := Command(t.Context(), "git", "archive", commit)
	archive.Dir = filepath.Join(sourceDir(), "..", "..", "..")
	tarball, err := archive.Output()
	require.NoError(t, err, "reading the commit %s; a shallow clone needs git fetch --unshallow", commit)

	source := t.TempDir()
	unpack := Command(t.Context(), "tar", "-x", "-C", source)
	unpack.Stdin = bytes.NewReader(tarball)
	require.NoError(t, unpack.Run())

	build := Command(t.Context(), "go", "build", "-buildvcs=false", "-o", program, "./cmd/resilientmcp")
	build.Dir = source
	build.Env = append(build.Env, "GOWORK=auto")
	output, err := build.CombinedOutput()
	require.NoError(t, err, "building the release:\n%s", output)
	return program
}
