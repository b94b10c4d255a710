package login

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
)

// An owner is a URL with its query, and an account. It has one login for each --resource.
type owner struct {
	Server  string `json:"server"`                 // from urls.ServerKey
	Query   string `json:"query_sha256,omitempty"` // from queryDigest; since version 2
	Account string `json:"account,omitempty"`      // since version 2
}

func ownerOf(server *url.URL, account string) owner {
	return owner{Server: urls.ServerKey(server), Query: queryDigest(server.RawQuery), Account: account}
}

// queryDigest is the same for any order and escaping of the parameters.
func queryDigest(query string) string {
	values, err := url.ParseQuery(query)
	if err == nil {
		query = values.Encode()
	}
	if query == "" {
		return ""
	}
	return digest(query, sha256.Size)
}

// digest returns the first size bytes of text's SHA-256, in hex.
func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:size])
}

// prefix starts the name of each of o's files.
func (o owner) prefix() string { return digest(o.Server+"\n"+o.Query+"\n"+o.Account, 16) + "-" }

func (o owner) fileNameFor(resource string) string { return o.prefix() + digest(resource, 8) + ".json" }

func (o owner) version1FileName() string { return digest(o.Server, 16) + ".json" }

// fileName returns the name of the file in which r belongs.
func (r *record) fileName() string {
	if r.Version == 1 {
		return r.version1FileName()
	}
	return r.fileNameFor(r.Settings.Resource)
}

func storeDirectory() (string, error) {
	config, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is no place to store logins: %w", err)
	}
	return filepath.Join(config, "resilientmcp", "logins"), nil
}

// A store finds the login that a command's URL and flags mean, among all that the user has.
type store struct {
	dir           string
	owner         owner
	resource      string            // as --resource gives it
	clientID      string            // as --client-id gives it
	params        map[string]string // as --authorize-param gives them
	login, logout string            // the commands that replace and remove the login

	exact    file // for resource itself
	version1 file // empty for a named account, since that version had none

	mu       sync.Mutex
	cached   *record
	cachedAs fs.FileInfo // of the file that cached was read from
	listed   []file
	listedAs fs.FileInfo // of the directory as it was listed, or nil if it may change unseen
}

func openStore(o Options) (*store, error) {
	dir, err := storeDirectory()
	if err != nil {
		return nil, err
	}
	s := &store{dir: dir, owner: ownerOf(o.Server, o.Account), resource: o.Resource, clientID: o.ClientID, params: paramsOf(o.AuthorizeParams)}
	s.login, s.logout = o.loginCommand(), o.logoutCommand()
	s.exact = s.file(s.owner.fileNameFor(o.Resource))
	if o.Account == "" {
		s.version1 = s.file(s.owner.version1FileName())
	}
	return s, nil
}

func (s *store) file(name string) file { return file(filepath.Join(s.dir, name)) }

var errOtherParams = errors.New("the stored login was made with another --authorize-param, and may be another user's")

// find returns the login that serves, or nil if there is none.
func (s *store) find() (*record, error) {
	login, err := s.load()
	switch {
	case !s.hasParamsOf(login):
		return nil, s.refuseOtherParams()
	case !s.accepts(login):
		return nil, err
	}
	return login, nil
}

func (s *store) refuseOtherParams() error {
	return fmt.Errorf("%w: give each user an --account of their own, or run `%s` to replace it", errOtherParams, s.login)
}

// load returns the login that is stored in the place of the one that would serve, or nil. It
// reads a file only when that has changed.
func (s *store) load() (*record, error) {
	f, info, err := s.locate()
	if f == "" {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cached == nil || !unchanged(s.cachedAs, info) {
		s.cached, err = f.load()
		s.cachedAs = info
	}
	if err != nil {
		return nil, fmt.Errorf("%w (`%s` discards it)", err, s.logout)
	}
	return s.cached, nil
}

func unchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && before.ModTime().Equal(now.ModTime()) && before.Size() == now.Size()
}

// accepts reports whether r, which may be nil, is for the client and the resource that were given.
func (s *store) accepts(r *record) bool {
	return r != nil && (s.clientID == "" || s.clientID == r.ClientID) && (s.resource == "" || s.resource == r.Resource)
}

// hasParamsOf reports whether r was made with the parameters that were given, if there are any and r is not nil.
func (s *store) hasParamsOf(r *record) bool {
	return r == nil || len(s.params) == 0 || maps.Equal(s.params, paramsOf(r.Settings.AuthorizeParams))
}

// paramsOf returns the parameters that are sent for pairs, each "key=value". The last of a key counts.
func paramsOf(pairs []string) map[string]string {
	params := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		params[key] = value
	}
	return params
}

var errSeveralLogins = errors.New("several logins are stored for this URL and account: choose one with --resource (`resilientmcp logins` lists them)")

// locate returns the file that may hold the login, or nothing. A directory that
// cannot be entered, as in many containers, holds no login.
func (s *store) locate() (file, fs.FileInfo, error) {
	info, err := os.Stat(string(s.exact))
	if err == nil {
		return s.exact, info, nil
	}
	f := s.version1
	if s.resource == "" {
		others := s.ownersFiles()
		if len(others) > 1 {
			return "", nil, errSeveralLogins
		}
		if len(others) == 1 {
			f = others[0]
		}
	}
	info, err = os.Stat(string(f))
	if err != nil {
		return "", nil, nil
	}
	return f, info, nil
}

// clockTick is the longest that a file system gives one time to different changes.
const clockTick = 2 * time.Second

// ownersFiles returns the owner's logins. It lists the directory only when that may have changed.
func (s *store) ownersFiles() []file {
	info, err := os.Stat(s.dir)
	if err != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listedAs != nil && unchanged(s.listedAs, info) {
		return s.listed
	}
	s.listedAs = nil
	if time.Since(info.ModTime()) > clockTick {
		s.listedAs = info
	}
	s.listed = listFiles(s.dir, s.owner.prefix())
	return s.listed
}

// listFiles returns the stored logins in dir whose names have that prefix.
func listFiles(dir, prefix string) []file {
	entries, _ := os.ReadDir(dir)
	var files []file
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) && strings.HasSuffix(entry.Name(), ".json") {
			files = append(files, file(filepath.Join(dir, entry.Name())))
		}
	}
	return files
}
