package main

import "runtime/debug"

// version returns the module's version, which the go command stamps.
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" {
		return "(devel)"
	}
	return info.Main.Version
}
