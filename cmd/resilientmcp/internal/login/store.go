package login

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

const (
	lockPoll    = 10 * time.Millisecond
	lockTimeout = tokenTimeout + 5*time.Second // outlasts another process's renewal

	saveAttempts = 5
	savePause    = 50 * time.Millisecond
)

// A store is the file that holds one server's login. Anyone may read it at any
// time, since it is replaced atomically. Only the holder of its lock changes it.
type store struct {
	server string // from serverKey
	path   string
}

func openStore(server *url.URL) (*store, error) {
	config, err := os.UserConfigDir()
	if err != nil {
		return nil, fmt.Errorf("there is no place to store logins: %w", err)
	}
	key := serverKey(server)
	sum := sha256.Sum256([]byte(key))
	name := hex.EncodeToString(sum[:16]) + ".json"
	return &store{server: key, path: filepath.Join(config, "resilientmcp", "logins", name)}, nil
}

// load returns the stored login, or nil if there is none.
func (s *store) load() (*record, error) {
	r, err := s.read(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("the stored login %s cannot be read: %w (`resilientmcp logout %s` discards it)", s.path, err, s.server)
	}
	return r, nil
}

func (s *store) read(path string) (*record, error) {
	data, err := os.ReadFile(path) //nolint:gosec // The name is a hash, in the user's own directory.
	if err != nil {
		return nil, err
	}
	r, err := parseRecord(data)
	if err != nil {
		return nil, err
	}
	if r.Server != s.server {
		return nil, errors.New("it is for another server")
	}
	return r, nil
}

// lock waits until no other process or goroutine holds the store. The system
// frees the lock of a process that dies.
func (s *store) lock(ctx context.Context) (unlock func(), err error) {
	err = os.MkdirAll(filepath.Dir(s.path), 0o700) //nolint:gosec // The user chooses the directory, and the name is a hash.
	if err != nil {
		return nil, fmt.Errorf("making the directory for logins: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()

	// The lock file is never removed: two processes could then hold one each.
	file := flock.New(strings.TrimSuffix(s.path, ".json") + ".lock")
	_, err = file.TryLockContext(ctx, lockPoll)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another process holds %s for too long", file.Path())
	}
	if err != nil {
		return nil, fmt.Errorf("locking the stored login: %w", err)
	}
	s.finishInterruptedSave()
	return func() { _ = file.Unlock() }, nil
}

// lockAndLoad is how every save begins, so that none replaces a login that it
// could not read. After an error the lock is not held.
func (s *store) lockAndLoad(ctx context.Context) (unlock func(), stored *record, err error) {
	unlock, err = s.lock(ctx)
	if err != nil {
		return nil, nil, err
	}
	stored, err = s.load()
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return unlock, stored, nil
}

// finishInterruptedSave deals with the temporary file of a process that died
// while it saved. A whole one has the only refresh token that still works, so it
// takes the place of the login that it was to replace. Any other is removed.
func (s *store) finishInterruptedSave() {
	dir, name := filepath.Split(s.path)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// atomic.WriteFile adds digits to the name. A user's "….json.bak" is not ours.
		if entry.Name() == name || strings.TrimRight(entry.Name(), "0123456789") != name {
			continue
		}
		temporary := filepath.Join(dir, entry.Name())
		newer, _ := s.read(temporary)
		older, _ := s.read(s.path)
		var err error
		if newer != nil && older != nil {
			err = s.save(newer)
		}
		if err == nil {
			_ = os.Remove(temporary) //nolint:gosec // The user chooses the directory, and the name is a hash.
		}
	}
}

// save replaces the stored login. The caller holds the lock.
func (s *store) save(r *record) error {
	stored := *r
	stored.Version, stored.Server = formatVersion, s.server
	data, err := json.MarshalIndent(stored, "", "  ") //nolint:gosec // Keeping these secrets is the store's job.
	if err != nil {
		return err
	}
	data = append(data, '\n')

	// The new file is private, unless it inherits a looser mode from the old one.
	_ = os.Chmod(s.path, 0o600) //nolint:gosec // The user chooses the directory, and the name is a hash.
	for attempt := 1; ; attempt++ {
		err = atomic.WriteFile(s.path, bytes.NewReader(data))
		if err == nil {
			return nil
		}
		if attempt == saveAttempts {
			return fmt.Errorf("saving the login: %w", err)
		}
		time.Sleep(savePause) // Windows does not replace a file while someone reads it.
	}
}
