package login

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
)

// SecretVariable is the environment variable that holds a client's secret.
const SecretVariable = "RESILIENTMCP_CLIENT_SECRET" //nolint:gosec // It is the variable's name.

// Options say which login to use, and how to make it.
type Options struct {
	Server  *url.URL
	Account string
	Settings

	// ClientSecret is that of Settings.ClientID.
	ClientSecret string

	// ClientCredentials logs in as the client itself, with no user.
	ClientCredentials bool

	// NoRevoke keeps a logout from telling the provider.
	NoRevoke bool

	// Header goes to the server's origin alone, and what HeaderCommand prints to the server itself.
	Header        http.Header
	HeaderCommand string

	// ConnectionFlags are the arguments without which the login command could not
	// reach the server. They hold no secret.
	ConnectionFlags []string

	Client *http.Client // from NewClient; it reaches any address, and adds no token
	OAuth  *http.Client // fetches no metadata from private addresses
	Logger *slog.Logger

	// ShowPage sends the user to a page of the provider's. It may block. If it
	// fails, so does the login. Without it, no user is asked to log in.
	ShowPage func(Page) error
}

// A Page is where the user logs in.
type Page struct {
	URL      string // HTTPS or loopback
	UserCode string // for the user to enter there, in a device's login
}

// Settings are what a login remembers of its flags, each of which has a like name.
type Settings struct {
	ClientID        string   `json:"client_id,omitempty"`
	ClientKey       string   `json:"client_key,omitempty"` // an absolute path
	Scopes          []string `json:"scopes,omitempty"`
	Resource        string   `json:"resource,omitempty"`
	NoResource      bool     `json:"no_resource,omitempty"`
	Issuer          string   `json:"issuer,omitempty"`
	RedirectURL     string   `json:"redirect_url,omitempty"`
	CallbackPort    uint16   `json:"callback_port,omitempty"`
	AuthorizeParams []string `json:"authorize_params,omitempty"` // each "key=value"
	AssumePKCE      bool     `json:"assume_pkce,omitempty"`
	PrivateNetwork  bool     `json:"private_network,omitempty"`
	Device          bool     `json:"device,omitempty"`
}

// ownParams are the parameters of the login page that --authorize-param may not set.
var ownParams = []string{"response_type", "client_id", "redirect_uri", "scope", "resource", "state", "code_challenge", "code_challenge_method"}

// Validate names a mistake in the flags behind o. It quotes no value.
func (o Options) Validate() error {
	switch {
	case o.ClientID == "" && (o.ClientCredentials || o.ClientSecret != "" || o.ClientKey != ""):
		return errors.New("--client-credentials, --client-secret and --client-key need --client-id")
	case o.ClientCredentials && o.ClientSecret == "" && o.ClientKey == "":
		return fmt.Errorf("--client-credentials needs the client's secret, in $%s or --client-secret, or else --client-key", SecretVariable)
	case o.ClientSecret != "" && o.ClientKey != "":
		return errors.New("give --client-secret or --client-key, and not both")
	case o.ClientCredentials && o.Device:
		return errors.New("give --client-credentials or --device, and not both")
	case o.Resource != "" && o.NoResource:
		return errors.New("give --resource or --no-resource, and not both")
	case o.Issuer != "" && !isSecure(o.Issuer):
		return errors.New("--issuer wants an https URL, or an http one on loopback")
	}
	for _, param := range o.AuthorizeParams {
		key, _, found := strings.Cut(param, "=")
		if !found || key == "" {
			return errors.New("--authorize-param wants key=value")
		}
		if slices.Contains(ownParams, key) {
			return fmt.Errorf("--authorize-param cannot set %s, which the login sets itself", key)
		}
	}
	_, err := o.redirectURL()
	if err != nil || o.ClientKey == "" {
		return err
	}
	_, err = readSigningKey(o.ClientKey)
	return err
}

// redirectURL returns the URL of the callback. If it has no port, any will do.
func (s Settings) redirectURL() (*url.URL, error) {
	u, err := url.Parse(cmp.Or(s.RedirectURL, "http://127.0.0.1/callback"))
	if err != nil || u.Scheme != "http" || !urls.IsLoopback(u.Hostname()) || u.User != nil || u.Fragment != "" {
		return nil, errors.New("--redirect-url wants an http URL on loopback, such as http://localhost:8976/callback")
	}
	port := strconv.Itoa(int(s.CallbackPort))
	switch {
	case s.CallbackPort == 0:
	case u.Port() == "":
		u.Host += ":" + port
	case u.Port() != port:
		return nil, errors.New("--redirect-url and --callback-port name different ports")
	}
	return u, nil
}

// remembering returns o, with the settings of the previous login for those that
// were not given. A machine's login and a user's take nothing from each other.
func (o Options) remembering(previous *record) Options {
	if previous == nil || previous.isMachine() != o.ClientCredentials {
		return o
	}
	old := previous.Settings
	o.ClientID = cmp.Or(o.ClientID, old.ClientID)
	if previous.isMachine() {
		o.ClientID = previous.ClientID // version 1 has no settings
	}
	if o.ClientID != "" && o.ClientSecret == "" && o.ClientKey == "" {
		o.ClientSecret, o.ClientKey = previous.ClientSecret, old.ClientKey
	}
	if o.Resource == "" && !o.NoResource {
		o.Resource, o.NoResource = old.Resource, old.NoResource
	}
	if o.RedirectURL == "" && o.CallbackPort == 0 {
		o.RedirectURL, o.CallbackPort = old.RedirectURL, old.CallbackPort
	}
	o.Scopes = firstNonEmpty(o.Scopes, old.Scopes)
	o.AuthorizeParams = firstNonEmpty(o.AuthorizeParams, old.AuthorizeParams)
	o.Issuer = cmp.Or(o.Issuer, old.Issuer)
	o.AssumePKCE = o.AssumePKCE || old.AssumePKCE
	o.PrivateNetwork = o.PrivateNetwork || old.PrivateNetwork
	o.Device = o.Device || old.Device
	return o
}
