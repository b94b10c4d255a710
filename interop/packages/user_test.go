//go:build realparts && linux

package packages

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

func setting(t testing.TB, name string) string {
	value := os.Getenv(name)
	require.NotEmpty(t, value, "%s is not set: use packaging/check", name)
	return value
}

// find returns the built files that match a pattern.
func find(t testing.TB, pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(setting(t, "PACKAGES"), pattern))
	require.NoError(t, err)
	return paths
}

// built returns the one built file that matches a pattern.
func built(t testing.TB, pattern string) string {
	paths := find(t, pattern)
	require.Len(t, paths, 1, pattern)
	return paths[0]
}

const launcherPattern = "npm/resilientmcp-[0-9]*.tgz"

// A user has an empty folder, Node, Python and uv. The user has no Go, and no registry.
type user struct {
	t    testing.TB
	home string
	bin  string // the only directory on the PATH
	env  []string
}

func newUser(t testing.TB) *user {
	u := &user{t: t, home: filepath.Join(t.TempDir(), "a home"), bin: t.TempDir()}
	require.NoError(t, os.Mkdir(u.home, 0o700))
	programs := []string{filepath.Join(setting(t, "PACKAGING_TOOLS"), "uv"), filepath.Join(setting(t, "PACKAGING_TOOLS"), "uvx")}
	for _, name := range []string{"node", "npm", "npx", "python"} {
		programs = append(programs, parts.Installed(t, "bin/"+name))
	}
	for _, name := range []string{"sh", "tar", "gzip"} {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		programs = append(programs, path)
	}
	for _, path := range programs {
		require.NoError(t, os.Symlink(path, u.program(filepath.Base(path))))
	}
	u.env = []string{
		"HOME=" + u.home, "PATH=" + u.bin,
		"npm_config_offline=true", "npm_config_audit=false", "npm_config_update_notifier=false",
		"PIP_NO_INDEX=1", "PIP_DISABLE_PIP_VERSION_CHECK=1", "UV_OFFLINE=1",
	}
	return u
}

func (u *user) program(name string) string { return filepath.Join(u.bin, name) }

func (u *user) file(name string) string { return filepath.Join(u.home, name) }

func (u *user) command(argv ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(u.t.Context(), 2*parts.Patience)
	u.t.Cleanup(cancel)
	cmd := parts.Command(ctx, argv...)
	cmd.Dir, cmd.Env = u.home, u.env
	return cmd
}

// run runs a program that must succeed, and returns what it said.
func (u *user) run(argv ...string) string {
	said, err := u.command(argv...).CombinedOutput()
	require.NoError(u.t, err, "%s:\n%s", argv, said)
	return string(said)
}

// installFromNPM returns the path of the launcher.
func (u *user) installFromNPM() string {
	u.run(u.program("npm"), "install", "--prefix", u.home, built(u.t, launcherPattern), built(u.t, thisPlatform(u.t).npmPattern()))
	return u.file("node_modules/.bin/resilientmcp")
}

// removeExecve makes the user's Node like one before 22.15.
func (u *user) removeExecve() {
	script := filepath.Join(u.t.TempDir(), "old.cjs")
	parts.WriteFile(u.t, script, "delete process.execve;")
	u.env = append(u.env, "NODE_OPTIONS=--require "+strconv.Quote(script))
}

// processes returns the command line of each process of the user's that still runs.
func (u *user) processes() []string {
	dirs, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	var running []string
	for _, dir := range dirs {
		// Both files are empty or gone once the process has ended.
		environment, _ := os.ReadFile(filepath.Clean(dir + "/environ"))
		if slices.Contains(strings.Split(string(environment), "\x00"), "HOME="+u.home) {
			line, _ := os.ReadFile(filepath.Clean(dir + "/cmdline"))
			running = append(running, strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return running
}

func thisPlatform(t testing.TB) platform {
	i := slices.IndexFunc(platforms, func(p platform) bool { return p.goos == runtime.GOOS && p.goarch == runtime.GOARCH })
	require.NotEqual(t, -1, i, "there is no package for this machine")
	return platforms[i]
}
