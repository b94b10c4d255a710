package main

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"strings"
	"time"
)

// wheel returns a package for pip and uv. It has no Python code: the binary is one of
// its scripts, which an installer copies to the environment's bin directory.
func wheel(r release, b binary, licences []file) (file, error) {
	stem := name + "-" + r.pythonVersion()
	info := stem + ".dist-info/"

	program := b.file
	program.name = stem + ".data/scripts/" + program.name
	members := []file{
		program,
		{name: info + "METADATA", data: coreMetadata(r, licences)},
		{name: info + "WHEEL", data: wheelMetadata(b.platform)},
	}
	for _, f := range licences {
		members = append(members, file{name: info + "licenses/" + f.name, data: f.data})
	}
	members = append(members, record(info+"RECORD", members))

	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, f := range members {
		if err := addToZip(archive, f, r.Time); err != nil {
			return file{}, err
		}
	}
	if err := archive.Close(); err != nil {
		return file{}, err
	}
	return file{name: fmt.Sprintf("wheels/%s-py3-none-%s.whl", stem, b.platform.wheelTag), data: packed.Bytes()}, nil
}

func coreMetadata(r release, licences []file) []byte {
	lines := []string{
		"Metadata-Version: 2.4",
		"Name: " + name,
		"Version: " + r.pythonVersion(),
		"Summary: " + summary,
		"Project-URL: Homepage, " + homepage,
		"License-Expression: MIT",
	}
	for _, f := range licences {
		lines = append(lines, "License-File: "+f.name)
	}
	lines = append(lines, "Description-Content-Type: text/markdown", "", description)
	return []byte(strings.Join(lines, "\n"))
}

func wheelMetadata(p platform) []byte {
	text := []byte("Wheel-Version: 1.0\nGenerator: resilientmcp-packaging\nRoot-Is-Purelib: false\n")
	for _, tag := range p.wheelTags() {
		text = fmt.Appendf(text, "Tag: py3-none-%s\n", tag)
	}
	return text
}

// record returns the wheel's list of its members, which names itself without a digest.
func record(path string, members []file) file {
	var text []byte
	for _, f := range members {
		digest := sha256.Sum256(f.data)
		text = fmt.Appendf(text, "%s,sha256=%s,%d\n", f.name, base64.RawURLEncoding.EncodeToString(digest[:]), len(f.data))
	}
	return file{name: path, data: fmt.Appendf(text, "%s,,\n", path)}
}

// addToZip puts the file's sizes before its data. [zip.Writer.CreateHeader] would put
// them after it, in a data descriptor, which strict readers of wheels refuse.
func addToZip(archive *zip.Writer, f file, modified time.Time) error {
	var compressed bytes.Buffer
	compressor, err := flate.NewWriter(&compressed, flate.DefaultCompression)
	if err != nil {
		return err
	}
	if _, err := compressor.Write(f.data); err != nil {
		return err
	}
	if err := compressor.Close(); err != nil {
		return err
	}

	const deflateVersion = 20 // 2.0, the version of the format that brought Deflate
	header := &zip.FileHeader{
		Name:               f.name,
		Method:             zip.Deflate,
		CreatorVersion:     deflateVersion,
		ReaderVersion:      deflateVersion,
		CRC32:              crc32.ChecksumIEEE(f.data),
		CompressedSize64:   uint64(len(compressed.Bytes())),
		UncompressedSize64: uint64(len(f.data)),
	}
	header.SetMode(f.mode())
	header.SetModTime(modified) //nolint:staticcheck // CreateRaw ignores the field Modified.
	w, err := archive.CreateRaw(header)
	if err != nil {
		return err
	}
	_, err = compressed.WriteTo(w)
	return err
}
