package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// interop/packages tests the packages themselves, with the real installers.

var committed = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func TestVersions(t *testing.T) {
	for tags, want := range map[string]struct{ npm, python string }{
		"":                                 {"0.0.0-dev.20260102030405", "0.0.0.dev20260102030405"},
		"verified otelresilientmcp/v2.0.0": {"0.0.0-dev.20260102030405", "0.0.0.dev20260102030405"},
		"v1.2.3":                           {"1.2.3", "1.2.3"},
		"v2.0.0 cmd/resilientmcp/v1.10.0":  {"1.10.0", "1.10.0"},
		"v1.0.0-alpha.0":                   {"1.0.0-alpha.0", "1.0.0a0"},
		"v1.0.0-beta.2":                    {"1.0.0-beta.2", "1.0.0b2"},
		"cmd/resilientmcp/v1.0.0-rc.11":    {"1.0.0-rc.11", "1.0.0rc11"},
	} {
		version, err := chooseVersion(strings.Fields(tags), committed)
		require.NoError(t, err, tags)
		assert.Equal(t, want.npm, version, tags)
		assert.Equal(t, want.python, release{Version: version}.pythonVersion(), tags)
	}
}

func TestATagThatARegistryWouldRefuseIsAnError(t *testing.T) {
	for _, tag := range []string{"v1.2", "v1.02.3", "v1.2.3-preview.1", "v1.2.3-rc.01", "cmd/resilientmcp/v1.2.3+build"} {
		_, err := chooseVersion([]string{tag}, committed)
		assert.ErrorContains(t, err, tag)
	}
}

func TestADirectoryWithFilesIsRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, requireEmpty(dir))
	require.NoError(t, requireEmpty(filepath.Join(dir, "new")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "old.whl"), nil, 0o600))
	assert.ErrorContains(t, build(".", dir, true), "is not empty")
}

func TestAModuleGivesItsLicenceAndNotice(t *testing.T) {
	m := module{id: "example.com/m@v1.0.0", dir: t.TempDir()}
	require.NoError(t, writeFiles(m.dir, []file{{name: "license.go", data: []byte("code")}}))
	_, err := m.licence()
	require.ErrorContains(t, err, "example.com/m@v1.0.0 has no licence file")

	require.NoError(t, writeFiles(m.dir, []file{{name: "License.txt", data: []byte("terms\n")}, {name: "NOTICE", data: []byte("credit\n")}}))
	text, err := m.licence()
	require.NoError(t, err)
	assert.Equal(t, "terms\ncredit\n", string(text))
}
