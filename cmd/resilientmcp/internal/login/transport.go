package login

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/netguard"
)

// closeTimeout bounds how long a renewal holds up the end of the process.
const closeTimeout = 5 * time.Second

// A Transport puts the header command's headers and the stored login's token on
// one server's requests. It belongs beneath the resilientmcp transport, so that
// the requests which that one makes by itself get them too.
//
// It follows the store, so another process's login, renewal or logout applies
// to the next request. A request that has an Authorization header gets no token,
// and one that goes to another origin is left alone.
type Transport struct {
	base    http.RoundTripper
	options Options
	end     context.CancelFunc
	closing sync.Once

	command  *headerCommand // nil if there is none
	keeper   *keeper        // nil if the user has no configuration directory
	prompter *prompter      // nil if keeper is

	refusedProbe atomic.Pointer[refusal]
}

// NewTransport returns a Transport that sends through base. It fails if the server
// has a stored login that cannot be read.
func NewTransport(base http.RoundTripper, o Options) (*Transport, error) {
	life, end := context.WithCancel(context.Background())
	t := &Transport{base: base, options: o, end: end}
	if o.HeaderCommand != "" {
		t.command = &headerCommand{line: o.HeaderCommand, life: life}
	}
	s, err := openStore(o)
	if err != nil {
		return t, nil // a server that needs no login works without a store
	}
	t.keeper, t.prompter = newKeeper(life, o, s), newPrompter(life, s)
	_, err = t.keeper.current()
	if err != nil {
		return nil, err
	}
	return t, nil
}

// HasLogin reports whether t has a credential to add: a stored login, or a header command.
func (t *Transport) HasLogin() bool { return t.command != nil || t.storedLogin() != nil }

// storedLogin returns nil if there is none that can be used.
func (t *Transport) storedLogin() *record {
	if t.keeper == nil {
		return nil
	}
	login, _ := t.keeper.current()
	return login
}

// Secrets returns the values of the headers that the header command has printed.
func (t *Transport) Secrets() []string {
	if t.command == nil {
		return nil
	}
	return t.command.values()
}

// RoundTrip sends req with the credentials, and renews them after a 401. If the login
// is missing or dead, the caller gets that 401. If no credential can be had for
// a reason that may pass, it gets an error which says that req did not run.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !netguard.IsOneServer(t.options.Server, req.URL) {
		return t.base.RoundTrip(req)
	}
	req, waits, cancel := patience.BoundWrite(req)
	defer cancel()
	authorization := req.Header.Get("Authorization")
	fromProxyClient := authorization != "" && authorization != t.options.Header.Get("Authorization")
	if t.command == nil || fromProxyClient {
		return t.sendWithLogin(waits, req)
	}
	printed, err := t.command.current(waits)
	if err != nil {
		return nil, notSent(req, err)
	}
	return sendAs(waits, printed, req, func(req *http.Request, _ *record) (*http.Response, error) { return t.sendWithLogin(waits, req) })
}

// sendWithLogin waits for a token no longer than waits lasts.
func (t *Transport) sendWithLogin(waits context.Context, req *http.Request) (*http.Response, error) {
	if t.keeper == nil || req.Header.Get("Authorization") != "" {
		return t.send(req, nil)
	}
	token, err := t.keeper.credential(waits)
	if err != nil {
		return nil, notSent(req, err)
	}
	if token == nil {
		return t.send(req, nil)
	}
	return sendAs(waits, token, req, t.send)
}

// send sends req, which has login's token unless that is nil. The response's Request
// is req, by which the layers above learn the secrets that they must keep out of errors.
func (t *Transport) send(req *http.Request, login *record) (*http.Response, error) {
	resp, err := wire.RoundTrip(t.base, req)
	if err != nil {
		return nil, err
	}
	if resp.Request == nil {
		resp.Request = req
	}
	if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
		byHeader := login == nil && req.Header.Get("Authorization") != ""
		noteRefusal(req.Context(), &refusal{readChallenge(resp, req.URL), login, byHeader})
	}
	return resp, nil
}

// CloseIdleConnections closes those of the base transport.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

// Close gives up a login that waits for the user. It waits, for 5 s at most, until a renewal that
// is under way has reached the store. A process that exits without it may lose a rotated refresh token.
func (t *Transport) Close() { t.closing.Do(t.close) }

func (t *Transport) close() {
	t.end()
	if t.keeper == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	t.keeper.saver.close(ctx)
	t.prompter.close(ctx)
}
