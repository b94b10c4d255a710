package login

import (
	"encoding/json"
	"net/http"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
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
	unguarded := *o.Client
	unguarded.Timeout = tokenTimeout
	return &unguarded
}

// providerClient returns the client for metadata, and for the provider that it names.
func (o Options) providerClient() *http.Client {
	if o.PrivateNetwork {
		return o.unguardedClient()
	}
	return o.OAuth
}
