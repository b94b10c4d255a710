package login

import (
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/netguard"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// jsonMark is the header by which a refusal shows that it had a JSON body.
const jsonMark = "X-Resilientmcp-Had-Json"

// NewClient returns the client for [Options.Client].
func NewClient(base http.RoundTripper, opts ...resilientmcp.Option) *http.Client {
	return resilientmcp.NewClient(jsonMarker{base}, opts...)
}

// A jsonMarker tells a provider's refusal of a form from a firewall's, beneath the
// resilientmcp transport. That drops any body but an OAuth error.
type jsonMarker struct{ base http.RoundTripper }

func (m jsonMarker) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := wire.RoundTrip(m.base, req)
	if err != nil || mcp.MediaType(req.Header) != mcp.Form || !isLasting4xx(resp.StatusCode) {
		return resp, err
	}
	if body, _ := wire.PeekRefusal(resp); json.Valid(body) {
		resp.Header.Set(jsonMark, "true")
	}
	return resp, nil
}

// unguardedClient returns the client for a provider's endpoints that are already trusted.
func (o Options) unguardedClient() *http.Client {
	unguarded := o.withHeaders(o.Client)
	unguarded.Timeout = tokenTimeout
	return unguarded
}

// providerClient returns the client for metadata, and for the provider that it names.
func (o Options) providerClient() *http.Client {
	if o.PrivateNetwork {
		return o.unguardedClient()
	}
	return o.withHeaders(o.OAuth)
}

// withHeaders returns a copy of client for OAuth's requests.
func (o Options) withHeaders(client *http.Client) *http.Client {
	adding := *client
	adding.Transport = headerAdder{client.Transport, o.Server, o.Header}
	return &adding
}

// A headerAdder gives the user's headers to the OAuth requests that go to the server's origin, whose
// gateway may want them on every path. As a RoundTripper it decides anew for each redirect.
type headerAdder struct {
	base   http.RoundTripper
	server *url.URL
	header http.Header
}

func (a headerAdder) RoundTrip(req *http.Request) (*http.Response, error) {
	secrets := func() redact.Secrets { return redact.Secrets{}.WithHeader(a.header) }
	req = req.Clone(redact.WithMore(req.Context(), secrets))
	for name, values := range a.header {
		switch {
		case !netguard.IsOneServer(a.server, req.URL), name == "Authorization", req.Header[name] != nil:
		case name == "Host":
			req.Host = values[0]
		default:
			req.Header[name] = values
		}
	}
	if wire.LacksUserAgent(req.Header) {
		req.Header.Set("User-Agent", wire.UserAgent)
	}
	return a.base.RoundTrip(req)
}
