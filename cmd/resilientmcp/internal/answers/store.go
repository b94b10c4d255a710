// Package answers owns a server's stored answers: its last ones to the handshake
// and to the lists, from which stdio can start while the server is away.
//
// Each answer is a file in the user's cache directory, which is replaced whole, so
// copies of the command need no lock. A file that cannot be read is ignored.
package answers

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

const (
	formatVersion = 1

	// maxAge is how long a file stays that no start has written. A token in a
	// header flag leaves a set of them each time it changes.
	maxAge = 90 * 24 * time.Hour

	// A temporary file of maxTemporaryAge was left by a copy that was killed as it saved.
	temporaryExtension = ".tmp"
	maxTemporaryAge    = time.Minute
)

// An Answer is a response without its id. One of its fields is set, to a JSON object.
type Answer struct {
	Result json.RawMessage `json:"result,omitempty"`
	Error  json.RawMessage `json:"error,omitempty"`
}

// A record is the content of a file.
type record struct {
	Format int       `json:"format"`
	Saved  time.Time `json:"saved"`
	Answer
}

// A Key names an answer: the request's method, and the protocol version that the host asked for.
type Key struct{ Method, Version string }

// A Store holds the answers that one server has given to one user.
// The zero Store holds none, and keeps none.
type Store struct {
	dir  string
	user string // a digest
}

// Open returns the Store for the server at u, and the user whom header and identity describe.
// It touches no file.
func Open(u *url.URL, header http.Header, identity ...string) Store {
	dir, err := directoryOf(u)
	if err != nil {
		return Store{}
	}
	return Store{dir: dir, user: digest(u.String(), fmt.Sprintf("%q", header), digest(identity...))}
}

// Remove removes all the answers that are stored for the server at u, under any query and account.
func Remove(u *url.URL) error {
	dir, err := directoryOf(u)
	if err != nil {
		return nil // without a cache directory, nothing was stored
	}
	return os.RemoveAll(dir)
}

// Load returns an answer and when it was saved, or false if there is none that can be read.
func (s Store) Load(key Key) (_ Answer, saved time.Time, found bool) {
	if s.dir == "" {
		return Answer{}, time.Time{}, false
	}
	data, err := os.ReadFile(s.path(key))
	if err != nil {
		return Answer{}, time.Time{}, false
	}
	var r record
	err = json.Unmarshal(data, &r)
	isResult := bytes.HasPrefix(r.Result, []byte("{")) && r.Error == nil
	isError := r.Result == nil && gjson.GetBytes(r.Error, "code").Type == gjson.Number && jsonrpc.ParseError(r.Error) != nil
	if err != nil || r.Format != formatVersion || !isResult && !isError {
		return Answer{}, time.Time{}, false
	}
	return r.Answer, r.Saved, true
}

// Save replaces an answer. It does not wait for the disk: what a crash cuts short is ignored.
func (s Store) Save(key Key, a Answer) error {
	if s.dir == "" {
		return nil
	}
	err := os.MkdirAll(s.dir, 0o700)
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(s.dir, "*"+temporaryExtension) // for the user alone
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(file)
	encoder.SetEscapeHTML(false)
	err = errors.Join(encoder.Encode(record{formatVersion, time.Now(), a}), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), s.path(key))
	}
	if err != nil {
		_ = os.Remove(file.Name()) // or else Prune does
	}
	return err
}

// Delete removes an answer, if it can.
func (s Store) Delete(key Key) {
	if s.dir != "" {
		_ = os.Remove(s.path(key))
	}
}

// Prune removes the server's files that are long out of use, as far as it can.
func (s Store) Prune() {
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		limit := maxAge
		if filepath.Ext(entry.Name()) == temporaryExtension {
			limit = maxTemporaryAge
		}
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) > limit {
			_ = os.Remove(filepath.Join(s.dir, entry.Name()))
		}
	}
}

func (s Store) path(key Key) string {
	return filepath.Join(s.dir, digest(s.user, key.Method, key.Version)+".json")
}

// directoryOf gives one directory to all the spellings of u that share a login.
func directoryOf(u *url.URL) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(cache, "resilientmcp", "answers", digest(urls.ServerKey(u))), nil
}

// digest returns a file name that stands for parts, and shows nothing of them.
func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}
