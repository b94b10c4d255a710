package login

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/oauth2"
)

// formatVersion is the version of the stored format. A release that changes the
// meaning of a field raises it, and goes on reading every earlier one.
const formatVersion = 1

// The grants by which a login is made, and the ways in which a client proves
// who it is. The words are OAuth's.
const (
	grantCode              = "authorization_code"
	grantClientCredentials = "client_credentials"
	grantRefresh           = "refresh_token"

	authNone  = "none"
	authPost  = "client_secret_post"
	authBasic = "client_secret_basic"
)

// maxEarlyRenewal bounds how long before its end an access token is renewed.
const maxEarlyRenewal = 30 * time.Second

// A record is one server's login, as it is stored. It is never changed once it
// has been shared.
type record struct {
	Version int    `json:"version"`
	Server  string `json:"server"`

	Grant         string `json:"grant_type"`
	TokenEndpoint string `json:"token_endpoint"`
	AuthMethod    string `json:"token_endpoint_auth_method"`
	ClientID      string `json:"client_id"`
	ClientSecret  string `json:"client_secret,omitempty"`
	Resource      string `json:"resource"`
	Scope         string `json:"scope,omitempty"` // only for client credentials, which ask anew each time

	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	RenewAt      time.Time `json:"renew_at,omitzero"`
}

// parseRecord reads a stored login. Its errors quote nothing of data.
func parseRecord(data []byte) (*record, error) {
	var header struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(data, &header)
	switch {
	case err != nil:
		return nil, errors.New("it is not a JSON object with a format version")
	case header.Version > formatVersion:
		return nil, fmt.Errorf("it has format version %d, from a newer resilientmcp; this one reads version %d", header.Version, formatVersion)
	case header.Version != formatVersion:
		return nil, fmt.Errorf("its format version is missing or unknown; this resilientmcp reads version %d", formatVersion)
	}

	var r record
	err = json.Unmarshal(data, &r)
	if err != nil || r.AccessToken == "" || r.TokenEndpoint == "" {
		return nil, errors.New("a field is missing or has the wrong type")
	}
	return &r, nil
}

// withToken returns a copy of r that holds token.
func (r *record) withToken(token *oauth2.Token) *record {
	next := *r
	next.AccessToken, next.RefreshToken, next.RenewAt = token.AccessToken, token.RefreshToken, time.Time{}
	if !token.Expiry.IsZero() {
		// A fixed margin would have every request renew a short-lived token.
		margin := min(time.Until(token.Expiry)/10, maxEarlyRenewal)
		next.RenewAt = token.Expiry.Add(-margin).UTC()
	}
	return &next
}

// authStyle returns x/oauth2's name for r's AuthMethod.
func (r *record) authStyle() oauth2.AuthStyle {
	if r.AuthMethod == authBasic {
		return oauth2.AuthStyleInHeader
	}
	return oauth2.AuthStyleInParams
}

// due reports whether the access token has ended, or is about to.
func (r *record) due() bool {
	return !r.RenewAt.IsZero() && time.Now().After(r.RenewAt)
}

// renewable reports whether a new access token can be had without the user.
func (r *record) renewable() bool {
	return r.Grant == grantClientCredentials || r.RefreshToken != ""
}

// sameToken reports whether no renewal or new login lies between r and other.
// Some servers renew by extending the access token that they have issued.
func (r *record) sameToken(other *record) bool {
	return r.AccessToken == other.AccessToken && r.RefreshToken == other.RefreshToken && r.RenewAt.Equal(other.RenewAt)
}
