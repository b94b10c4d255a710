// Package relay owns one HTTP exchange with the server: it adds the user's headers
// and credentials, and turns any failure into a JSON-RPC error without secrets.
package relay

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/httpsse"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/patience"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/defaults"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// probeResendTime is how long server/discover is resent. The command cannot see
// a client's deadline, and mcp-go takes 5 s of silence for a server of the session protocol.
const probeResendTime = 4 * time.Second

// flagNames are what the library's errors call the options that they advise.
var flagNames = defaults.OptionNames{TrustedGateways: "--trust-gateways", ProtocolFallback: "--protocol-fallback"}

// A Client relays requests to a Server, through the library's transport and with
// the command's own headers and credentials.
type Client struct {
	Logger         *slog.Logger
	MaxMessageSize int
	Patience       time.Duration // of a client that stops waiting and does not say so

	server *upstream.Server
	http   *http.Client
	login  *upstream.Credentials // nil if no login may be used
}

// NewClient returns a Client that uses the stored login, also one that is stored
// later. It fails if there is one that cannot be read, or that may not be sent.
func NewClient(s *upstream.Server) (*Client, error) {
	credentials, err := s.OpenCredentials()
	if err != nil {
		return nil, err
	}
	if !s.MaySendCredentials() {
		return NewClientWithoutLogin(s), nil
	}
	c := newClient(s, credentials)
	c.login = credentials
	return c, nil
}

// NewClientWithoutLogin returns a Client that never uses a stored login.
func NewClientWithoutLogin(s *upstream.Server) *Client { return newClient(s, s.Network()) }

func newClient(s *upstream.Server, base http.RoundTripper) *Client {
	either := httpsse.NewTransport(witness{base}, s.Config.TransportMode(), s.Config.MaxMessageSize)
	options := append(slices.Clip(s.Options), resilientmcp.WithObserver(observeResends))
	return NewClientOver(s, resilientmcp.NewClient(either, options...))
}

// NewClientOver returns a Client that sends through client, which need not have the library's transport.
func NewClientOver(s *upstream.Server, client *http.Client) *Client {
	return &Client{
		Logger:         s.Logger,
		MaxMessageSize: s.Config.MaxMessageSize,
		Patience:       s.Config.WindowOr(patience.Default),
		server:         s,
		http:           client,
	}
}

// Path returns the path of the server's URL, as a URL with nothing else.
func (c *Client) Path() url.URL {
	return url.URL{Path: cmp.Or(c.server.URL.Path, "/"), RawPath: c.server.URL.RawPath}
}

// MaySendCredentials is [upstream.Server.MaySendCredentials].
func (c *Client) MaySendCredentials() bool { return c.server.MaySendCredentials() }

// HasLogin reports whether c has a stored login to use now.
func (c *Client) HasLogin() bool { return c.login != nil && c.login.HasLogin() }

// CanAskUser reports whether a request that needs a login would have the user give one.
func (c *Client) CanAskUser() bool { return c.login != nil && c.login.CanAskUser() }

// AwaitsUser reports whether the user is now giving a login.
func (c *Client) AwaitsUser() bool { return c.login != nil && c.login.AwaitsUser() }

// HoldsCredentials reports whether c may add a secret to a request.
func (c *Client) HoldsCredentials() bool { return c.server.HasSecrets || c.HasLogin() }

// Shutdown ends the library's waits and recoveries, so that none holds up the exit.
func (c *Client) Shutdown() {
	if transport, ok := c.http.Transport.(*resilientmcp.Transport); ok {
		transport.Shutdown()
	}
}

// Close lets a renewal of the login that is under way reach the store.
func (c *Client) Close() {
	if c.login != nil {
		c.login.Close()
	}
	c.http.CloseIdleConnections()
}

// A Request is what a Client relays.
type Request struct {
	Method  string      // HTTP's
	Header  http.Header // the Client adds to a copy of it
	Payload wire.Payload

	// MayAskUser is true if a refusal may have the user log in.
	MayAskUser bool
}

// sendOnce is Send without a login.
func (c *Client) sendOnce(ctx context.Context, r Request) *Reply {
	if r.Payload.Method() == mcp.Discover {
		ctx = resilientmcp.ResendUntil(ctx, time.Now().Add(probeResendTime))
	}
	ctx = defaults.WithOptionNames(ctx, flagNames)
	ctx = redact.WithMore(ctx, c.secrets)
	ctx, outcome := resilientmcp.TrackOutcome(ctx)
	reply := &Reply{ctx: ctx, client: c, request: r, outcome: outcome}
	ctx = context.WithValue(ctx, sentSecretsKey{}, &reply.sent)
	req, err := http.NewRequestWithContext(ctx, r.Method, c.server.URL.String(), bytes.NewReader(r.Payload.Body))
	if err != nil {
		reply.err = err
		return reply
	}
	req.Header = r.Header.Clone()
	c.addHeaders(req)

	resp, err := c.http.Do(req)
	if err != nil {
		reply.err = err
		return reply
	}
	reply.Response = resp
	return reply
}

// secrets returns those that the library cannot tell by a header's name.
func (c *Client) secrets() redact.Secrets {
	if c.login == nil {
		return c.server.Secrets
	}
	return c.server.Secrets.WithValues(c.login.Secrets()...)
}

// addHeaders gives req the user's headers. Those that are credentials go only on
// a request that has no Authorization, and replace none that it has.
func (c *Client) addHeaders(req *http.Request) {
	authorized := req.Header.Get("Authorization") != ""
	for name, values := range c.server.Header {
		switch {
		case name == "Host":
			req.Host = values[0]
		case !mcp.IsCredential(name):
			req.Header[name] = slices.Clone(values)
		case authorized:
		case name == "Cookie":
			// The client's cookies may be no more than a balancer's.
			req.Header.Set(name, strings.Join(slices.Concat(req.Header[name], values), "; "))
		case req.Header.Get(name) == "":
			req.Header[name] = slices.Clone(values)
		}
	}
}
