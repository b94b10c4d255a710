package upstream

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// userHeaders collects the headers that the user gave, and what in them may be
// a secret: a credential's value, and whatever came from the environment.
type userHeaders struct {
	header  http.Header
	secrets redact.Secrets
}

func readHeaders(lines, files []string) (*userHeaders, error) {
	h := &userHeaders{header: http.Header{}}
	for _, file := range files {
		err := h.addFile(file)
		if err != nil {
			return nil, fmt.Errorf("--header-file: %w", err)
		}
	}
	for _, line := range lines {
		err := h.add(line)
		if err != nil {
			return nil, fmt.Errorf("--header: %w", err)
		}
	}
	return h, nil
}

func (h *userHeaders) addFile(path string) error {
	data, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	if err != nil && strings.Contains(path, ": ") {
		return errors.New("no such file can be read; a header itself goes with --header")
	}
	if err != nil {
		return errors.Unwrap(err) // without the path
	}
	if !utf8.Valid(data) {
		return errors.New("it is not UTF-8")
	}
	for number, line := range wire.HeaderLines(string(data)) {
		err := h.add(line)
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	return nil
}

// add takes one "Name: value". Its errors quote no more than a valid name.
func (h *userHeaders) add(line string) error {
	name, value, found := strings.Cut(line, ":")
	name = strings.TrimSpace(name)
	err := wire.CheckHeaderText(name)
	if err != nil {
		return err
	}
	if !found || !wire.IsHeaderName(name) {
		return errors.New(`want "Name: value"`)
	}
	value, err = expand(value, func(text string) string {
		h.secrets = append(h.secrets, text)
		return text
	})
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	value = strings.TrimSpace(value)
	err = wire.CheckHeaderText(value)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if mcp.IsCredential(name) {
		h.secrets = h.secrets.WithValues(value)
	}
	h.header.Add(name, value)
	return nil
}

// addUserinfo turns a URL's userinfo into Basic credentials, unless there are others.
func (h *userHeaders) addUserinfo(user *url.Userinfo) {
	if user == nil || h.header.Get("Authorization") != "" {
		return
	}
	password, _ := user.Password()
	encoded := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
	h.header.Set("Authorization", "Basic "+encoded)
	h.secrets = append(h.secrets, password, encoded)
}
