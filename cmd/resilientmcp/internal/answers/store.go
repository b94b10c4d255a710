// Package answers owns a server's stored answers: its last ones to the handshake
// and to the lists, from which stdio can start while the server is away.
package answers

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// Remove removes all the answers that are stored for the server at u, under any query and account.
func Remove(u *url.URL) error {
	dir, err := directoryOf(u)
	if err != nil {
		return nil // without a cache directory, nothing was stored
	}
	return os.RemoveAll(dir)
}

func directoryOf(u *url.URL) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(cache, "resilientmcp", "answers", digest(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(u.Host), ":443"), ":80"), strings.TrimSuffix(u.Path, "/"))), nil
}

// digest returns a file name that stands for parts, and shows nothing of them.
func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}
