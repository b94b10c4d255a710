package login

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/oauth2"
)

// maxPollSeconds keeps a provider's interval from overflowing a Duration.
const maxPollSeconds = 600

// grantByDevice has the user approve the login on another device (RFC 8628).
func (f *flow) grantByDevice(ctx context.Context) (err error) {
	if f.provider.DeviceEndpoint == "" {
		return errors.New("the authorization server does not offer the device flow that --device asks for")
	}
	c := f.givenClient()
	if f.ClientID == "" {
		c, err = register(ctx, f.providerClient(), f.provider, f.scopes, "")
		if err != nil {
			return err
		}
	}
	config := &oauth2.Config{Endpoint: oauth2.Endpoint{
		DeviceAuthURL: f.provider.DeviceEndpoint,
		TokenURL:      f.provider.TokenEndpoint,
		AuthStyle:     oauth2.AuthStyleInParams,
	}}
	params := f.authorizeParams()
	if len(f.scopes) > 0 {
		params = append(params, oauth2.SetAuthURLParam("scope", strings.Join(f.scopes, " ")))
	}
	var device *oauth2.DeviceAuthResponse
	login, err := f.authenticate(c, grantDevice, func(r *record) (err error) {
		device, err = config.DeviceAuth(withClient(ctx, f.providerClient(), r), params...)
		return err
	})
	if err != nil {
		return err
	}

	page := cmp.Or(device.VerificationURIComplete, device.VerificationURI)
	if !isSecure(page) {
		return errors.New("the authorization server names no page for the device's code, over HTTPS or on loopback")
	}
	err = f.ShowPage(Page{URL: escapePage(page), UserCode: printable(device.UserCode)})
	if err != nil {
		return err
	}
	token, err := f.poll(withClient(ctx, f.providerClient(), login), config, device)
	if err != nil {
		return err
	}
	login = login.withToken(token)
	f.warnIfNotRenewable(login)
	return f.save(ctx, login)
}

// poll waits for the user's approval. Unlike x/oauth2 alone, it outlasts a passing failure.
func (f *flow) poll(ctx context.Context, config *oauth2.Config, device *oauth2.DeviceAuthResponse) (*oauth2.Token, error) {
	device.Expiry = cmp.Or(device.Expiry, time.Now().Add(userTimeout))
	device.Interval = min(max(device.Interval, 0), maxPollSeconds)
	params := f.resourceParams()
	for {
		token, err := config.DeviceAccessToken(ctx, device, params...)
		switch {
		case err == nil:
			return token, nil
		case isRefusal(err):
			return nil, f.explain(err)
		case ctx.Err() != nil:
			return nil, errInterrupted
		case !time.Now().Before(device.Expiry):
			return nil, declinedError{errors.New("the device's code ran out before it was approved")}
		}
		f.Logger.Warn("asking whether the login is approved failed, and is tried again", "error", describe(err))
	}
}
