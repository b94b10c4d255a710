package login

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

const (
	// pollStep is the interval if the provider names none, and what each slow_down adds.
	pollStep = 5 * time.Second

	// maxPollSeconds keeps a provider's interval from overflowing a Duration.
	maxPollSeconds = 600
)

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
	config := &oauth2.Config{Endpoint: oauth2.Endpoint{DeviceAuthURL: f.provider.DeviceEndpoint}}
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
	token, err := f.poll(ctx, login, device)
	if err != nil {
		return err
	}
	login = login.withToken(token)
	f.warnIfNotRenewable(login)
	return f.save(ctx, login)
}

// poll waits for the user's approval. Unlike x/oauth2's, it outlasts a passing failure, at the same interval.
func (f *flow) poll(ctx context.Context, login *record, device *oauth2.DeviceAuthResponse) (*oauth2.Token, error) {
	expiry := cmp.Or(device.Expiry, time.Now().Add(userTimeout))
	interval := cmp.Or(time.Duration(min(max(device.Interval, 0), maxPollSeconds))*time.Second, pollStep)
	for time.Until(expiry) > interval && retry.Sleep(ctx, interval) == nil {
		once := resilientmcp.ResendUntil(ctx, time.Now())
		token, err := requestToken(once, f.providerClient(), login, url.Values{"grant_type": {grantDevice}, "device_code": {device.DeviceCode}})
		switch code := codeOf(err); {
		case err == nil:
			return token, nil
		case code == "slow_down":
			interval += pollStep
		case code == "authorization_pending", ctx.Err() != nil:
		case isRefusal(err):
			return nil, f.explain(err)
		default:
			f.Logger.Warn("asking whether the login is approved failed, and is tried again", "error", describe(err))
		}
	}
	if ctx.Err() != nil {
		return nil, errInterrupted
	}
	return nil, declinedError{errors.New("the device's code ran out before it was approved")}
}
