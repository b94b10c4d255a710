//go:build !linux

package parts

import "os/exec"

func dieWithParent(*exec.Cmd) {}
