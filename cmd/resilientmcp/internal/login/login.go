package login

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/oauth2"
)

// LogIn gets a token for the server and stores it, in place of any earlier
// login. It does not replace a stored login that it cannot read.
func LogIn(ctx context.Context, o Options) error {
	s, err := openStore(o)
	if err != nil {
		return err
	}
	err = s.exact.checkWritable()
	if err != nil {
		return err
	}
	f, err := newFlow(ctx, o, s)
	if err != nil {
		return err
	}
	f.replacesAny = true
	asked, err := askForChallenge(ctx, f.Options)
	if err != nil {
		return err
	}
	// Copies of stdio wait for this login. One that already has a page open does not hold it up.
	turn := newTurn(s, o)
	if turn.tryTake() {
		defer turn.release()
	}
	err = f.run(ctx, asked)
	turn.conclude(err)
	return err
}

// A flow is the making of one login.
type flow struct {
	Options  // with the remembered settings
	given    Settings
	store    *store
	file     file
	previous *record // may be nil
	id       string

	// replacesAny is true if the login may take the place of one with another --authorize-param.
	replacesAny bool

	// run sets these.
	provider     *provider
	scopes       []string
	addedOffline bool // the last of scopes is an offline_access that nobody else has asked for
}

func newFlow(ctx context.Context, o Options, s *store) (*flow, error) {
	previous, err := s.load()
	if err != nil && !errors.Is(err, errSeveralLogins) {
		return nil, err
	}
	if !s.accepts(previous) {
		previous = nil
	}
	f := &flow{Options: o.remembering(previous), given: o.Settings, store: s, previous: previous, id: rand.Text()}
	f.file = s.file(s.owner.fileNameFor(f.Resource))

	// A store that is of no use shows now, and not after the user's work.
	unlock, _, err := f.file.lockAndLoad(ctx)
	if err != nil {
		return nil, err
	}
	unlock()
	return f, nil
}

// run makes and stores the login that asked calls for.
func (f *flow) run(ctx context.Context, asked challenge) (err error) {
	f.provider, err = discover(ctx, f.Options, asked)
	if err != nil {
		return err
	}
	err = f.leaveOtherIssuersClient()
	if err != nil {
		return err
	}
	f.chooseScopes(asked)

	err = f.grant(ctx)
	if f.dropsOfflineAfter(err) {
		err = f.grant(ctx)
	}
	if err != nil && f.provider.guessed {
		return fmt.Errorf("%w. No OAuth metadata was found, so the endpoints were guessed; %s", err, issuerAdvice)
	}
	return err
}

func (f *flow) grant(ctx context.Context) error {
	switch {
	case f.ClientCredentials:
		return f.grantByClientCredentials(ctx)
	case f.Device:
		return f.grantByDevice(ctx)
	}
	return f.grantByCode(ctx)
}

// leaveOtherIssuersClient keeps the previous login's client from a provider that it
// was not made for. A remembered client is forgotten, and one that was given is an error.
func (f *flow) leaveOtherIssuersClient() error {
	old := f.previous
	switch {
	case old == nil || f.ClientID != old.ClientID || f.provider.issued(old):
		return nil
	case f.ClientSecret != "" && f.ClientSecret != old.ClientSecret:
		return nil // it is another client of the same name
	case f.ClientSecret == "" && strings.HasPrefix(f.ClientID, "https://"):
		return nil // a metadata document's URL is for any provider
	case f.given.ClientID != "":
		return fmt.Errorf("the client of --client-id was used with another authorization server than %.200q, which the server now names; if that one knows it too, run `%s` first",
			f.provider.Issuer, f.logoutCommand())
	}
	f.ClientID, f.ClientSecret, f.ClientKey = "", "", ""
	return nil
}

// givenClient returns the client of --client-id.
func (f *flow) givenClient() client {
	if f.ClientKey != "" {
		return client{id: f.ClientID, authMethods: []string{authKey}}
	}
	return newClient(f.ClientID, f.ClientSecret, f.provider.AuthMethods)
}

// authenticate calls ask with a login that has no token yet, once for each way in which
// c may have to prove who it is. It returns the login that the provider took.
func (f *flow) authenticate(c client, grant string, ask func(*record) error) (*record, error) {
	login := &record{
		Version:            formatVersion,
		owner:              f.store.owner,
		ID:                 f.id,
		Grant:              grant,
		ClientID:           c.id,
		ClientSecret:       c.secret,
		Issuer:             f.provider.Issuer,
		TokenEndpoint:      f.provider.TokenEndpoint,
		RevocationEndpoint: f.provider.RevocationEndpoint,
		ResourceMetadata:   f.provider.namedAt,
		Resource:           f.provider.resource,
		Scopes:             f.scopes,
		Settings:           f.Settings,
	}
	if strings.Contains(login.ResourceMetadata, "?") {
		login.ResourceMetadata = "" // it may repeat the server's query
	}
	var err error
	for _, login.AuthMethod = range c.authMethods {
		err = ask(login)
		if !blamesClient(err) {
			break
		}
	}
	if err != nil {
		return nil, f.explain(err)
	}
	return login, nil
}

// explain words the failure of a request for a token.
func (f *flow) explain(err error) error {
	text := "no token was issued: " + describe(err)
	var answer *oauth2.RetrieveError
	if !errors.As(err, &answer) || !isRefusal(err) {
		return errors.New(text)
	}
	if f.ClientKey != "" && aboutAudience.MatchString(answer.ErrorDescription) {
		text += "; it wants another audience in the client's assertion than its issuer, as Okta wants its token endpoint." +
			" That is unsafe, since another provider could then use the assertion there, and is never sent: give the client a secret instead"
	} else {
		text += f.resourceAdvice(answer.ErrorCode, answer.ErrorDescription)
	}
	return declinedError{withCode(answer.ErrorCode, errors.New(text))}
}

var aboutAudience = regexp.MustCompile(`(?i)\baud(ience)?\b.*assertion|assertion.*\baud(ience)?\b`)

// resourceAdvice returns what to add to an OAuth error, if that is about the resource.
func (f *flow) resourceAdvice(code, description string) string {
	aboutResource := code == "invalid_target" || code != "access_denied" && strings.Contains(strings.ToLower(code+description), "resource")
	if f.provider.resource == "" || !aboutResource {
		return ""
	}
	return "; if it refuses the resource, --no-resource leaves that out, and --resource sets another"
}

func (f *flow) grantByClientCredentials(ctx context.Context) error {
	var issued *record
	_, err := f.authenticate(f.givenClient(), grantClientCredentials, func(r *record) (err error) {
		r.RenewalScope = strings.Join(f.scopes, " ")
		issued, err = nextToken(ctx, f.providerClient(), r)
		return err
	})
	if err != nil {
		return err
	}
	return f.save(ctx, issued)
}

// save stores login, even if ctx has ended: the user's work is done by then.
func (f *flow) save(ctx context.Context, login *record) error {
	ctx = context.WithoutCancel(ctx)
	unlock, stored, err := f.file.lockAndLoad(ctx)
	if err != nil {
		return err
	}
	if f.replacesAny || f.store.hasParamsOf(stored) {
		err = f.file.save(login)
	} else {
		err = f.store.refuseOtherParams()
	}
	unlock()
	if err != nil || f.store.version1 == "" {
		return err
	}
	// Version 1 serves every query, and would go on serving all but this one.
	old, _ := f.store.version1.load()
	if old != nil {
		_, err = f.store.version1.remove(ctx)
	}
	return err
}

const noRefreshToken = "no refresh token came, so you will have to log in again when the token ends"

func (f *flow) warnIfNotRenewable(login *record) {
	if !login.renewable() {
		f.Logger.Warn(noRefreshToken)
	}
}
