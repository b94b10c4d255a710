//go:build realparts && linux

package packages

import (
	"bytes"
	"debug/elf"
	"debug/macho"
	"debug/pe"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// checkExecutable checks that the platform could load the program.
func checkExecutable(t *testing.T, p platform, program []byte) {
	switch p.goos {
	case "linux":
		f, err := elf.NewFile(bytes.NewReader(program))
		require.NoError(t, err)
		assert.Equal(t, map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}[p.goarch], f.Machine)
		for _, segment := range f.Progs {
			assert.NotEqual(t, elf.PT_INTERP, segment.Type, "the binary is not static")
		}
	case "darwin":
		f, err := macho.NewFile(bytes.NewReader(program))
		require.NoError(t, err)
		assert.Equal(t, map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64}[p.goarch], f.Cpu)
		assert.Contains(t, p.wheelTags, "macosx_"+oldestMacOS(f)+"_", "this Go builds for another macOS than the wheel's tag says")
	case "windows":
		f, err := pe.NewFile(bytes.NewReader(program))
		require.NoError(t, err)
		assert.Equal(t, map[string]uint16{"amd64": pe.IMAGE_FILE_MACHINE_AMD64, "arm64": pe.IMAGE_FILE_MACHINE_ARM64}[p.goarch], f.Machine)
	}
}

// oldestMacOS returns the version that the program needs, such as "12_0".
func oldestMacOS(f *macho.File) string {
	const buildVersion = 0x32 // LC_BUILD_VERSION, whose fourth word is that version
	for _, load := range f.Loads {
		if raw := load.Raw(); f.ByteOrder.Uint32(raw) == buildVersion {
			version := f.ByteOrder.Uint32(raw[12:])
			return fmt.Sprintf("%d_%d", version>>16, version>>8&0xff)
		}
	}
	return "unknown"
}
