package conntrace

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"time"
)

const retireTimeout = time.Second

// CloseAfterUse marks the HTTP/2 connection to a request's host as not to be reused.
// The only way to ask net/http for that is a request with Close set, which itself
// still takes that connection. So this one asks for nothing, and is not waited for.
func CloseAfterUse(ctx context.Context, base http.RoundTripper, like *http.Request) {
	ctx, cancel := context.WithTimeout(ctx, retireTimeout)
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: func(string, []string) { cancel() }})
	req := &http.Request{
		Method: http.MethodOptions, URL: &url.URL{Scheme: like.URL.Scheme, Host: like.URL.Host, Path: "*"},
		Host: like.Host, Header: http.Header{}, Close: true,
	}
	resp, err := base.RoundTrip(req.WithContext(ctx))
	if err == nil && resp != nil && resp.Body != nil {
		_ = resp.Body.Close()
	}
}
