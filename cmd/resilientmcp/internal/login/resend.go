package login

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// This file holds the rule for sending a request again after a 401.

// maxSends allows for the token at hand, one that another process has stored
// since and that has ended too, and a fresh one.
const maxSends = 3

// A credential is what says who sends a request.
type credential struct {
	header http.Header
	login  *record // whose token it is, if it is one

	// renew returns the credential that follows, or errDead. It is nil for one that has just been renewed.
	renew func(context.Context) (*credential, error)
}

// sendAs sends req with c. A 401 has c renewed, and req is then sent again if it
// cannot have run, or may run twice. Otherwise the caller gets the 401. waits bounds the wait for the renewal.
func sendAs(waits context.Context, c *credential, req *http.Request, send func(*http.Request, *record) (*http.Response, error)) (*http.Response, error) {
	body, err := wire.ReadBody(req)
	if err != nil {
		return nil, err
	}
	for sends := 1; ; sends++ {
		resp, err := send(c.applyTo(req, body), c.login)
		if err != nil || resp.StatusCode != http.StatusUnauthorized || c.renew == nil || sends == maxSends {
			return resp, err
		}
		resend := mayResend(body, resp)
		c, err = c.renew(waits)
		if !resend || errors.Is(err, errDead) {
			return resp, nil
		}
		resp.Body.Close()
		if err != nil {
			return nil, &fault.NotSentError{Err: err}
		}
	}
}

// applyTo returns a copy of req with c's headers.
func (c *credential) applyTo(req *http.Request, body []byte) *http.Request {
	authorized := wire.WithBody(req, body)
	maps.Copy(authorized.Header, c.header)
	if cookies := c.header["Cookie"]; cookies != nil {
		// The request's own may be a balancer's.
		authorized.Header.Set("Cookie", strings.Join(slices.Concat(req.Header["Cookie"], cookies), "; "))
	}
	return authorized
}

// notSent ends a request for which no credential could be had.
func notSent(req *http.Request, err error) error {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return &fault.NotSentError{Err: err}
}

// mayResend reports whether the request with that body may be sent again after resp, a 401.
// A write needs the proof that the library takes.
func mayResend(body []byte, resp *http.Response) bool {
	sent := wire.ParsePayload(body)
	if !sent.MayWrite() {
		return true
	}
	isOwnID := func(id string) bool {
		return slices.ContainsFunc(sent.Messages, func(m wire.Message) bool { return jsonrpc.SameID(m.ID, id) })
	}
	refusal, whole := wire.PeekRefusal(resp)
	answer := fault.Answer{Status: resp.StatusCode, Header: resp.Header, Body: refusal, Truncated: !whole}
	return fault.Judge(fault.Question{IsOwnID: isOwnID}, answer).NotRun()
}
