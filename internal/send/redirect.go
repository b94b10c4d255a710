package send

import (
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/link"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/netguard"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// passRedirect leaves a redirect to the client, unless it would take the request's
// secrets elsewhere.
func passRedirect(c *Call, x *attempt.Attempt) *fault.Failure {
	status := x.Response.StatusCode
	anyOrigin := c.Policy.ClientChecksRedirects || c.Request.Kind == request.OAuth
	err := netguard.Judge(c.Request.HTTP, x.Response, anyOrigin)
	if err != nil {
		return fault.OfRefusedRedirect(x.Judge(), err)
	}
	if c.Request.Kind == request.Handshake && c.Endpoint.Protocol() == endpoint.Unknown {
		c.Endpoint.SetProtocol(endpoint.Redirects)
	}
	if fault.RedirectsUnrun(status) {
		c.gate.noteNotRun()
	}
	if to, err := c.Request.HTTP.URL.Parse(mcp.Header(x.Response.Header, "Location")); err == nil {
		c.Endpoint.NoteRedirect(endpoint.KeyOf(&http.Request{URL: to, Host: to.Host}))
	}
	x.Drain() // That saves the connection, and some servers redirect every request.
	c.Link.ReportRedirect(linkBehindRedirect(c))
	c.Record.Redirected(status)
	return nil
}

// linkBehindRedirect returns the link of the call's session if that belongs to the URL to which its own
// redirects, as Python servers do from /mcp to /mcp/. Otherwise it returns nil.
func linkBehindRedirect(c *Call) *link.Link {
	return c.memory.Links.Find(c.Endpoint.RedirectsTo(), c.Binding.ClientID)
}
