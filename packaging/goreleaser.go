package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"text/template"
)

const commandPackage = "./cmd/resilientmcp"

//go:embed goreleaser.yaml.tmpl
var configText string

var configTemplate = template.Must(template.New("config").
	Delims("<<", ">>").
	Funcs(template.FuncMap{"quote": strconv.Quote}).
	Parse(configText))

// A config fills in configTemplate.
type config struct {
	release
	Checkout string
	Main     string
	Targets  []string
	Files    []string // what goes beside the binary
}

// runGoReleaser returns the archives with their checksums, and the binaries in them.
func runGoReleaser(checkout string, r release, targets []platform, licences []file) ([]file, []binary, error) {
	work, err := os.MkdirTemp("", "resilientmcp-packaging")
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = os.RemoveAll(work) }()

	extras, err := completions(checkout)
	if err != nil {
		return nil, nil, err
	}
	extras = append(extras, licences...)

	c := config{release: r, Checkout: checkout, Main: commandPackage}
	for _, p := range targets {
		c.Targets = append(c.Targets, p.goos+"_"+p.goarch)
	}
	for _, f := range extras {
		c.Files = append(c.Files, f.name)
	}
	var text bytes.Buffer
	if err := configTemplate.Execute(&text, c); err != nil {
		return nil, nil, err
	}
	configFile := file{name: "goreleaser.yaml", data: text.Bytes()}
	if err := writeFiles(work, append(extras, configFile)); err != nil {
		return nil, nil, err
	}

	// A zip file holds local times.
	env := []string{"TZ=UTC"}
	_, err = output(work, env, "goreleaser", "release", "--snapshot", "--timeout=2h", "--config", configFile.name)
	if err != nil {
		return nil, nil, err
	}
	return readArtifacts(work)
}

// completions returns the command's completion script for each shell.
func completions(checkout string) ([]file, error) {
	var scripts []file
	for _, shell := range []struct{ name, script string }{
		{"bash", name + ".bash"},
		{"fish", name + ".fish"},
		{"powershell", name + ".ps1"},
		{"zsh", "_" + name},
	} {
		script, err := output(checkout, nil, "go", "run", commandPackage, "completion", shell.name)
		if err != nil {
			return nil, err
		}
		scripts = append(scripts, file{name: "completions/" + shell.script, data: []byte(script)})
	}
	return scripts, nil
}

// readArtifacts returns what GoReleaser says that it has made in the directory work.
func readArtifacts(work string) (archives []file, binaries []binary, err error) {
	list, err := readFile(filepath.Join(work, "dist", "artifacts.json"), "artifacts.json")
	if err != nil {
		return nil, nil, err
	}
	var artifacts []struct{ Type, Name, Path, Goos, Goarch string }
	if err := json.Unmarshal(list.data, &artifacts); err != nil {
		return nil, nil, err
	}
	for _, artifact := range artifacts {
		f, err := readFile(filepath.Join(work, artifact.Path), artifact.Name)
		if err != nil {
			return nil, nil, err
		}
		switch artifact.Type {
		case "Archive", "Checksum":
			archives = append(archives, f)
		case "Binary":
			p, err := findPlatform(artifact.Goos, artifact.Goarch)
			if err != nil {
				return nil, nil, err
			}
			f.executable = true
			binaries = append(binaries, binary{p, f})
		}
	}
	return archives, binaries, nil
}
