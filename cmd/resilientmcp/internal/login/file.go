package login

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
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

// A file is the path of one stored login. Anyone may read it at any time, since
// it is replaced atomically. Only the holder of its lock changes it.
type file string

// sibling returns the path that differs from f in its extension.
func (f file) sibling(extension string) string {
	return strings.TrimSuffix(string(f), ".json") + extension
}

// load returns the stored login, or nil if there is none.
func (f file) load() (*record, error) {
	r, err := f.read(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, &unreadableError{f, err}
	}
	return r, nil
}

// An unreadableError says that a file is there, and holds no login that can be used.
type unreadableError struct {
	file  file
	cause error
}

func (e *unreadableError) Error() string {
	return fmt.Sprintf("the stored login %s cannot be read: %v", e.file, e.cause)
}

// read returns the login at path, which must be one that belongs in f.
func (f file) read(path string) (*record, error) {
	data, err := os.ReadFile(path) //nolint:gosec // The name is a hash, in the user's own directory.
	if err != nil {
		return nil, err
	}
	r, err := parseRecord(data)
	if err != nil {
		return nil, err
	}
	if r.fileName() != filepath.Base(string(f)) {
		return nil, errors.New("it is for another server or account")
	}
	return r, nil
}

// lock waits until no other process or goroutine holds f. The system frees the
// lock of a process that dies.
func (f file) lock(ctx context.Context) (unlock func(), err error) {
	err = f.makeDirectory()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()

	// The lock file is never removed: two processes could then hold one each.
	lock := flock.New(f.sibling(".lock"))
	_, err = lock.TryLockContext(ctx, lockPoll)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("another process holds %s for too long", lock.Path())
	}
	if err != nil {
		return nil, fmt.Errorf("locking the stored login: %w", err)
	}
	f.finishInterruptedSave()
	return func() { _ = lock.Unlock() }, nil
}

func (f file) makeDirectory() error {
	err := os.MkdirAll(filepath.Dir(string(f)), 0o700)
	if err != nil {
		return errNotWritable(err)
	}
	return nil
}

// checkWritable finds out now what a save would only after the user's work.
func (f file) checkWritable() error {
	err := f.makeDirectory()
	if err != nil {
		return err
	}
	trial, err := os.CreateTemp(filepath.Dir(string(f)), "trial")
	if err != nil {
		return errNotWritable(err)
	}
	return errors.Join(trial.Close(), os.Remove(trial.Name()))
}

func errNotWritable(cause error) error {
	return fmt.Errorf("the directory for logins cannot be written, as in a read-only home (%w); on Linux, XDG_CONFIG_HOME names another", cause)
}

// lockAndLoad is how every save begins, so that none replaces a login that it
// could not read. After an error the lock is not held.
func (f file) lockAndLoad(ctx context.Context) (unlock func(), stored *record, err error) {
	unlock, err = f.lock(ctx)
	if err != nil {
		return nil, nil, err
	}
	stored, err = f.load()
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return unlock, stored, nil
}

// finishInterruptedSave deals with the temporary file of a process that died
// while it saved. A whole one has the only refresh token that still works, so it
// takes the place of the login that it was to replace. Any other is removed.
func (f file) finishInterruptedSave() {
	dir, name := filepath.Split(string(f))
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// atomic.WriteFile adds digits to the name. A user's "….json.bak" is not ours.
		if entry.Name() == name || strings.TrimRight(entry.Name(), "0123456789") != name {
			continue
		}
		temporary := filepath.Join(dir, entry.Name())
		newer, err := f.read(temporary)
		if errors.Is(err, errNewerFormat) {
			continue
		}
		older, _ := f.load()
		if newer != nil && older != nil && f.save(newer) != nil {
			continue
		}
		_ = os.Remove(temporary)
	}
}

// save replaces the stored login. The caller holds the lock.
func (f file) save(r *record) error {
	data, err := json.MarshalIndent(r, "", "  ") //nolint:gosec // Keeping these secrets is the store's job.
	if err != nil {
		return err
	}
	data = append(data, '\n')

	// The new file is private, unless it inherits a looser mode from the old one.
	_ = os.Chmod(string(f), 0o600)
	for attempt := 1; ; attempt++ {
		err = atomic.WriteFile(string(f), bytes.NewReader(data))
		if err == nil {
			return nil
		}
		if attempt == saveAttempts {
			return fmt.Errorf("saving the login: %w", err)
		}
		time.Sleep(savePause) // Windows does not replace a file while someone reads it.
	}
}

// remove removes f, readable or not, and returns the login in it if that could be read.
func (f file) remove(ctx context.Context) (*record, error) {
	// Without the lock, a renewal that is under way would bring the login back.
	unlock, err := f.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	stored, _ := f.load()
	err = os.Remove(string(f))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("removing the login: %w", err)
	}
	return stored, nil
}
