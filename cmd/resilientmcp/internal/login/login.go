package login

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/netguard"
)

// Options say how to log in.
type Options struct {
	Server *url.URL
	Header http.Header  // goes to the server alone
	Client *http.Client // for the server; it adds no token
	OAuth  *http.Client // for metadata, and for the authorization server

	// ClientID and ClientSecret name a client that is already registered.
	// Without a ClientID, LogIn registers one.
	ClientID     string
	ClientSecret string

	// ClientCredentials logs in as that client itself, with no user.
	ClientCredentials bool

	// Scopes replace those that the server asks for.
	Scopes []string

	// CallbackPort is the loopback port that the browser returns to. Zero picks a free one.
	CallbackPort int

	// ShowPage sends the user to the authorization server's page. It must not wait for them.
	ShowPage func(pageURL string)
}

// LogIn gets a token for the server and stores it, in place of any earlier
// login. It does not replace a stored login that it cannot read.
func LogIn(ctx context.Context, o Options) error {
	s, err := openStore(o.Server)
	if err != nil {
		return err
	}
	// A store that is of no use shows now, and not after the user's work.
	unlock, _, err := s.lockAndLoad(ctx)
	if err != nil {
		return err
	}
	unlock()

	found, err := discover(ctx, o)
	// go-sdk keeps only the text of the OAuth client's error.
	if err != nil && strings.Contains(err.Error(), netguard.ErrPrivateAddress.Error()) {
		return fmt.Errorf("%w; --private-network allows that", err)
	}
	if err != nil {
		return err
	}
	grant := grantByCode
	if o.ClientCredentials {
		grant = grantByClientCredentials
	}
	login, err := grant(ctx, o, found)
	if err != nil {
		return err
	}

	unlock, _, err = s.lockAndLoad(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return s.save(login)
}

// LogOut removes the stored login to server, readable or not, and reports whether
// there was one. Running processes stop using it with their next request.
func LogOut(ctx context.Context, server *url.URL) (removed bool, err error) {
	s, err := openStore(server)
	if err != nil {
		return false, err
	}
	// Without the lock, a renewal that is under way would bring the login back.
	unlock, err := s.lock(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	err = os.Remove(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("removing the login: %w", err)
	}
	return true, nil
}
