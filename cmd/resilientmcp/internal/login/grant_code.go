package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"time"

	"golang.org/x/oauth2"
)

const (
	pkceMethod  = "S256"
	userTimeout = 10 * time.Minute
)

// A codeGrant has the user approve a login in a browser: the authorization code grant, with PKCE.
type codeGrant struct {
	*flow
	callback *callback
	client   client
}

// A round is one trip of the browser to the provider.
type round struct {
	page     string
	state    string
	verifier string
}

func (f *flow) grantByCode(ctx context.Context) error {
	// The system would hand a URL of any other scheme to some other program.
	if !isSecure(f.provider.AuthorizationEndpoint) {
		return errors.New("the authorization server has no web page to log in on, over HTTPS or on loopback; a machine logs in with --client-credentials")
	}
	if !f.AssumePKCE && !slices.Contains(f.provider.PKCEMethods, pkceMethod) {
		return errors.New("the authorization server does not declare PKCE with S256, which MCP requires; if it has PKCE all the same, pass --assume-pkce")
	}
	redirect, err := f.redirectURL()
	if err != nil {
		return err
	}
	back, err := listenForCallback(redirect)
	if err != nil {
		return err
	}
	defer back.close()

	g := &codeGrant{flow: f, callback: back, client: f.givenClient()}
	if f.ClientID == "" {
		err = g.register(ctx)
	} else if f.provider.guessed {
		f.Logger.Warn("no OAuth metadata was found, so the page is a guess; " + issuerAdvice)
	}
	if err != nil {
		return err
	}
	return g.run(ctx)
}

// register registers a new client for each login, since providers prune old ones
// and then do not send the browser back.
func (g *codeGrant) register(ctx context.Context) (err error) {
	g.client, err = register(ctx, g.providerClient(), g.provider, g.scopes, g.callback.url.String())
	var failure *registrationError
	if errors.As(err, &failure) && failure.refused && g.RedirectURL == "" {
		// Some providers, such as Slack, and firewalls, such as AWS WAF, refuse any mention of 127.0.0.1.
		g.callback.useLocalhost()
		g.client, err = register(ctx, g.providerClient(), g.provider, g.scopes, g.callback.url.String())
	}
	return err
}

func (g *codeGrant) run(ctx context.Context) error {
	first := g.newRound()
	g.callback.expect(first.state)
	waiting, stop := g.showPage(ctx, Page{URL: first.page})
	defer stop()
	back, err := g.callback.wait(waiting)
	if err != nil {
		return err
	}
	login, err := g.redeem(ctx, first, back.query)
	if g.dropsOfflineAfter(err) {
		second := g.sendRound(back)
		back, err = g.callback.wait(waiting)
		if err != nil {
			return err
		}
		login, err = g.redeem(ctx, second, back.query)
	}
	if err != nil {
		back.show(failurePage(err))
		return err
	}
	if !login.renewable() && g.consentMayHelp() {
		return g.askForConsent(ctx, back, login)
	}
	g.finish(back, login)
	return nil
}

// consentMayHelp reports whether the provider may hold back a refresh token until it
// has asked for consent. That is never asked for at first: Entra then blocks
// the users for whom an administrator has consented.
func (g *codeGrant) consentMayHelp() bool {
	return g.provider.isOpenID() && !slices.Contains(g.AuthorizeParams, "prompt=consent")
}

// askForConsent sends the browser round once more. If that fails, the stored login stands.
func (g *codeGrant) askForConsent(ctx context.Context, first *visit, login *record) error {
	second := g.sendRound(first, oauth2.SetAuthURLParam("prompt", "consent"))
	back, err := g.callback.wait(ctx)
	if err != nil {
		g.warnIfNotRenewable(login)
		return nil
	}
	better, err := g.redeem(ctx, second, back.query)
	if err == nil {
		login = better
	}
	g.finish(back, login)
	return nil
}

// sendRound sends a browser that has come back on another round.
func (g *codeGrant) sendRound(back *visit, params ...oauth2.AuthCodeOption) round {
	next := g.newRound(params...)
	g.callback.expect(next.state)
	back.redirect(next.page)
	return next
}

func (g *codeGrant) finish(back *visit, login *record) {
	g.warnIfNotRenewable(login)
	back.show(successPage(g.Server.Host, login.renewable()))
}

func (g *codeGrant) newRound(last ...oauth2.AuthCodeOption) round {
	r := round{state: rand.Text(), verifier: oauth2.GenerateVerifier()}
	config := oauth2.Config{
		ClientID:    g.client.id,
		Endpoint:    oauth2.Endpoint{AuthURL: g.provider.AuthorizationEndpoint},
		RedirectURL: g.callback.url.String(),
		Scopes:      g.scopes,
	}
	params := append(g.authorizeParams(), oauth2.S256ChallengeOption(r.verifier))
	r.page = escapePage(config.AuthCodeURL(r.state, append(params, last...)...))
	return r
}

// redeem trades the code with which the browser came back for a login, and stores that.
func (g *codeGrant) redeem(ctx context.Context, r round, answer url.Values) (*record, error) {
	issuer, code, description := answer.Get("iss"), answer.Get("error"), answer.Get("error_description")
	switch {
	case issuer != g.provider.Issuer && (issuer != "" || g.provider.SendsIssuer):
		// RFC 9207: a code from another provider must not go to this one.
		return nil, declinedError{fmt.Errorf("the browser came back from the issuer %.200q, and not from %.200q", issuer, g.provider.Issuer)}
	case answer.Has("error"):
		return nil, declinedError{withCode(code, fmt.Errorf("the login was refused with %s%s", oauthError(code, description), g.resourceAdvice(code, description)))}
	case answer.Get("code") == "":
		return nil, declinedError{errors.New("the browser came back without a code")}
	}

	var token *oauth2.Token
	login, err := g.authenticate(g.client, grantCode, func(login *record) (err error) {
		token, err = requestToken(ctx, g.providerClient(), login, url.Values{
			"grant_type":    {grantCode},
			"code":          {answer.Get("code")},
			"code_verifier": {r.verifier},
			"redirect_uri":  {g.callback.url.String()},
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	login = login.withToken(token)
	return login, g.save(ctx, login)
}

// authorizeParams returns what a request for the user's approval has beside OAuth's own.
func (f *flow) authorizeParams() []oauth2.AuthCodeOption {
	params := f.resourceParams()
	if f.provider.isOpenID() && !f.Device {
		params = append(params, oauth2.AccessTypeOffline)
	}
	for key, value := range paramsOf(f.AuthorizeParams) {
		params = append(params, oauth2.SetAuthURLParam(key, value))
	}
	return params
}

// resourceParams returns the parameter that names the resource, if one is to be sent.
func (f *flow) resourceParams() []oauth2.AuthCodeOption {
	if f.provider.resource == "" {
		return nil
	}
	return []oauth2.AuthCodeOption{oauth2.SetAuthURLParam("resource", f.provider.resource)}
}

// showPage returns a context that ends, with that cause, if the page cannot be shown.
func (f *flow) showPage(ctx context.Context, page Page) (shown context.Context, stop func()) {
	shown, cancel := context.WithCancelCause(ctx)
	go func() {
		err := f.ShowPage(page)
		if err != nil {
			cancel(fmt.Errorf("%w: %w", errNoBrowser, err))
		}
	}()
	return shown, func() { cancel(nil) }
}

var unsafeInURL = regexp.MustCompile(`[^\w.~:/?#\[\]@!$&()*+,;=%-]`)

// escapePage escapes what no URL should hold, and a terminal or an opener might act on.
func escapePage(page string) string { return unsafeInURL.ReplaceAllStringFunc(page, url.PathEscape) }
