package check

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

// These steps do what a client does, through the transport.

const latencySamples = 5

// shakeHands agrees on a version as the SDKs do: by server/discover, or else by
// initialize. It reports whether that worked.
func (c *checker) shakeHands(ctx context.Context) bool {
	probe := c.discover(ctx)
	if c.version == mcp.FirstStatelessVersion {
		c.noteServer(probe.result(), probe.result().Get(`_meta.io\.modelcontextprotocol/serverInfo`))
		c.noteReply(mcp.Discover, probe)
		return true
	}

	r := c.call(ctx, mcp.Initialize, initializeParams)
	if !r.answered() {
		c.add(c.diagnose(ctx, mcp.Initialize, r))
		return false
	}
	version := r.result().Get("protocolVersion").Str
	if !mcp.IsVersion(version) {
		c.add(notMCP("initialize was answered without a protocol version"))
		return false
	}
	c.version, c.session = version, c.conn.Identity().Session
	c.noteServer(r.result(), r.result().Get("serverInfo"))
	c.noteReply(mcp.Initialize, r)
	c.noteFaultyProbe(probe)
	c.noteHTTPSSE()

	r = c.call(ctx, mcp.Initialized, nil)
	if status := r.last().status; status/100 != 2 {
		c.add(mended(mcp.Initialized + " " + c.describe(r.last()) + ", which ends the session of a bare client"))
	}
	return true
}

// discover sends the probe, and takes the stateless version if the server has it.
func (c *checker) discover(ctx context.Context) reply {
	ctx, cancel := context.WithTimeout(ctx, discoverTimeout)
	defer cancel()
	c.version = mcp.FirstStatelessVersion
	probe := c.call(ctx, mcp.Discover, nil)
	for _, version := range probe.result().Get("supportedVersions").Array() {
		c.report.SupportedVersions = append(c.report.SupportedVersions, c.clean(version.Str))
	}
	if !slices.Contains(c.report.SupportedVersions, mcp.FirstStatelessVersion) {
		c.version = ""
	}
	return probe
}

func (c *checker) noteHTTPSSE() {
	if !c.either.InUse() {
		return
	}
	c.report.Transport, c.report.Replies = "HTTP+SSE (2024-11-05)", "on the stream that a GET opens"
	c.add(Problem{
		What:   "the server speaks HTTP+SSE here, which the protocol has replaced by Streamable HTTP. The end of its stream cuts every call, and loses the session",
		Advice: "No flag is needed: resilientmcp stdio and resilientmcp proxy speak it. If the server has a Streamable HTTP endpoint too, often /mcp in place of /sse, prefer that.",
	})
}

// noteFaultyProbe reports a server/discover that got neither an answer nor a
// refusal, from a server that does answer initialize.
func (c *checker) noteFaultyProbe(probe reply) {
	a := probe.last()
	switch {
	case errors.Is(probe.err, context.DeadlineExceeded):
		c.add(pinVersion(fmt.Sprintf("%s got no answer within %v, which holds up a client that begins with it", mcp.Discover, discoverTimeout), c.version))
	case a.status == http.StatusInternalServerError && !fault.SaysMethodUnknown(a.status, a.head):
		c.add(pinVersion(mcp.Discover+" "+c.describe(a)+", as from a server that fails on any method which it does not know. The transport cannot tell that from an outage, and does not go on to initialize", c.version))
	case a.err != nil || a.status > http.StatusInternalServerError && !fault.SaysMethodUnknown(a.status, a.head):
		c.add(pinVersion(mcp.Discover+" "+c.describe(a)+", and the transport takes no outage for a reason to speak an older protocol", c.version))
	}
}

func (c *checker) noteServer(handshake, info gjson.Result) {
	hasSession := c.session != ""
	c.report.ProtocolVersion, c.report.Sessions = c.version, &hasSession
	c.report.Server = c.clean(info.Get("name").Str + " " + info.Get("version").Str)

	c.readMethod = mcp.CheckMethod([]byte(handshake.Raw))
	if c.readMethod == mcp.Ping && c.version == mcp.FirstStatelessVersion {
		c.readMethod = mcp.Discover // that version has no ping
	}
}

var hasEventID = regexp.MustCompile(`(?m)^id:`)

// noteReply notes how an answer came, and the faults that the transport mended on its way.
func (c *checker) noteReply(method string, r reply) {
	a := r.last()
	form, wantType := "SSE without event ids", mcp.SSE
	switch start := bytes.TrimLeft(a.head, sse.BOM+" \t\r\n"); {
	case bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")):
		form, wantType = "JSON", mcp.JSON
	case hasEventID.Match(start):
		form = "SSE with event ids"
	}
	if !c.either.InUse() {
		c.report.Replies = form
	}
	if got := mcp.MediaType(a.header); got != wantType {
		c.add(mended(fmt.Sprintf("replies that are %s come with the content type %q", wantType, c.clean(got))))
	}
	for _, a := range r.attempts {
		if a.err != nil || a.status >= http.StatusInternalServerError || a.status == http.StatusTooManyRequests {
			c.add(passingFault(method + " " + c.describe(a) + ", and was answered when it was resent"))
			break
		}
	}
}

func (c *checker) noteRedirects(r reply) {
	for _, a := range r.attempts {
		if a.location == nil {
			continue
		}
		hop := fmt.Sprintf("%d to %s", a.status, c.clean(urls.Shown(a.location)))
		if !slices.Contains(c.report.Redirects, hop) {
			c.report.Redirects = append(c.report.Redirects, hop)
		}
	}
}

// listTools counts the tools, and reports whether the server answers requests.
func (c *checker) listTools(ctx context.Context) bool {
	all := wire.Pages{Member: "tools"}
	var page params
	for range wire.MaxPages {
		start := time.Now()
		r := c.call(ctx, c.readMethod, page)
		switch {
		case r.lacksMethod():
			c.add(serversFault("the server does not know " + c.readMethod + ", which it should answer"))
			c.readMethod = ""
			return true
		case !r.response.Exists() || !all.Add(wire.NewMessage([]byte(r.response.Raw))):
			c.add(c.diagnose(ctx, c.readMethod, r))
			return page != nil
		case page == nil:
			c.latency = time.Since(start)
			c.noteReply(c.readMethod, r)
		}
		if all.Next == nil || c.readMethod != mcp.ListTools {
			count := len(all.Items)
			c.report.Tools = &count
			return true
		}
		page = params{"cursor": *all.Next}
	}
	c.add(serversFault(fmt.Sprintf("the list of tools has not ended after %d pages", wire.MaxPages)))
	return true
}

// measureLatency takes the median of a few reads, on a connection that is open.
func (c *checker) measureLatency(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	samples := []time.Duration{c.latency}
	for len(samples) < latencySamples && hasTime(ctx, c.latency) {
		start := time.Now()
		r := c.call(ctx, c.readMethod, nil)
		if !r.answered() {
			break
		}
		samples = append(samples, time.Since(start))
	}
	slices.Sort(samples)
	c.latency = samples[len(samples)/2]
	c.report.LatencyMS = float64(c.latency.Microseconds()) / 1000
}

// hasTime reports whether ctx lasts for d more.
func hasTime(ctx context.Context, d time.Duration) bool {
	deadline, _ := ctx.Deadline()
	return ctx.Err() == nil && time.Until(deadline) >= d
}

// isHTML reports whether an attempt brought a web page.
func isHTML(a attempt) bool {
	return mcp.MediaType(a.header) == "text/html" || strings.HasPrefix(http.DetectContentType(a.head), "text/html")
}
