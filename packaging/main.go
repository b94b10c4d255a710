// Command packaging makes the archives, npm packages and wheels of the resilientmcp
// command. packaging/build runs it, with GoReleaser on the PATH and GOWORK naming
// the checkout's go.work.
//
// GoReleaser builds the binaries and the archives. This program wraps the same
// binaries for npm and pip. The only time that goes into a file is the commit's.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const usage = "usage: packaging/build [--host] DIR"

func main() {
	log.SetFlags(0)
	log.SetPrefix("packaging/build: ")

	args := os.Args[1:]
	hostOnly := slices.Contains(args, "--host")
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == "--host" })
	if len(args) != 1 || strings.HasPrefix(args[0], "-") {
		fmt.Fprintln(os.Stderr, usage)
		os.Exit(2)
	}
	checkout := filepath.Dir(os.Getenv("GOWORK"))
	if err := build(checkout, args[0], hostOnly); err != nil {
		log.Fatal(err)
	}
}

// build makes every package in dir.
func build(checkout, dir string, hostOnly bool) error {
	if err := requireEmpty(dir); err != nil {
		return err
	}
	targets, err := selectPlatforms(hostOnly)
	if err != nil {
		return err
	}
	r, err := describeRelease(checkout)
	if err != nil {
		return err
	}
	log.Printf("version %s, commit %s", r.Version, r.Commit)

	licences, err := collectLicences(checkout)
	if err != nil {
		return err
	}
	packages, binaries, err := runGoReleaser(checkout, r, targets, licences)
	if err != nil {
		return err
	}
	launcher, err := npmLauncher(r, licences)
	if err != nil {
		return err
	}
	packages = append(packages, launcher)
	for _, b := range binaries {
		forNPM, err := npmBinary(r, b, licences)
		if err != nil {
			return err
		}
		forPip, err := wheel(r, b, licences)
		if err != nil {
			return err
		}
		packages = append(packages, forNPM, forPip)
	}
	return writeFiles(dir, packages)
}

// requireEmpty keeps the packages of two builds from being published together.
func requireEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty: remove it, or name another directory", dir)
	}
	return nil
}

// output runs a program in dir, with more variables in env, and returns what it printed.
func output(dir string, env []string, argv ...string) (string, error) {
	cmd := exec.Command(argv[0], argv[1:]...) //nolint:gosec // The callers name git, go and the build's own programs.
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	cmd.Stderr = os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", strings.Join(argv, " "), err)
	}
	return string(printed), nil
}
