package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

//go:embed launcher.js
var launcherScript []byte

// A manifest is a package.json.
type manifest struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description"`
	License     string `json:"license"`
	Homepage    string `json:"homepage"`
	Repository  string `json:"repository"`

	// The launcher has these.
	Bin                  map[string]string `json:"bin,omitempty"`
	Engines              map[string]string `json:"engines,omitempty"`
	OptionalDependencies map[string]string `json:"optionalDependencies,omitempty"`

	// A platform's package has these.
	OS              []string `json:"os,omitempty"`
	CPU             []string `json:"cpu,omitempty"`
	PreferUnplugged bool     `json:"preferUnplugged,omitempty"` // or Yarn leaves the binary in a zip file
}

func newManifest(r release, packageName string) manifest {
	return manifest{
		Name:        packageName,
		Version:     r.Version,
		Description: summary,
		License:     "MIT",
		Homepage:    homepage,
		Repository:  "git+" + homepage + ".git",
	}
}

// npmLauncher returns the package that users name. It depends on every platform's
// package, of which npm installs the one that fits.
func npmLauncher(r release, licences []file) (file, error) {
	script := file{name: "bin/" + name + ".js", data: launcherScript, executable: true}
	m := newManifest(r, name)
	m.Bin = map[string]string{name: script.name}
	m.Engines = map[string]string{"node": ">=18"}
	m.OptionalDependencies = map[string]string{}
	for _, p := range platforms {
		m.OptionalDependencies[p.npmPackage()] = r.Version
	}
	return npmPack(r, m, script, licences)
}

// npmBinary returns one platform's package.
func npmBinary(r release, b binary, licences []file) (file, error) {
	m := newManifest(r, b.platform.npmPackage())
	m.OS = []string{b.platform.npmOS}
	m.CPU = []string{b.platform.npmCPU}
	m.PreferUnplugged = true
	program := b.file
	program.name = "bin/" + program.name
	return npmPack(r, m, program, licences)
}

// npmPack returns a package with the layout and the name that "npm pack" would give it.
func npmPack(r release, m manifest, program file, licences []file) (file, error) {
	manifestJSON, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return file{}, err
	}
	members := append([]file{
		{name: "package.json", data: manifestJSON},
		{name: "README.md", data: []byte(description)},
		program,
	}, licences...)

	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, f := range members {
		header := &tar.Header{Name: "package/" + f.name, Mode: int64(f.mode()), Size: int64(len(f.data)), ModTime: r.Time}
		if err := archive.WriteHeader(header); err != nil {
			return file{}, err
		}
		if _, err := archive.Write(f.data); err != nil {
			return file{}, err
		}
	}
	if err := errors.Join(archive.Close(), compressor.Close()); err != nil {
		return file{}, err
	}
	flatName := strings.NewReplacer("@", "", "/", "-").Replace(m.Name)
	return file{name: fmt.Sprintf("npm/%s-%s.tgz", flatName, m.Version), data: packed.Bytes()}, nil
}
