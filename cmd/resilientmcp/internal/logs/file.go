package logs

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
)

const (
	maxFileSize = 1 << 20
	maxLineSize = 4 << 10

	// fullSize leaves room for the lines that other copies of the command write at the same moment.
	fullSize = maxFileSize - 16*maxLineSize
)

// A File is the path of a server's log, which all copies of stdio for that server append to.
// It is empty if the user has no cache directory.
type File string

// FileOf returns the File for server, under any query. It touches no file.
func FileOf(server *url.URL) File {
	cache, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	sum := sha256.Sum256([]byte(urls.ServerKey(server)))
	return File(filepath.Join(cache, "resilientmcp", "logs", fmt.Sprintf("%x.log", sum[:16])))
}

// Write appends one line. A file that is full loses its older half first.
func (f File) Write(line []byte) (int, error) {
	err := os.MkdirAll(filepath.Dir(string(f)), 0o700)
	if err != nil {
		return 0, err
	}
	kept := line
	if len(line) > maxLineSize {
		kept = slices.Concat(line[:maxLineSize-1], []byte("\n"))
	}
	if info, err := os.Stat(string(f)); err == nil && info.Size() > fullSize {
		f.halve()
	}
	file, err := os.OpenFile(string(f), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	_, err = file.Write(kept)
	return len(line), errors.Join(err, file.Close())
}

// halve keeps the newer lines. It may lose one that another copy writes meanwhile.
func (f File) halve() {
	data, _ := os.ReadFile(string(f)) // one that cannot be read is emptied
	_, newer, _ := bytes.Cut(data[max(0, len(data)-fullSize/2):], []byte("\n"))
	_ = os.WriteFile(string(f), newer, 0o600) //nolint:gosec // The name is a hash, in the user's own directory.
}

// warning matches a record of that level or above in either Format, and the error with which the command exits.
var warning = regexp.MustCompile(`^(time=\S+ level=|\{"time":"[^"]*","level":")(WARN|ERROR)|^resilientmcp: `)

// LastWarnings returns up to n lines, oldest first.
func (f File) LastWarnings(n int) (lines []string) {
	data, _ := os.ReadFile(string(f)) // there may have been nothing to log
	for line := range strings.Lines(string(data)) {
		if warning.MatchString(line) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines[max(0, len(lines)-n):]
}
