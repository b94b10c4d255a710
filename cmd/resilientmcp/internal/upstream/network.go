package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
)

// This file has what lies beneath all other layers.

// ErrProxyLogin is a proxy's refusal to open a tunnel without credentials.
var ErrProxyLogin = errors.New("the proxy answered HTTP 407")

// ProxyLoginAdvice says what helps against a 407.
const ProxyLoginAdvice = "The proxy answered HTTP 407 and wants credentials: put USER:PASSWORD@ before its host in HTTPS_PROXY or HTTP_PROXY."

// ErrClientCertificate is in the error of a request whose server has asked for one, and then not answered.
var ErrClientCertificate = errors.New("the server asks for a client certificate")

// ClientCertificateAdvice says what helps then.
const ClientCertificateAdvice = "The server wants a client certificate, which resilientmcp cannot give: reach it through a tunnel that has one."

func (s *Server) newBase() *http.Transport {
	base := resilientmcp.NewBaseTransport()
	base.OnProxyConnectResponse = nameProxyRefusal
	base.ProxyConnectHeader = http.Header{"User-Agent": {wire.UserAgent}}
	// A server that gets none fails the connection in many ways, most of which do not say why.
	base.TLSClientConfig.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		s.asksForCertificate.Store(true)
		return new(tls.Certificate), nil
	}
	return base
}

// nameProxyRefusal makes a 407 known. net/http would give only the proxy's own words for it.
func nameProxyRefusal(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
	if resp.StatusCode == http.StatusProxyAuthRequired {
		return ErrProxyLogin
	}
	return nil
}

// Network returns the RoundTripper that reaches the server. It keeps back a write that is too late,
// sends the command's own User-Agent in place of Go's, and makes a 401 of a redirect with a challenge.
func (s *Server) Network() http.RoundTripper { return network{s} }

type network struct{ *Server }

func (n network) RoundTrip(req *http.Request) (*http.Response, error) {
	if wire.LacksUserAgent(req.Header) {
		req = req.Clone(req.Context())
		req.Header.Set("User-Agent", wire.UserAgent)
	}
	resp, err := patience.Send(n.Base, req)
	if err != nil {
		return nil, n.explain(err)
	}
	n.asksForCertificate.Store(false) // it can do without
	login.RedirectAsChallenge(req, resp)
	return resp, nil
}

func (n network) explain(err error) error {
	var op *net.OpError
	isUnreached := errors.As(err, &op) && op.Op == "dial"
	if n.asksForCertificate.Load() && !isUnreached && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w: %w", ErrClientCertificate, err)
	}
	return err
}

func (n network) CloseIdleConnections() { n.Base.CloseIdleConnections() }
