package upstream

import (
	"net/http"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
)

// Network returns the RoundTripper that lies beneath all others.
func (s *Server) Network() http.RoundTripper { return network{s} }

type network struct{ server *Server }

func (n network) RoundTrip(req *http.Request) (*http.Response, error) {
	return patience.Send(n.server.Base, req)
}

func (n network) CloseIdleConnections() { n.server.Base.CloseIdleConnections() }
