package httpsse

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/netguard"
)

// This file opens the stream, and reads it as far as the endpoint.

const (
	endpointName = "endpoint"
	maxRedirects = 10
)

var errNoEndpoint = &fault.NotSentError{Err: errors.New("the server named no endpoint, as one of HTTP+SSE would")}

// An EndpointError is the refusal of the endpoint that a server has named.
type EndpointError struct{ reason string }

func (e *EndpointError) Error() string { return "the server's HTTP+SSE endpoint " + e.reason }

// An opening is what came of the GET for a stream. One of its fields is set.
type opening struct {
	session *session
	refusal *http.Response // with an error status
	err     error
}

// showsHTTPSSE reports whether o says more than the POST that was turned away before it.
// Such a server may ask for a login on its GET alone.
func (o opening) showsHTTPSSE() bool {
	return o.session != nil || errors.As(o.err, new(*EndpointError)) ||
		o.refusal != nil && o.refusal.StatusCode == http.StatusUnauthorized
}

// isStreamable reports whether o leaves Streamable HTTP to try. An outage does not.
func (o opening) isStreamable() bool {
	if o.refusal != nil {
		return o.refusal.StatusCode != http.StatusUnauthorized && !fault.IsTroubleStatus(o.refusal.StatusCode)
	}
	return errors.Is(o.err, errNoEndpoint)
}

func (o opening) discard() {
	if o.session != nil {
		o.session.close()
	}
	if o.refusal != nil {
		o.refusal.Body.Close()
	}
}

// initialize sends p in the new session, or else returns why there is none.
func (o opening) initialize(p post) (*http.Response, error) {
	if o.session == nil {
		return o.refusal, o.err
	}
	resp, err := o.session.send(p)
	if err != nil || resp.StatusCode != http.StatusOK {
		o.session.close()
		return resp, err
	}
	resp.Header.Set(mcp.HeaderSession, o.session.id)
	return resp, nil
}

// open sends a GET with the headers of p, and waits up to limit for the endpoint.
func (t *Transport) open(p post, limit time.Duration) opening {
	ctx, end := context.WithCancelCause(untraced{context.WithoutCancel(p.Context())})
	defer time.AfterFunc(limit, func() { end(errNoEndpoint) }).Stop()
	defer context.AfterFunc(p.Context(), func() { end(context.Cause(p.Context())) })()

	get := p.Clone(ctx)
	get.Method, get.Body, get.GetBody, get.ContentLength = http.MethodGet, nil, nil, 0
	maps.DeleteFunc(get.Header, func(name string, _ []string) bool { return mcp.DescribesMessage(name) || name == mcp.HeaderVersion })
	get.Header.Set("Accept", mcp.SSE)
	resp, streamURL, err := t.follow(get, nil)
	switch {
	case err != nil:
		end(err)
		return opening{err: context.Cause(ctx)}
	case resp.StatusCode/100 != 2:
		wire.PeekRefusal(resp) // so that its body outlasts ctx
		end(nil)
		return opening{refusal: resp}
	}

	s := newSession(ctx, end, t, resp.Cookies())
	named := make(chan struct{})
	go s.read(resp.Body, streamURL, named)
	select {
	case <-named:
		return opening{session: s}
	case <-ctx.Done():
		s.close()
		return opening{err: context.Cause(ctx)}
	}
}

// follow sends req with body, and follows the redirects that keep its method and
// its origin. It returns the URL that gave the response too.
func (t *Transport) follow(req *http.Request, body []byte) (*http.Response, *url.URL, error) {
	for range maxRedirects {
		resp, err := wire.RoundTrip(t.base, wire.WithBody(req, body))
		if err != nil || !mcp.IsRedirect(resp) {
			return resp, req.URL, err
		}
		keepsMethod := req.Method == http.MethodGet || fault.RedirectsUnrun(resp.StatusCode)
		target, err := req.URL.Parse(resp.Header.Get("Location"))
		if err != nil || !keepsMethod || !netguard.IsOneServer(req.URL, target) {
			return resp, req.URL, nil
		}
		resp.Body.Close()
		req = req.Clone(req.Context())
		req.URL = target
	}
	return nil, nil, fmt.Errorf("stopped after %d redirects", maxRedirects)
}

// parseEndpoint returns the URL in an endpoint event. Its query is a secret.
func parseEndpoint(streamURL *url.URL, data []byte) (*url.URL, error) {
	endpoint, err := streamURL.Parse(string(bytes.TrimSpace(data)))
	switch {
	case err != nil:
		return nil, &EndpointError{"is not a URL"}
	case !netguard.IsOneServer(streamURL, endpoint):
		origin := url.URL{Scheme: endpoint.Scheme, Host: endpoint.Host}
		return nil, &EndpointError{fmt.Sprintf("is on another origin, %.200s, to which no message is sent", origin.String())}
	}
	// net/url leaves a query as it is, and a space would end the target of the request line.
	endpoint.RawQuery = strings.ReplaceAll(endpoint.RawQuery, " ", "%20")
	return endpoint, nil
}

// untraced hides a context's httptrace hooks. They tell the library how far the
// message itself got, and must hear of no other request.
type untraced struct{ context.Context }

func (u untraced) Value(key any) any {
	value := u.Context.Value(key)
	if _, isTrace := value.(*httptrace.ClientTrace); isTrace {
		return nil
	}
	return value
}
