package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const noticesHeading = `The resilientmcp command contains the Go modules below. The source of each is at its path.
It also contains Go's standard library, whose licence is that of the golang.org/x modules.
`

var licenceName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)(\.(txt|md))?$`)

// collectLicences returns the project's licence, and those of the modules in its binaries.
func collectLicences(checkout string) ([]file, error) {
	own, err := readFile(filepath.Join(checkout, "LICENSE"), "LICENSE")
	if err != nil {
		return nil, err
	}
	modules, err := linkedModules(checkout)
	if err != nil {
		return nil, err
	}
	notices := bytes.NewBufferString(noticesHeading)
	for _, m := range modules {
		text, err := m.licence()
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(notices, "\n======== %s\n\n%s", m.id, text)
	}
	return []file{own, {name: "THIRD_PARTY_LICENSES", data: notices.Bytes()}}, nil
}

// A module is a dependency of the command.
type module struct {
	id  string // path@version
	dir string
}

// linkedModules returns the modules that the command has on any platform, in order.
func linkedModules(checkout string) ([]module, error) {
	const format = "{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}"
	var lines []string
	for _, p := range platforms {
		env := []string{"GOOS=" + p.goos, "GOARCH=" + p.goarch}
		printed, err := output(checkout, env, "go", "list", "-deps", "-f", format, commandPackage)
		if err != nil {
			return nil, err
		}
		lines = slices.AppendSeq(lines, strings.Lines(printed))
	}
	slices.Sort(lines)

	var modules []module
	for _, line := range slices.Compact(lines) {
		id, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		modules = append(modules, module{id, dir})
	}
	return modules, nil
}

func (m module) licence() ([]byte, error) {
	entries, err := os.ReadDir(m.dir)
	if err != nil {
		return nil, err
	}
	var text []byte
	for _, entry := range entries {
		if !licenceName.MatchString(entry.Name()) {
			continue
		}
		f, err := readFile(filepath.Join(m.dir, entry.Name()), entry.Name())
		if err != nil {
			return nil, err
		}
		text = append(text, f.data...)
	}
	if len(text) == 0 {
		return nil, fmt.Errorf("%s has no licence file", m.id)
	}
	return text, nil
}
