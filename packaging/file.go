package main

import (
	"io/fs"
	"os"
	"path/filepath"
)

// A file is a package, or a member of one.
type file struct {
	name       string // a relative path, with slashes
	data       []byte
	executable bool
}

func (f file) mode() fs.FileMode {
	if f.executable {
		return 0o755
	}
	return 0o644
}

// readFile returns the file at path, under another name.
func readFile(path, name string) (file, error) {
	data, err := os.ReadFile(path) //nolint:gosec // The build names its own files.
	return file{name: name, data: data}, err
}

func writeFiles(dir string, files []file) error {
	for _, f := range files {
		path := filepath.Join(dir, filepath.FromSlash(f.name))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // Packages are public.
			return err
		}
		if err := os.WriteFile(path, f.data, f.mode()); err != nil { //nolint:gosec // The caller chooses the directory.
			return err
		}
	}
	return nil
}
