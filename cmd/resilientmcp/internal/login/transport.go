package login

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	// maxSends allows for the token at hand, one that another process has stored
	// since and that has ended too, and a fresh one.
	maxSends = 3

	// maxKeptBody bounds the copy of a request that is kept for its resend.
	maxKeptBody = 64 << 20

	// closeTimeout bounds how long a renewal holds up the end of the process.
	closeTimeout = 5 * time.Second
)

// A Transport puts the stored login's token on one server's requests. It belongs
// beneath the resilientmcp transport, so that the requests which that one makes
// by itself get the current token too.
//
// It follows the store, so another process's login, renewal or logout applies
// to the next request. A request that has an Authorization header, or goes to
// another origin, is left alone.
type Transport struct {
	base   http.RoundTripper
	server *url.URL
	keeper *keeper // nil if the user has no configuration directory
}

// NewTransport returns a Transport that sends through base, and renews tokens
// through oauth. It fails if server has a stored login that cannot be read.
func NewTransport(base http.RoundTripper, server *url.URL, oauth *http.Client) (*Transport, error) {
	t := &Transport{base: base, server: server}
	s, err := openStore(server)
	if err != nil {
		return t, nil // a server that needs no login works without a store
	}
	t.keeper = newKeeper(s, oauth)
	_, err = t.keeper.current()
	if err != nil {
		return nil, err
	}
	return t, nil
}

// HasLogin reports whether a login to the server is stored now.
func (t *Transport) HasLogin() bool {
	if t.keeper == nil {
		return false
	}
	login, _ := t.keeper.current()
	return login != nil
}

// RoundTrip sends req with the stored token. A 401 with WWW-Authenticate brings
// one renewal and one resend. If the login is missing or dead, the caller gets
// that 401. If the renewal fails for a reason that may pass, it gets an error.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.keeper == nil || req.Header.Get("Authorization") != "" || !sameServer(t.server, req.URL) {
		return t.base.RoundTrip(req)
	}
	login, err := t.keeper.current()
	if err != nil {
		closeBody(req)
		return nil, err
	}
	if login == nil {
		return t.base.RoundTrip(req)
	}
	body, bodyAgain, err := keepBody(req)
	if err != nil {
		return nil, err
	}

	var next renewal
	var renewErr error
	if login.due() {
		// If this fails, the server may still take the old token.
		next, renewErr = t.keeper.renew(req.Context(), login)
		login = cmp.Or(next.login, login)
	}
	for sends := 1; ; sends++ {
		resp, err := t.send(req, body, login)
		if err != nil || !isChallenge(resp) || next.fresh || sends == maxSends {
			return resp, err
		}
		if renewErr == nil {
			next, renewErr = t.keeper.renew(req.Context(), login)
		}
		if errors.Is(renewErr, errDead) || renewErr == nil && bodyAgain == nil {
			return resp, nil
		}
		resp.Body.Close()
		if renewErr != nil {
			return nil, renewErr
		}
		login = next.login
		body, err = bodyAgain()
		if err != nil {
			return nil, err
		}
	}
}

// send sends a copy of req. The response's Request is that copy, by which the
// transport above learns the token that it must keep out of errors.
func (t *Transport) send(req *http.Request, body io.ReadCloser, login *record) (*http.Response, error) {
	authorized := req.Clone(req.Context())
	authorized.Body = body
	authorized.Header.Set("Authorization", "Bearer "+login.AccessToken)
	resp, err := t.base.RoundTrip(authorized)
	if resp != nil && resp.Request == nil {
		resp.Request = authorized
	}
	return resp, err
}

// CloseIdleConnections closes those of the base transport.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

// Close waits, for 5 s at most, until a renewal that is under way has reached the
// store. A process that exits without it may lose a rotated refresh token.
func (t *Transport) Close() {
	if t.keeper == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	t.keeper.wait(ctx)
}

func isChallenge(resp *http.Response) bool {
	return resp.StatusCode == http.StatusUnauthorized && resp.Header.Get("WWW-Authenticate") != ""
}

// keepBody returns the body to send, and a function that returns it again. That
// is nil if the body is too large to keep. The function must not become a
// request's GetBody, with which net/http would replay a tool call.
func keepBody(req *http.Request) (body io.ReadCloser, again func() (io.ReadCloser, error), err error) {
	if req.Body == nil || req.Body == http.NoBody {
		return req.Body, func() (io.ReadCloser, error) { return req.Body, nil }, nil
	}
	if req.GetBody != nil {
		return req.Body, req.GetBody, nil
	}
	kept, err := io.ReadAll(io.LimitReader(req.Body, maxKeptBody+1))
	if err != nil {
		closeBody(req)
		return nil, nil, err
	}
	if len(kept) > maxKeptBody {
		return struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(kept), req.Body), req.Body}, nil, nil
	}
	closeBody(req)
	again = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(kept)), nil }
	return io.NopCloser(bytes.NewReader(kept)), again, nil
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}
