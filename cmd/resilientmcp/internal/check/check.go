// Package check owns the examination of a server: it connects as a client would,
// calls no tool, and reports what the server does and which flags it needs.
//
// The handshake and the lists go through the resilientmcp transport, which
// decides whether a client can work. A tap beneath it notes what the server
// really sent. The probes that the transport would mend go around it.
package check

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/httpsse"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
	"github.com/resilientmcp/resilientmcp/internal/defaults"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// A check takes checkTimeout and closeTimeout at most. The other limits keep one
// silent step from using up the time of the rest.
const (
	checkTimeout = 9 * time.Second
	closeTimeout = time.Second

	discoverTimeout = 3 * time.Second
	probeTimeout    = 2 * time.Second
	sampleTimeout   = time.Second
	retryWindow     = 1500 * time.Millisecond
)

// Options say which server to check, and how to reach it.
type Options struct {
	URL    *url.URL
	Header http.Header // goes on every request

	// Secrets are kept out of the report, as are the values in URL's query and in Header.
	Secrets redact.Secrets

	// Base reaches the network. Authorized does too, and adds the stored login's
	// token. It is nil if there is no login.
	Base       http.RoundTripper
	Authorized http.RoundTripper

	// Login says how to log in, and whether a header command stands behind Authorized.
	Login login.Options

	// Transport holds the user's options for the transport. POSTOnly repeats one
	// of them for the probes that go around it.
	Transport []resilientmcp.Option
	POSTOnly  bool

	// Mode says when HTTP+SSE is tried.
	Mode httpsse.Mode
}

// A checker holds what one check has learnt so far. Its steps run one at a time.
type checker struct {
	Options
	report Report

	tap    *tap
	either *httpsse.Transport // beneath all the rest
	server *upstream.Server
	conn   *connection.Conn // through the transport and the tap
	bare   *http.Client     // around the transport, with the same cookies

	version    string        // of the protocol, once it is agreed
	session    string        // the id that the transport gave us
	readMethod string        // a harmless request that the server answers, or "" if it knows none
	latency    time.Duration // of that request
	noAffinity bool          // a balancer sends the session's requests to several replicas
	hasCookies bool          // the server has set one
	lastID     int
	secrets    redact.Secrets
}

// Run checks the server, within about 10 s.
func Run(ctx context.Context, o Options) *Report {
	c := newChecker(o)
	defer c.endSessions(ctx)
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()

	c.report.Usable = c.shakeHands(ctx) && c.listTools(ctx)
	if !c.report.Usable || c.readMethod == "" {
		return &c.report
	}
	c.measureLatency(ctx)
	c.probeLogin(ctx)
	if c.either.InUse() {
		return &c.report // its sessions and its GET are of our making
	}
	c.probeInitialize(ctx)
	c.probeUnknownSession(ctx)
	c.probeAffinity(ctx)
	// This one is last, since an open stream blocks some servers.
	c.probeStream(ctx)
	return &c.report
}

func newChecker(o Options) *checker {
	o.Login.Server = o.URL
	if o.POSTOnly {
		o.Mode = httpsse.HTTPOnly
	}
	base := httpsse.NewTransport(cmp.Or(o.Authorized, o.Base), o.Mode, defaults.MaxMessageSize)
	c := &checker{Options: o, either: base, tap: &tap{base: base}, secrets: slices.Clip(o.Secrets).WithQuery(o.URL).WithHeader(o.Header)}
	c.secrets = append(c.secrets, redact.PathKeys(o.URL)...)
	c.report = Report{URL: urls.Shown(o.URL), Redirects: []string{}, Problems: []Problem{}}

	// A fault on the probe is reported here, so it need not stop the handshake.
	options := append(slices.Clip(o.Transport), resilientmcp.WithRetryWindow(retryWindow), resilientmcp.WithProtocolFallback())
	resilient := resilientmcp.NewClient(c.tap, options...)
	resilient.Jar, _ = cookiejar.New(nil) // it never fails
	c.bare = &http.Client{Transport: base, CheckRedirect: resilient.CheckRedirect, Jar: resilient.Jar}
	c.server = &upstream.Server{URL: o.URL, Header: o.Header, Secrets: slices.Clip(c.secrets), Logger: slog.New(slog.DiscardHandler), Config: upstream.DefaultConfig()}
	c.conn = connection.New(context.Background(), relay.NewClientOver(c.server, resilient), nil)
	return c
}
