package login

import (
	"slices"
	"strings"
)

const (
	openIDScope  = "openid"
	offlineScope = "offline_access" // OpenID providers issue a refresh token only with it
)

// chooseScopes returns the scopes to ask for after a challenge.
func (f *flow) chooseScopes(asked challenge) []string {
	scopes := firstNonEmpty(f.Scopes, asked.scopes, f.provider.serverScopes)
	if asked.wantsScopes {
		scopes = slices.Concat(f.previousScopes(), f.Scopes, firstNonEmpty(asked.scopes, f.provider.serverScopes))
	}
	if !f.ClientCredentials && slices.Contains(f.provider.Scopes, offlineScope) {
		scopes = slices.Concat(scopes, []string{offlineScope})
	}
	scopes = union(scopes)
	if slices.Equal(scopes, []string{offlineScope}) && len(f.Scopes) == 0 {
		return nil // alone, it would take the place of the provider's default scopes
	}
	return scopes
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
