package upstream

import (
	"context"
	"fmt"
	"net/http"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
)

// This file is the one place where logging in meets the rest of the command.

// A LoginConfig holds the flags that say which credentials to use, and how to get them.
type LoginConfig struct{}

// Credentials is a RoundTripper that adds the user's credentials to the server's
// requests. It belongs beneath the library's transport.
type Credentials struct {
	*login.Transport
}

// OpenCredentials returns the Credentials for s, which follow a login that is stored later too.
// It fails if a stored login cannot be read, or with [ErrPlainHTTP] if it may not be sent.
func (s *Server) OpenCredentials() (*Credentials, error) {
	stored, err := login.NewTransport(s.Base, s.URL, s.OAuthClient())
	if err != nil {
		return nil, err
	}
	if !s.MaySendCredentials() && stored.HasLogin() {
		return nil, fmt.Errorf("a login is stored for this server, and %w", ErrPlainHTTP)
	}
	return &Credentials{stored}, nil
}

// ForRequest returns the context for one request. If mayAskUser is set, a refusal
// of the request may have the user log in.
func (c *Credentials) ForRequest(ctx context.Context, _ bool) context.Context { return ctx }

// CanAskUser reports whether a request that needs a login would have the user give one.
func (c *Credentials) CanAskUser() bool { return false }

// AwaitsUser reports whether the user is now giving a login, to this process or another.
func (c *Credentials) AwaitsUser() bool { return false }

// Identity returns what tells apart the users of one URL, beside their header flags.
func (s *Server) Identity() []string { return nil }

// LoginAdvice says what helps after a 401 to a request with that header. A login
// does not where a header takes its place.
func (s *Server) LoginAdvice(sent http.Header) string {
	if sent.Get("Authorization") != "" {
		return "It refused the Authorization header that was given."
	}
	return login.Hint(s.URL)
}

// OAuthClient returns a client for the authorization server.
func (s *Server) OAuthClient() *http.Client {
	return resilientmcp.NewOAuthClient(s.Base, s.Options...)
}
