package login

import (
	"errors"
	"slices"
	"strings"
)

const (
	openIDScope  = "openid"
	offlineScope = "offline_access" // OpenID providers issue a refresh token only with it
)

// A scopeError is a provider's invalid_scope.
type scopeError struct{ error }

// withCode marks err, which words an OAuth error with that code.
func withCode(code string, err error) error {
	if code == "invalid_scope" {
		return scopeError{err}
	}
	return err
}

// chooseScopes sets the scopes to ask for after a challenge.
func (f *flow) chooseScopes(asked challenge) {
	scopes := firstNonEmpty(f.Scopes, asked.scopes, f.provider.serverScopes)
	if asked.wantsScopes {
		scopes = slices.Concat(f.previousScopes(), f.Scopes, firstNonEmpty(asked.scopes, f.provider.serverScopes))
	}
	f.scopes = union(scopes)
	isAlone := len(f.scopes) == 0 || slices.Equal(f.scopes, []string{offlineScope}) && len(f.Scopes) == 0
	switch {
	case isAlone:
		f.scopes = nil // offline_access would take the place of the provider's default scopes
	case !f.ClientCredentials && slices.Contains(f.provider.Scopes, offlineScope) && !slices.Contains(f.scopes, offlineScope):
		f.scopes, f.addedOffline = append(f.scopes, offlineScope), true
	}
}

// dropsOfflineAfter takes back the offline_access that was added, if err may be about that, and
// reports whether it has. Some providers list that scope, and refuse it to most clients.
func (f *flow) dropsOfflineAfter(err error) bool {
	if !f.addedOffline || !errors.As(err, new(scopeError)) {
		return false
	}
	f.scopes, f.addedOffline = f.scopes[:len(f.scopes)-1], false
	return true
}

// previousScopes returns those of the previous login. Version 1 did not store a
// user's, which were mostly the server's.
func (f *flow) previousScopes() []string {
	switch {
	case f.previous == nil:
		return nil
	case f.previous.Version == 1:
		return firstNonEmpty(strings.Fields(f.previous.RenewalScope), f.provider.serverScopes)
	}
	return f.previous.Scopes
}

func firstNonEmpty(lists ...[]string) []string {
	for _, list := range lists {
		if len(list) > 0 {
			return list
		}
	}
	return nil
}
