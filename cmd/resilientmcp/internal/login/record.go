package login

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/oauth2"
)

// formatVersion is the version in which new logins are stored. A release that changes
// the meaning of a field raises it, and goes on reading every earlier one.
const formatVersion = 2

// The grants by which a login is made, and the ways in which a client proves
// who it is. The words are OAuth's.
const (
	grantCode              = "authorization_code"
	grantClientCredentials = "client_credentials"
	grantDevice            = "urn:ietf:params:oauth:grant-type:device_code"
	grantRefresh           = "refresh_token"

	authNone  = "none"
	authPost  = "client_secret_post"
	authBasic = "client_secret_basic"
	authKey   = "private_key_jwt"
)

// maxEarlyRenewal bounds how long before its end an access token is renewed.
const maxEarlyRenewal = 30 * time.Second

var errNewerFormat = errors.New("from a newer resilientmcp")

// A record is one login, as it is stored. It is never changed once it has been
// shared. A renewal keeps its version, so that older releases can go on using it.
type record struct {
	Version int `json:"version"`
	owner

	Grant         string `json:"grant_type"`
	TokenEndpoint string `json:"token_endpoint"`
	AuthMethod    string `json:"token_endpoint_auth_method"`
	ClientID      string `json:"client_id"`
	ClientSecret  string `json:"client_secret,omitempty"`
	Resource      string `json:"resource"`
	RenewalScope  string `json:"scope,omitempty"` // for client credentials, and for providers that demand it

	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	RenewAt      time.Time `json:"renew_at,omitzero"` // absent if the token has no stated end

	// Version 2 added these, and also grantDevice and authKey.
	ExpiresAt          time.Time `json:"expires_at,omitzero"`
	ID                 string    `json:"id,omitempty"` // tells a new login from a renewal
	Issuer             string    `json:"issuer,omitempty"`
	ResourceMetadata   string    `json:"resource_metadata,omitempty"` // the URL of the document that named Issuer
	RevocationEndpoint string    `json:"revocation_endpoint,omitempty"`
	Scopes             []string  `json:"scopes,omitempty"` // that were asked for, or else granted
	Settings           Settings  `json:"settings,omitzero"`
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
		return nil, fmt.Errorf("it has format version %d, %w; this one reads up to version %d", header.Version, errNewerFormat, formatVersion)
	case header.Version < 1:
		return nil, fmt.Errorf("its format version is missing or unknown; this resilientmcp reads up to version %d", formatVersion)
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
	next.AccessToken, next.RefreshToken = token.AccessToken, token.RefreshToken
	next.RenewAt, next.ExpiresAt = time.Time{}, time.Time{}
	if granted, _ := token.Extra("scope").(string); r.Version > 1 && len(r.Scopes) == 0 {
		next.Scopes = strings.Fields(granted)
	}
	if token.Expiry.IsZero() {
		return &next
	}
	// A fixed margin would have every request renew a short-lived token.
	margin := min(time.Until(token.Expiry)/10, maxEarlyRenewal)
	next.RenewAt = token.Expiry.Add(-margin).UTC()
	if r.Version > 1 {
		next.ExpiresAt = token.Expiry.UTC()
	}
	return &next
}

// due reports whether the access token has ended, or is about to.
func (r *record) due() bool {
	return !r.RenewAt.IsZero() && time.Now().After(r.RenewAt)
}

// ended reports whether the access token is surely past its end.
func (r *record) ended() bool {
	if r.ExpiresAt.IsZero() {
		return r.due() && time.Since(r.RenewAt) > maxEarlyRenewal
	}
	return time.Now().After(r.ExpiresAt)
}

func (r *record) isMachine() bool { return r.Grant == grantClientCredentials }

// renewable reports whether a new access token can be had without the user.
func (r *record) renewable() bool { return r.isMachine() || r.RefreshToken != "" }

// sameToken reports whether no renewal or new login lies between r and other.
// Some servers renew by extending the access token that they have issued.
func (r *record) sameToken(other *record) bool {
	return r.AccessToken == other.AccessToken && r.RefreshToken == other.RefreshToken && r.RenewAt.Equal(other.RenewAt)
}

// follows reports whether r is a login that was made after older. Either may be nil.
func (r *record) follows(older *record) bool {
	return r != nil && (older == nil || r.ID != older.ID || r.ClientID != older.ClientID)
}
