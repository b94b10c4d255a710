package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

const revokeTimeout = 10 * time.Second

// LogOut removes the stored login, readable or not, and reports whether there was
// one. Running processes stop using it with their next request. Unless o.NoRevoke
// is set, it then has the provider revoke the tokens, and only logs a failure of that.
func LogOut(ctx context.Context, o Options) (removed bool, err error) {
	s, err := openStore(o)
	if err != nil {
		return false, err
	}
	files, err := s.filesToRemove()
	if err != nil {
		return false, err
	}
	newTurn(s, o).forgetDecline()
	for _, f := range files {
		login, err := f.remove(ctx)
		if err != nil {
			return false, err
		}
		if login == nil || o.NoRevoke {
			continue
		}
		err = revoke(ctx, o, login)
		if err != nil {
			o.Logger.Warn("the tokens are removed from this machine, but were not revoked", "error", err)
		}
	}
	return len(files) > 0, nil
}

// filesToRemove returns the file of the login that serves, and that of version 1, which would serve next.
func (s *store) filesToRemove() ([]file, error) {
	var files []file
	login, err := s.find()
	var unreadable *unreadableError
	switch {
	case errors.As(err, &unreadable):
		files = append(files, unreadable.file)
	case errors.Is(err, errOtherParams):
	case err != nil:
		return nil, err
	case login != nil:
		files = append(files, s.file(login.fileName()))
	}
	_, err = os.Stat(string(s.version1))
	if err == nil && len(files) > 0 && files[0] != s.version1 {
		files = append(files, s.version1)
	}
	return files, nil
}

// revoke ends login at its provider (RFC 7009), if that can.
func revoke(ctx context.Context, o Options, login *record) error {
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	endpoint, err := revocationEndpoint(ctx, o, login)
	if endpoint == "" {
		return err
	}
	oauth := asClient(o.withHeaders(o.OAuth), login)
	if login.RefreshToken == "" {
		return revokeToken(ctx, oauth, endpoint, "access_token", login.AccessToken)
	}
	err = revokeToken(ctx, oauth, endpoint, "refresh_token", login.RefreshToken)
	// Many providers have ended this one with the other, or cannot end it at all.
	_ = revokeToken(ctx, oauth, endpoint, "access_token", login.AccessToken)
	return err
}

// revocationEndpoint returns nothing if the provider has none. Version 1 did not store it.
func revocationEndpoint(ctx context.Context, o Options, login *record) (string, error) {
	if login.Version > 1 {
		return login.RevocationEndpoint, nil
	}
	asked, err := askForChallenge(ctx, o)
	if err != nil {
		return "", err
	}
	p, err := discover(ctx, o, asked)
	if err != nil || !p.issued(login) || !sameOrigin(p.RevocationEndpoint, login.TokenEndpoint) {
		return "", err
	}
	return p.RevocationEndpoint, nil
}

func revokeToken(ctx context.Context, oauth *http.Client, endpoint, kind, token string) error {
	form := url.Values{"token": {token}, "token_type_hint": {kind}}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return errors.New(describe(err))
	}
	req.Header.Set("Content-Type", mcp.Form)
	resp, err := oauth.Do(req)
	if err != nil {
		return errors.New(describe(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the authorization server answered HTTP %d", resp.StatusCode)
	}
	return nil
}
