package login

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

const (
	assertionType     = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	assertionLifetime = 5 * time.Minute
)

// asClient returns a copy of oauth that proves in each form who r's client is.
// x/oauth2 cannot sign for a client, and proves nothing when it asks for a device's code.
func asClient(oauth *http.Client, r *record) *http.Client {
	authenticated := *oauth
	authenticated.Transport = &clientAuth{cmp.Or(oauth.Transport, http.DefaultTransport), r}
	return &authenticated
}

// withClient returns a context under which x/oauth2 sends as r's client.
func withClient(ctx context.Context, oauth *http.Client, r *record) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, asClient(oauth, r))
}

// clientAuth is a RoundTripper for POSTs of forms.
type clientAuth struct {
	base  http.RoundTripper
	login *record
}

func (c *clientAuth) RoundTrip(req *http.Request) (*http.Response, error) {
	body, err := wire.ReadBody(req)
	if err != nil {
		return nil, err
	}
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	form.Set("client_id", c.login.ClientID)
	switch c.login.AuthMethod {
	case authBasic:
		form.Del("client_id")
		req.SetBasicAuth(url.QueryEscape(c.login.ClientID), url.QueryEscape(c.login.ClientSecret))
	case authPost:
		form.Set("client_secret", c.login.ClientSecret)
	case authKey:
		assertion, err := signAssertion(c.login)
		if err != nil {
			return nil, err
		}
		form.Set("client_assertion_type", assertionType)
		form.Set("client_assertion", assertion)
	}
	request.SetBody(req, []byte(form.Encode()))
	return c.base.RoundTrip(req)
}

// signAssertion returns a new proof of who r's client is (RFC 7523). Its audience
// is the issuer, since a provider can name another's token endpoint as its own.
func signAssertion(r *record) (string, error) {
	key, err := readSigningKey(r.Settings.ClientKey)
	if err != nil {
		return "", err
	}
	now := time.Now()
	return jwt.NewWithClaims(key.method, jwt.MapClaims{
		"iss": r.ClientID,
		"sub": r.ClientID,
		"aud": r.Issuer,
		"jti": rand.Text(),
		"iat": now.Unix(),
		"exp": now.Add(assertionLifetime).Unix(),
	}).SignedString(key.private)
}

type signingKey struct {
	private crypto.PrivateKey
	method  jwt.SigningMethod
}

// readSigningKey returns the first private key in a PEM file, which may hold
// certificates or a curve's parameters too.
func readSigningKey(path string) (signingKey, error) {
	data, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	if err != nil {
		return signingKey{}, fmt.Errorf("--client-key: %w", errors.Unwrap(err)) // without the path
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		private := parsePrivateKey(block)
		if method := signingMethod(private); method != nil {
			return signingKey{private, method}, nil
		}
	}
	return signingKey{}, errors.New("--client-key: it holds no RSA, ECDSA or Ed25519 private key in PEM without a passphrase")
}

// parsePrivateKey returns nil if block holds none.
func parsePrivateKey(block *pem.Block) crypto.PrivateKey {
	var key crypto.PrivateKey
	var err error
	switch block.Type {
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.Bytes)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	}
	if err != nil {
		return nil
	}
	return key
}

// signingMethod returns nil for a key with which no JWT can be signed.
func signingMethod(key crypto.PrivateKey) jwt.SigningMethod {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return jwt.SigningMethodRS256
	case ed25519.PrivateKey:
		return jwt.SigningMethodEdDSA
	case *ecdsa.PrivateKey:
		byCurve := map[int]jwt.SigningMethod{256: jwt.SigningMethodES256, 384: jwt.SigningMethodES384, 521: jwt.SigningMethodES512}
		return byCurve[key.Params().BitSize]
	}
	return nil
}
