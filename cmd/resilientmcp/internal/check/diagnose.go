package check

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/httpsse"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/upstream"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// diagnose names the reason for which a request that every client needs got no result.
func (c *checker) diagnose(ctx context.Context, method string, r reply) Problem {
	a := r.last()
	what := method + " " + c.describe(a) + c.describeError(r)
	switch {
	case errors.Is(a.err, login.ErrNotRenewed):
		return Problem{What: what, Advice: "The fault lies with the authorization server or the stored login, and not with this server. Try again later."}
	case errors.Is(a.err, login.ErrHeaderCommand):
		return Problem{What: what, Advice: "The fault lies with the header command, and not with this server."}
	case errors.Is(r.err, context.DeadlineExceeded):
		return Problem{
			What:   fmt.Sprintf("%s got no answer within the %v that a check has", method, checkTimeout),
			Advice: "Try again if the server was starting. With a timeout, a client's request is resent or fails, and does not hang.",
			Flag:   "--attempt-timeout DURATION", Option: "WithAttemptTimeout",
		}
	case errors.As(a.err, new(x509.UnknownAuthorityError)):
		return Problem{What: what, Advice: "Trust the authority that signed the server's certificate.", Flag: "--ca-file FILE", Option: "RootCAs in the base transport's TLSClientConfig"}
	case errors.As(a.err, new(*tls.CertificateVerificationError)):
		return Problem{What: what, Advice: "Use a name that the certificate has, or ask the server's owner to renew it."}
	case errors.Is(a.err, upstream.ErrClientCertificate), relay.WantsCertificate(a.status, a.head):
		return Problem{What: what, Advice: upstream.ClientCertificateAdvice, Option: "Certificates in the base transport's TLSClientConfig"}
	case errors.As(a.err, new(tls.RecordHeaderError)):
		return Problem{What: what, Advice: "The server does not speak TLS on this port: try http://."}
	case errors.As(a.err, new(*httpsse.EndpointError)):
		return Problem{What: what, Advice: "If the server is behind a gateway, its owner must have it name the public origin, or a path alone. If that origin is the server's true one, use it in the URL."}
	case errors.Is(a.err, upstream.ErrProxyLogin), a.status == http.StatusProxyAuthRequired:
		return Problem{What: what, Advice: upstream.ProxyLoginAdvice}
	case a.status == 0:
		return Problem{What: what, Advice: "Check the URL, that the server runs, and HTTPS_PROXY if you need a proxy."}
	case a.location != nil && c.URL.Scheme == "https" && a.location.Scheme == "http":
		return c.diagnoseDowngrade(method, a.location)
	case a.location != nil:
		return Problem{
			What:   fmt.Sprintf("%s is redirected to %s, and no redirect is followed that loops, leaves the origin or turns a POST into a GET", method, c.clean(urls.Shown(a.location))),
			Advice: "If that is the MCP server, use its URL. If it is a page to sign in on, give the gateway's credentials.",
			Flag:   headerFlag,
		}
	case a.status == http.StatusUnauthorized || a.status == http.StatusForbidden && a.header.Get("WWW-Authenticate") != "":
		return c.diagnoseLogin(what)
	case a.status == http.StatusForbidden:
		return Problem{What: what, Advice: "A gateway or a bot filter may want credentials, or another User-Agent.", Flag: headerFlag}
	case a.status == http.StatusMisdirectedRequest:
		return Problem{What: what, Advice: "The server does not accept this host name. Use one that it does, or ask its owner to allow this one."}
	case a.status == http.StatusTooManyRequests:
		return Problem{What: what, Advice: "The server limits its rate. Try again later, or let requests wait longer.", Flag: retryWindowFlag, Option: "WithRetryWindow"}
	case relay.RefusesVersion(a.status, a.head):
		return Problem{What: what, Advice: "The server does not support this protocol version: offer another, such as 2025-03-26.", Flag: versionFlag, Option: "WithProtocolVersion"}
	case method == mcp.Initialize && (r.lacksMethod() && a.status == http.StatusNotFound || offersStatelessOnly(r)):
		return statelessOnly(what)
	case r.lacksMethod():
		return notMCP(what)
	case a.status >= http.StatusInternalServerError:
		return Problem{What: what, Advice: "The server is down, or its gateway cannot reach it. A longer window outlasts a restart.", Flag: retryWindowFlag, Option: "WithRetryWindow"}
	case method == mcp.Initialize && c.speaksOldTransport(ctx):
		return Problem{
			What:   "the server speaks the HTTP+SSE transport of 2024-11-05 here, and not Streamable HTTP",
			Advice: "Let it be spoken, or look for a Streamable HTTP endpoint, which is often /mcp in place of /sse.",
			Flag:   "--transport http-first",
		}
	case r.transportFailed() && !isHTML(a) && method != mcp.Initialize:
		return serversFault(strings.TrimSuffix(c.clean(r.response.Get("error.message").Str), "."))
	case r.response.Get("error").Exists() && !r.transportFailed():
		return Problem{What: what, Advice: "The server refuses this. If it is about the protocol's version, offer another.", Flag: versionFlag, Option: "WithProtocolVersion"}
	}
	return notMCP(what)
}

// offersStatelessOnly reports whether r refuses a version, and names only stateless ones in its place.
func offersStatelessOnly(r reply) bool {
	supported := r.response.Get("error.data.supported").Array()
	isOlder := func(version gjson.Result) bool { return version.Str < mcp.FirstStatelessVersion }
	return wire.IsStatelessCode(r.response.Get("error.code").Int()) && !slices.ContainsFunc(supported, isOlder)
}

// diagnoseDowngrade explains a redirect from HTTPS to plain HTTP, as a server sends that
// does not know of the gateway which ends TLS for it.
func (c *checker) diagnoseDowngrade(method string, location *url.URL) Problem {
	secure := *location
	secure.Scheme = "https"
	if strings.EqualFold(location.Hostname(), c.URL.Hostname()) {
		secure.Host = c.URL.Host
	}
	advice := "Do not follow it, for others could read the credentials. The server's owner can mend it by having the server heed X-Forwarded-Proto."
	if urls.Public(&secure).String() != urls.Public(c.URL).String() {
		advice += " Meanwhile try " + c.clean(urls.Shown(&secure)) + " as the URL."
	}
	return Problem{What: method + " is redirected from HTTPS to plain HTTP, which is never followed", Advice: advice}
}

func (c *checker) diagnoseLogin(what string) Problem {
	switch {
	case c.Header.Get("Authorization") != "":
		c.report.Login = "needed; the Authorization header is refused"
		return Problem{What: what, Advice: "Give a valid token, or leave the header out. " + c.Login.Advice(), Flag: headerFlag}
	case c.Authorized != nil:
		c.report.Login = "needed; " + c.credential() + " is refused"
	default:
		c.report.Login = "needed; none is stored"
	}
	return Problem{What: what, Advice: c.Login.Advice() + " If the server takes an API key, give that as a header.", Flag: headerFlag, Option: "NewOAuthClient, for the SDK's own login"}
}

// speaksOldTransport reports whether a GET brings the event with which HTTP+SSE begins.
func (c *checker) speaksOldTransport(ctx context.Context) bool {
	if c.POSTOnly || c.Mode != httpsse.HTTPOnly {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	resp, err := c.openStream(ctx)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return httpsse.BeginsWithEndpoint(resp.Body)
}

// describe says how an attempt ended, in words that follow its method's name.
func (c *checker) describe(a attempt) string {
	switch {
	case a.err != nil:
		return "failed: " + c.describeFailure(a.err)
	case a.status == 0:
		return "got no answer"
	case isHTML(a):
		return "got " + statusText(a.status) + " with HTML"
	}
	return "got " + statusText(a.status)
}

// describeFailure returns err's text without the URL that net/http puts before it.
func (c *checker) describeFailure(err error) string {
	var request *url.Error
	if errors.As(err, &request) {
		err = request.Err
	}
	return c.clean(err.Error())
}

// describeError returns the server's JSON-RPC error in r, as the end of a sentence, or "".
func (c *checker) describeError(r reply) string {
	e := r.response.Get("error")
	if !e.Exists() || r.transportFailed() {
		return c.describeReason(r.last())
	}
	return fmt.Sprintf(", error %d %q", e.Get("code").Int(), c.clean(e.Get("message").Str))
}

// describeReason returns the reason that a refusal gives, as the end of a sentence, or "".
func (c *checker) describeReason(a attempt) string {
	reason := relay.Reason(a.header, a.head)
	if reason == "" || !isRefusal(a.status) {
		return ""
	}
	return fmt.Sprintf(", %q", c.clean(reason))
}

func statusText(status int) string {
	return strings.TrimPrefix(fault.StatusText(status), "HTTP ")
}
