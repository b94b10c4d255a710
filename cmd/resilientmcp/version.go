package main

import (
	"fmt"
	"runtime/debug"
)

// packaging/build sets these through the linker.
var packageVersion, packageCommit string

// version returns the package's version and commit. Outside a package it returns the
// module's version, which the go command makes from the tag or the commit.
func version() string {
	if packageVersion != "" {
		return fmt.Sprintf("%s (commit %s)", packageVersion, packageCommit)
	}
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" {
		return "(devel)"
	}
	return info.Main.Version
}
