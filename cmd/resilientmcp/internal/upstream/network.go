package upstream

import (
	"net/http"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
)

// Network returns the RoundTripper that lies beneath all others.
func (s *Server) Network() http.RoundTripper { return network{s} }

type network struct{ server *Server }

func (n network) RoundTrip(req *http.Request) (*http.Response, error) {
	if wire.LacksUserAgent(req.Header) {
		req = req.Clone(req.Context())
		req.Header.Set("User-Agent", wire.UserAgent)
	}
	resp, err := patience.Send(n.server.Base, req)
	if err != nil {
		return nil, err
	}
	login.RedirectAsChallenge(req, resp)
	return resp, nil
}

func (n network) CloseIdleConnections() { n.server.Base.CloseIdleConnections() }
