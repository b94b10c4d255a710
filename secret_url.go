package resilientmcp

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/netguard"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// http.Client puts the URL around every error of RoundTrip and of CheckRedirect. So where
// the URL may hold a secret, the failure of an MCP or OAuth request comes as a response.

func mayHoldSecret(u *url.URL) bool { return u.RawQuery != "" || u.User != nil }

// inPlaceOfError returns the response for a failure that would otherwise be a Go error.
func (d delivery) inPlaceOfError(f *fault.Failure) *http.Response {
	r, status := d.call.Request, f.Status()
	awaitsResponse := r.Pending.Open() > 0 && (r.Kind != request.Handshake || mcp.Accepts(r.HTTP.Header, mcp.SSE))
	if f.IsRefusedRedirect() {
		status = 0
	}
	if f.Cause() == fault.CauseAborted {
		ended := request.ContextError(r.HTTP.Context())
		if ended != nil && (awaitsResponse || r.Kind == request.GETStream) {
			return d.NewStream(failingBody{ended})
		}
		if ended != nil {
			status = http.StatusGatewayTimeout
		}
		f = f.Because(d.withoutSecrets(f.Err()))
	}
	switch {
	case status == 0 && awaitsResponse:
		status = http.StatusOK // go-sdk shows nothing of a 502 but its status.
	case status == 0, r.Kind == request.OAuth && f.Cause() == fault.CauseReply:
		status = http.StatusBadGateway
	}

	var body []byte
	switch {
	case r.Kind == request.OAuth:
		body = oauthFailureBody(f)
	case r.Pending.Open() > 0:
		body = d.errorResponses(f)
	}
	// It has no cookies: they could make the initialize after a probe look like another user's.
	h := http.Header{"Content-Type": {mcp.JSON}}
	if f.RetryAfter() > 0 {
		h.Set("Retry-After", strconv.FormatInt(f.RetryAfterSeconds(), 10))
	}
	return mcp.NewResponse(d.origin, status, h, body)
}

// opened returns the result of opening a stream, whose only error is that of its context.
func (d delivery) opened(resp *http.Response, err error) (*http.Response, error) {
	if err != nil && mayHoldSecret(d.origin.URL) {
		return d.NewStream(failingBody{err}), nil
	}
	return resp, err
}

// withoutSecrets returns the text of an error of the base transport's, which may quote the request.
func (d delivery) withoutSecrets(err error) string {
	u, text := d.origin.URL, err.Error()
	for _, secret := range []string{u.RawQuery, u.User.String()} { // However short they are.
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return d.call.Secrets().Redact(text)
}

// isStreamOrDelete reports whether req is a GET for a stream or a DELETE. Some SDKs send those, with
// no session id, even after their handshake has failed.
func isStreamOrDelete(req *http.Request) bool {
	return req.Method == http.MethodDelete || req.Method == http.MethodGet && mcp.Accepts(req.Header, mcp.SSE)
}

// passKeepingSecrets sends a request that may be an HTTP+SSE client's, and so is not ours to
// change or resend. It only keeps the request's secrets from other hosts and from errors.
func passKeepingSecrets(next http.RoundTripper, req *http.Request, anyOrigin bool) (*http.Response, error) {
	resp, err := next.RoundTrip(req)
	if err == nil && resp != nil && mcp.IsRedirect(resp) {
		err = netguard.Judge(req, resp, anyOrigin)
		if err != nil && resp.Body != nil {
			_ = resp.Body.Close()
		}
	}
	switch {
	case err == nil:
		return resp, nil
	case mayHoldSecret(req.URL):
		return mcp.NewResponse(req, http.StatusBadGateway, http.Header{}, nil), nil
	}
	return nil, err
}

// A failingBody keeps errors.Is working for the caller of an ended context. It is labelled as an
// event stream, for go-sdk ends its session over JSON that it cannot read.
type failingBody struct{ err error }

func (b failingBody) Read([]byte) (int, error) { return 0, b.err }
func (failingBody) Close() error               { return nil }

type redirectedKey struct{}

// markRedirected returns the Request for a redirect that an MCP or OAuth request has got.
func markRedirected(req *http.Request, kind request.Kind) *http.Request {
	return req.WithContext(context.WithValue(req.Context(), redirectedKey{}, kind))
}

// redirectedKind returns the kind of the request whose redirect req follows, which is Other if there is none.
func redirectedKind(req *http.Request) request.Kind {
	if req.Response == nil || req.Response.Request == nil {
		return request.Other
	}
	kind, _ := req.Response.Request.Context().Value(redirectedKey{}).(request.Kind)
	return kind
}

type redirectPolicy = func(req *http.Request, via []*http.Request) error

// hidingURL returns a policy that refuses what check does. Where the error would show the secret
// in an MCP or OAuth request's URL, the client gets a 502 instead, which ends no session.
func hidingURL(check redirectPolicy) redirectPolicy {
	return func(req *http.Request, via []*http.Request) error {
		err, redirect := check(req, via), req.Response
		if err == nil || errors.Is(err, http.ErrUseLastResponse) || redirectedKind(req) == request.Other || !mayHoldSecret(req.URL) {
			return err
		}
		_ = redirect.Body.Close()
		text := "resilientmcp: the client refused a redirect to " + req.URL.Scheme + "://" + req.URL.Host
		*redirect = *mcp.NewResponse(redirect.Request, http.StatusBadGateway, http.Header{"Content-Type": {"text/plain"}}, []byte(text))
		return http.ErrUseLastResponse
	}
}
