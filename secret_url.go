package resilientmcp

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/netguard"
	"github.com/resilientmcp/resilientmcp/internal/redact"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// http.Client puts the URL around every error of RoundTrip and of CheckRedirect. So where
// the URL may hold a secret, the failure of an MCP or OAuth request comes as a response.

func mayHoldSecret(u *url.URL) bool {
	return u.RawQuery != "" || u.User != nil || redact.PathKeys(u) != nil
}

// inPlaceOfError returns the response for a failure that would otherwise be a Go error.
func (d delivery) inPlaceOfError(f *fault.Failure) *http.Response {
	r, status := d.call.Request, f.Status
	awaitsResponse := r.Pending.Open() > 0 && (r.Kind != request.Handshake || mcp.Accepts(r.HTTP.Header, mcp.SSE))
	if f.IsRefusedRedirect() {
		status = 0
	}
	if f.Cause == fault.CauseAborted {
		ended := request.ContextError(r.HTTP.Context())
		if ended != nil && (awaitsResponse || r.Kind == request.GETStream) {
			return d.NewStream(failingBody{ended})
		}
		if ended != nil {
			status = http.StatusGatewayTimeout
		}
		f = f.Because(d.withoutSecrets(f.Err))
	}
	switch {
	case status == 0 && awaitsResponse:
		status = http.StatusOK // go-sdk shows nothing of a 502 but its status.
	case status == 0, r.Kind == request.OAuth && f.Cause == fault.CauseReply:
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
	if f.RetryAfter > 0 {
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
