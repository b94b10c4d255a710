// Package upstream owns the way to the MCP server: its URL, the user's headers,
// the trusted certificates, the library's options, the login, and the rule for
// credentials over plain HTTP.
package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/logs"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// ErrPlainHTTP is the refusal to send credentials where others can read them.
var ErrPlainHTTP = errors.New("credentials go over plain HTTP only to loopback (use an https URL, or pass --allow-http)")

// A Server is an MCP server, with all that the flags say of how to reach it.
type Server struct {
	// URL is the MCP endpoint. Its query may be a secret. It has no userinfo,
	// which has become an Authorization in Header.
	URL *url.URL

	// Header holds the user's headers. They are for URL's origin alone.
	Header http.Header

	// Secrets holds what may be secret in Header and URL, to keep out of any output.
	Secrets redact.Secrets

	// Base reaches the network, with the private CA and the environment's proxy.
	Base *http.Transport

	// Options are the library's options that the flags ask for, the logger among them.
	Options []resilientmcp.Option

	Logger *slog.Logger
	Config Config

	// HasSecrets is true if there is a credential, a value from the environment or a query.
	HasSecrets bool

	// asksForCertificate is true from a request for a client certificate until the server answers.
	asksForCertificate atomic.Bool
}

// New checks rawURL and config, and reads the files that config names. It does
// not use the network. Any error is a mistake in the call, and holds no secret.
func New(rawURL string, config Config, stderr io.Writer) (*Server, error) {
	err := cmp.Or(config.validate(), config.Login.validate())
	if err != nil {
		return nil, err
	}
	endpoint, values, err := readURL(rawURL)
	if err != nil {
		return nil, err
	}
	headers, err := readHeaders(config.Headers, config.HeaderFiles)
	if err != nil {
		return nil, err
	}
	headers.addUserinfo(endpoint.User)
	endpoint.User = nil

	secrets := slices.Clip(slices.Concat(headers.secrets, values, redact.PathKeys(endpoint)).WithQuery(endpoint).WithHeader(headers.header))
	logger := logs.New(stderr, config.LogFormat, config.Verbose, secrets...)
	s := &Server{
		URL:        endpoint,
		Header:     headers.header,
		Options:    append(config.options(), logs.TransportOptions(logger, config.Verbose)...),
		Logger:     logger,
		Config:     config,
		Secrets:    secrets,
		HasSecrets: len(headers.secrets) > 0 || endpoint.RawQuery != "",
	}
	s.Base = s.newBase()
	err = s.trustUsersCertificates()
	if err != nil {
		return nil, err
	}
	if s.HasSecrets && !s.MaySendCredentials() {
		return nil, fmt.Errorf("a header or the URL may hold a secret, and %w", ErrPlainHTTP)
	}
	if config.Login.HeaderCommand != "" && !s.MaySendCredentials() {
		return nil, fmt.Errorf("--header-command prints a secret, and %w", ErrPlainHTTP)
	}
	return s, nil
}

// MaySendCredentials reports whether the way to the server is fit for
// credentials: it is HTTPS, or loopback, or the user has allowed it.
func (s *Server) MaySendCredentials() bool {
	return s.URL.Scheme == "https" || urls.IsLoopback(s.URL.Hostname()) || s.Config.AllowHTTP
}
