package resilientmcp

import (
	"errors"
	"net/http"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/defaults"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/tidwall/gjson"
)

// A handshake is a call of server/discover, the probe, or of initialize. Both Go
// SDKs follow any failed probe with initialize, which would let a passing fault
// downgrade the protocol for the whole session.
type handshake struct {
	delivery
	policy *policy
	probes *endpoint.Probes
}

func (h handshake) serve() (*http.Response, error) {
	switch {
	case h.call.Request.Method() == mcp.Initialize:
		return h.initialize()
	case h.policy.pinnedVersion != "":
		return h.refuseProbe(), nil
	}
	return h.probe()
}

// refuseProbe answers as a server from before server/discover would.
func (h handshake) refuseProbe() *http.Response {
	defer h.call.End()
	r := h.call.Request
	status := http.StatusOK
	if !mcp.Accepts(r.HTTP.Header, mcp.SSE) {
		status = http.StatusNotFound // An HTTP+SSE client reads no body.
	}
	refusal := jsonrpc.Encode(jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "Method not found"})
	return h.newReply(status, jsonrpc.NewError(r.Pending.Fail()[0], refusal))
}

// probe sends server/discover, and remembers a failure that says nothing of the
// server's protocol version.
func (h handshake) probe() (*http.Response, error) {
	c := h.call
	x, f := c.Send(c.Request.HTTP.Context())
	if f == nil {
		isStateless := func(version gjson.Result) bool { return version.Str >= mcp.FirstStatelessVersion }
		if !slices.ContainsFunc(gjson.GetBytes(c.Result, "supportedVersions").Array(), isStateless) {
			h.probes.Forget(h.prober())
		}
		return h.deliver(x, nil)
	}

	// If time has ended its resends, the fault that began them is what went wrong. The
	// client is told f, and cause decides whether its initialize may follow.
	cause, earlier := f, c.Record.LastFault()
	switch {
	case earlier == nil:
	case errors.Is(f.Err, fault.ErrResendsOver):
		f, cause = earlier, earlier
	case f.IsDeadline():
		cause = earlier
	}
	switch {
	case cause.IsChallenge(), cause.IsRefusedRedirect(): // A login may change the first, and initialize gets the second too.
	case cause.Cause == fault.CauseActionable && !cause.IsBotChallenge():
		h.probes.Forget(h.prober())
	case h.policy.allowsFallback, mayLackProbe(cause):
		h.probes.Remember(h.prober(), endpoint.FailedProbe{Failure: c.Record.Describe(cause)})
	default:
		explained := cause.Advising("no fallback to initialize without " + defaults.OptionNamesIn(c.Request.HTTP.Context()).ProtocolFallback)
		if f == cause {
			f = explained
		}
		cause = explained
		h.probes.Remember(h.prober(), endpoint.FailedProbe{Failure: c.Record.Describe(cause), Blocks: true})
	}
	if cause.IsUnusableReply() {
		// An error in band lets the client fall back.
		defer c.End()
		c.Record.GiveUp(f)
		return h.newReply(http.StatusOK, h.errorResponses(cause)), nil
	}
	return h.deliver(nil, f)
}

// mayLackProbe reports whether some servers fail every probe so: with a 2xx
// that has no response, a firewall's 403, or no answer at all.
func mayLackProbe(f *fault.Failure) bool {
	return f.IsUnusableReply() || f.IsBotChallenge() || f.Cause == fault.CauseAborted || errors.Is(f.Err, fault.ErrAttemptTimeout)
}

func (h handshake) initialize() (*http.Response, error) {
	c, r := h.call, h.call.Request
	probe, failed := h.takeFailedProbe()
	if failed && probe.Blocks {
		defer c.End()
		c.Record.Conclude(probe.Failure) // The observers have heard of it.
		return h.Fail(probe.Failure)
	}
	if failed {
		c.Record.Emit(report.EventFallback, probe.Failure, 0)
	}

	offered := r.Param(0, "protocolVersion")
	if version := h.policy.pinnedVersion; version != "" && offered.Exists() && !r.IsSigned() {
		body, _ := r.Load()
		r.SetMessage(jsonrpc.Replace(r.Messages[0].In(body), offered, jsonrpc.Quote(version)))
		r.HTTP = r.HTTP.Clone(r.HTTP.Context())
		r.HTTP.Header.Del(mcp.HeaderVersion)
	}
	return h.deliver(c.Send(r.HTTP.Context()))
}

// takeFailedProbe returns the probe that an initialize follows, if that failed.
func (h handshake) takeFailedProbe() (endpoint.FailedProbe, bool) {
	probe, ok := h.probes.Take(h.proberNamed(h.call.Request.Param(0, "clientInfo")))
	if !ok { // A probe need not carry clientInfo.
		return h.probes.Take(h.proberNamed(gjson.Result{}))
	}
	return probe, true
}

func (h handshake) prober() endpoint.Prober {
	return h.proberNamed(h.call.Request.Param(0, `_meta.io\.modelcontextprotocol/clientInfo`))
}

func (h handshake) proberNamed(clientInfo gjson.Result) endpoint.Prober {
	return endpoint.Prober{
		Caller: endpoint.CallerOf(h.call.Request.HTTP),
		Client: endpoint.DigestOf(clientInfo.Get("name").Str, clientInfo.Get("version").Str),
	}
}
