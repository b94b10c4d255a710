package upstream

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
)

// This file is the one place where logging in meets the rest of the command.

// A LoginConfig holds the flags that say which credentials to use, and how to get them.
type LoginConfig struct {
	login.Settings
	Account           string
	ClientSecret      string
	ClientCredentials bool
	HeaderCommand     string
	NoBrowser         bool
	NoRevoke          bool

	// WhenAsked is set by a subcommand that logs in when the server asks.
	WhenAsked bool
}

// Credentials is a RoundTripper that adds the user's credentials to the server's
// requests. It belongs beneath the library's transport.
type Credentials = login.Transport

// OpenCredentials returns the Credentials for s, which follow a login that is stored later too.
// It fails if a stored login cannot be read, or with [ErrPlainHTTP] if a credential may not be sent.
func (s *Server) OpenCredentials() (*Credentials, error) {
	options := s.LoginOptions()
	if s.Config.Login.WhenAsked && !s.Config.Login.NoBrowser {
		if browser := login.FindBrowser(); browser != nil {
			options.ShowPage = browser.Open
		}
	}
	credentials, err := login.NewTransport(s.Network(), options)
	if err != nil {
		return nil, err
	}
	if !s.MaySendCredentials() && credentials.HasLogin() {
		return nil, fmt.Errorf("a login is stored for this server, and %w", ErrPlainHTTP)
	}
	return credentials, nil
}

// LoginOptions returns what the flags say of logging in to s. They show no page.
func (s *Server) LoginOptions() login.Options {
	o := s.Config.Login.options()
	o.Server, o.Header, o.Logger = s.URL, s.Header, s.Logger
	o.Client, o.OAuth = login.NewClient(s.Network(), s.Options...), s.OAuthClient()
	if s.Config.CAFile != "" {
		o.ConnectionFlags = append(o.ConnectionFlags, "--ca-file", absolute(s.Config.CAFile))
	}
	for _, file := range s.Config.HeaderFiles {
		o.ConnectionFlags = append(o.ConnectionFlags, "--header-file", absolute(file))
	}
	if s.Config.AllowHTTP {
		o.ConnectionFlags = append(o.ConnectionFlags, "--allow-http")
	}
	return o
}

func (c LoginConfig) validate() error { return c.options().Validate() }

func (c LoginConfig) options() login.Options {
	o := login.Options{
		Settings:          c.Settings,
		Account:           c.Account,
		ClientSecret:      c.ClientSecret,
		ClientCredentials: c.ClientCredentials,
		HeaderCommand:     c.HeaderCommand,
		NoRevoke:          c.NoRevoke,
	}
	o.Scopes = strings.Fields(strings.Join(c.Scopes, " "))
	if o.ClientKey != "" {
		o.ClientKey = absolute(o.ClientKey)
	} else if o.ClientID != "" {
		o.ClientSecret = cmp.Or(o.ClientSecret, os.Getenv(login.SecretVariable))
	}
	return o
}

// absolute returns a path that means the same in any working directory.
func absolute(path string) string {
	abs, _ := filepath.Abs(path) // empty if there is no working directory
	return cmp.Or(abs, path)
}

// Identity returns what tells apart the users of one URL and the versions that they get,
// beside their header flags. Stored answers are found by it, so its form is fixed.
func (s *Server) Identity() []string {
	c := s.Config.Login
	identity := []string{c.Account, c.Resource, c.ClientID, c.HeaderCommand, s.Config.ProtocolVersion}
	byKey := func(a, b string) int {
		keyA, _, _ := strings.Cut(a, "=")
		keyB, _, _ := strings.Cut(b, "=")
		return strings.Compare(keyA, keyB)
	}
	return append(identity, slices.SortedStableFunc(slices.Values(c.AuthorizeParams), byKey)...)
}

// LoginAdvice says what helps after the status that ctx's request got, or nothing if no login would.
func (s *Server) LoginAdvice(ctx context.Context, status int) string {
	advice := login.AdviceAfter(ctx, status)
	if advice == "" && status == http.StatusUnauthorized {
		return s.LoginOptions().AdviceAfter401()
	}
	return advice
}

// OAuthClient returns a client for the authorization server.
func (s *Server) OAuthClient() *http.Client {
	return resilientmcp.NewOAuthClient(s.Base, s.Options...)
}
