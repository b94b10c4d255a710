//go:build realparts && linux

package packages

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/interop/internal/parts"
)

// A platform says what the installers expect. It is written apart from the build's own table.
type platform struct {
	goos, goarch  string
	npmOS, npmCPU string
	wheelTags     string
}

var platforms = []platform{
	{"linux", "amd64", "linux", "x64", "manylinux2014_x86_64.manylinux_2_17_x86_64.musllinux_1_1_x86_64"},
	{"linux", "arm64", "linux", "arm64", "manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64"},
	{"darwin", "amd64", "darwin", "x64", "macosx_12_0_x86_64"},
	{"darwin", "arm64", "darwin", "arm64", "macosx_12_0_arm64"},
	{"windows", "amd64", "win32", "x64", "win_amd64"},
	{"windows", "arm64", "win32", "arm64", "win_arm64"},
}

func (p platform) npmName() string { return "@resilientmcp/" + p.npmOS + "-" + p.npmCPU }

func (p platform) npmPattern() string {
	return "npm/resilientmcp-" + p.npmOS + "-" + p.npmCPU + "-*.tgz"
}

func (p platform) wheelPattern() string {
	return "wheels/resilientmcp-*-py3-none-" + p.wheelTags + ".whl"
}

func (p platform) archivePattern() string {
	if p.goos == "windows" {
		return "resilientmcp_*_windows_" + p.goarch + ".zip"
	}
	return "resilientmcp_*_" + p.goos + "_" + p.goarch + ".tar.gz"
}

func (p platform) program() string {
	if p.goos == "windows" {
		return "resilientmcp.exe"
	}
	return "resilientmcp"
}

// builtPlatforms returns every platform, or after a build with --host this machine's.
func builtPlatforms(t *testing.T) []platform {
	if len(find(t, "wheels/*")) == 1 {
		return []platform{thisPlatform(t)}
	}
	return platforms
}

func builtVersion(t *testing.T) string {
	return unpack(t, built(t, launcherPattern)).manifest().Get("version").Str
}

type member struct {
	data []byte
	mode fs.FileMode
}

// contents are the members of a package, by name.
type contents map[string]member

func (c contents) names() []string { return slices.Collect(maps.Keys(c)) }

func (c contents) manifest() gjson.Result { return gjson.ParseBytes(c["package/package.json"].data) }

func unpack(t *testing.T, path string) contents {
	packed := strings.NewReader(parts.ReadFile(t, path))
	c := contents{}
	if strings.HasSuffix(path, "gz") {
		inflated, err := gzip.NewReader(packed)
		require.NoError(t, err)
		archive := tar.NewReader(inflated)
		for {
			header, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return c
			}
			require.NoError(t, err)
			data, err := io.ReadAll(archive)
			require.NoError(t, err)
			c[header.Name] = member{data, header.FileInfo().Mode()}
		}
	}
	archive, err := zip.NewReader(packed, packed.Size())
	require.NoError(t, err)
	for _, f := range archive.File {
		data, err := fs.ReadFile(archive, f.Name)
		require.NoError(t, err)
		c[f.Name] = member{data, f.Mode()}
	}
	return c
}

func TestLayoutOfEachPlatform(t *testing.T) {
	for _, p := range builtPlatforms(t) {
		t.Run(p.goos+"-"+p.goarch, func(t *testing.T) {
			t.Parallel()
			program := checkArchive(t, p)
			checkExecutable(t, p, program.data)
			for _, other := range []member{program, checkNPMPackage(t, p), checkWheel(t, p)} {
				assert.Equal(t, fs.FileMode(0o755), other.mode)
				assert.True(t, bytes.Equal(program.data, other.data), "the packages hold different binaries")
			}
		})
	}
}

// checkArchive, like checkNPMPackage and checkWheel, returns the package's binary.
func checkArchive(t *testing.T, p platform) member {
	c := unpack(t, built(t, p.archivePattern()))
	assert.ElementsMatch(t, []string{
		p.program(), "LICENSE", "THIRD_PARTY_LICENSES",
		"completions/resilientmcp.bash", "completions/_resilientmcp", "completions/resilientmcp.fish", "completions/resilientmcp.ps1",
	}, c.names())
	assert.Contains(t, string(c["completions/_resilientmcp"].data), "#compdef resilientmcp")
	assert.Contains(t, string(c["THIRD_PARTY_LICENSES"].data), "github.com/spf13/cobra@")
	return c[p.program()]
}

func checkNPMPackage(t *testing.T, p platform) member {
	c := unpack(t, built(t, p.npmPattern()))
	program := "package/bin/" + p.program()
	assert.ElementsMatch(t, []string{program, "package/package.json", "package/README.md", "package/LICENSE", "package/THIRD_PARTY_LICENSES"}, c.names())
	want := fmt.Sprintf(`{"name":%q,"version":%q,"os":[%q],"cpu":[%q]}`, p.npmName(), builtVersion(t), p.npmOS, p.npmCPU)
	assert.JSONEq(t, want, c.manifest().Get("{name,version,os,cpu,scripts,dependencies}").Raw)
	return c[program]
}

func checkWheel(t *testing.T, p platform) member {
	path := built(t, p.wheelPattern())
	c := unpack(t, path)
	stem, _, _ := strings.Cut(filepath.Base(path), "-py3-")
	program, info := stem+".data/scripts/"+p.program(), stem+".dist-info/"
	assert.ElementsMatch(t, []string{
		program, info + "METADATA", info + "WHEEL", info + "RECORD", info + "licenses/LICENSE", info + "licenses/THIRD_PARTY_LICENSES",
	}, c.names())
	for tag := range strings.SplitSeq(p.wheelTags, ".") {
		assert.Contains(t, string(c[info+"WHEEL"].data), "\nTag: py3-none-"+tag+"\n")
	}

	record := []string{info + "RECORD,,"}
	for name, m := range c {
		if name != info+"RECORD" {
			digest := sha256.Sum256(m.data)
			record = append(record, fmt.Sprintf("%s,sha256=%s,%d", name, base64.RawURLEncoding.EncodeToString(digest[:]), len(m.data)))
		}
	}
	assert.ElementsMatch(t, record, strings.Fields(string(c[info+"RECORD"].data)))

	// pip itself picks this wheel for the platform, from among them all.
	u := newUser(t)
	said := u.run(u.program("python"), "-m", "pip", "download", "--find-links", filepath.Dir(path),
		"--platform", strings.Split(p.wheelTags, ".")[0], "--only-binary=:all:", "--pre", "resilientmcp")
	assert.FileExists(t, u.file(filepath.Base(path)), said)
	return c[program]
}

func TestLauncherDependsOnEveryPlatformAndRunsNoScript(t *testing.T) {
	manifest := unpack(t, built(t, launcherPattern)).manifest()
	dependencies := manifest.Get("optionalDependencies").Map()
	assert.Len(t, dependencies, len(platforms))
	for _, p := range platforms {
		assert.Equal(t, manifest.Get("version").Str, dependencies[p.npmName()].Str)
	}
	assert.JSONEq(t, "{}", manifest.Get("{scripts,dependencies}").Raw)
}

func TestChecksums(t *testing.T) {
	var want []string
	for _, p := range builtPlatforms(t) {
		path := built(t, p.archivePattern())
		want = append(want, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(parts.ReadFile(t, path))), filepath.Base(path)))
	}
	assert.ElementsMatch(t, want, slices.Collect(strings.Lines(parts.ReadFile(t, built(t, "checksums.txt")))))
}
