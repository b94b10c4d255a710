package main

import (
	"fmt"
	"runtime"
	"strings"
)

// A platform is a system and a processor, as each kind of package names them.
type platform struct {
	goos, goarch  string
	npmOS, npmCPU string // Node's process.platform and process.arch
	wheelTag      string // one or more tags, between dots
}

// A static binary runs with either C library, so a Linux wheel has the tags of both.
// macOS 12 is the oldest that Go 1.26 builds for, which packaging/build pins. Go 1.27 needs 13.
var platforms = []platform{
	{"linux", "amd64", "linux", "x64", "manylinux2014_x86_64.manylinux_2_17_x86_64.musllinux_1_1_x86_64"},
	{"linux", "arm64", "linux", "arm64", "manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64"},
	{"darwin", "amd64", "darwin", "x64", "macosx_12_0_x86_64"},
	{"darwin", "arm64", "darwin", "arm64", "macosx_12_0_arm64"},
	{"windows", "amd64", "win32", "x64", "win_amd64"},
	{"windows", "arm64", "win32", "arm64", "win_arm64"},
}

func selectPlatforms(hostOnly bool) ([]platform, error) {
	if !hostOnly {
		return platforms, nil
	}
	host, err := findPlatform(runtime.GOOS, runtime.GOARCH)
	return []platform{host}, err
}

func findPlatform(goos, goarch string) (platform, error) {
	for _, p := range platforms {
		if p.goos == goos && p.goarch == goarch {
			return p, nil
		}
	}
	return platform{}, fmt.Errorf("there is no package for %s/%s", goos, goarch)
}

func (p platform) npmPackage() string { return "@" + name + "/" + p.npmOS + "-" + p.npmCPU }

func (p platform) wheelTags() []string { return strings.Split(p.wheelTag, ".") }

// A binary is the command, built for a platform.
type binary struct {
	platform platform
	file     file
}
