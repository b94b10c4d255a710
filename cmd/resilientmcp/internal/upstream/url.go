package upstream

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// readURL returns the server's URL with the variables of its query expanded, and their values.
func readURL(rawURL string) (_ *url.URL, values redact.Secrets, _ error) {
	rawURL, fragment, _ := strings.Cut(strings.TrimSpace(rawURL), "#")
	place, query, hasQuery := strings.Cut(rawURL, "?")
	if strings.Contains(place+fragment, "${") {
		return nil, nil, errors.New("${VAR} is expanded only in the query of the server's URL, and in headers")
	}
	query, err := expand(query, func(value string) string {
		// Not every server takes a plus for a space.
		escaped := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		values = append(values, value, escaped)
		return escaped
	})
	if err != nil {
		return nil, nil, fmt.Errorf("the server's URL: %w", err)
	}
	if hasQuery {
		place += "?" + query
	}
	u, err := parseURL(place)
	return u, values, err
}

var hasScheme = regexp.MustCompile(`^[\w+.-]+:/`)

// parseURL does not quote rawURL, as url.Parse's errors do.
func parseURL(rawURL string) (*url.URL, error) {
	u, err := url.Parse(rawURL)
	switch {
	case !hasScheme.MatchString(rawURL):
		return nil, errors.New("the server's URL has no scheme: put https:// before it")
	case err != nil:
		return nil, errors.New("the server's URL is not valid: want one like https://mcp.example.com/mcp")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the server's URL must start with https:// or http://")
	case u.Hostname() == "":
		return nil, errors.New("the server's URL has no host")
	case u.Port() != "" && !isPort(u.Port()):
		return nil, errors.New("the server's URL has a port that is not from 1 to 65535")
	case strings.Contains(u.RawQuery, " "):
		// net/http would send it as it is, and so break the request's first line.
		return nil, errors.New("the server's URL has a space in its query: write it as %20")
	}
	u.Host = strings.ToLower(u.Host) // as browsers send it, and servers that check it expect
	return u, nil
}

func isPort(digits string) bool {
	port, err := strconv.ParseUint(digits, 10, 16)
	return err == nil && port > 0
}
