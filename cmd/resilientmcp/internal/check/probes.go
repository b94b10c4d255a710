package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// These steps go around the transport, which would hide what they look for.

const (
	affinitySamples = 8
	maxGETs         = 16 // behind a balancer without affinity

	// unknownSession has the form of most servers' ids, and is no server's.
	unknownSession = "00000000-0000-4000-8000-000000000000"

	outOfTime = "not checked: out of time"
)

// liveSession returns the server's id for the session. It differs from the
// client's once the transport has recovered a session.
func (c *checker) liveSession() string {
	if c.session == "" {
		return ""
	}
	opened := c.tap.sessions()
	return opened[len(opened)-1]
}

// credential names what says who sends the check's requests.
func (c *checker) credential() string {
	switch {
	case c.Login.HeaderCommand != "":
		return "the header command's output"
	case c.Header.Get("Authorization") != "":
		return "the Authorization header"
	}
	return "the stored login"
}

// probeLogin finds out whether the token that was sent is needed.
func (c *checker) probeLogin(ctx context.Context) {
	if c.Authorized == nil && c.Header.Get("Authorization") == "" {
		c.report.Login = "not needed to connect"
		return
	}
	credential := c.credential()
	if c.either.InUse() { // a request without the token would need a stream of its own
		c.report.Login = credential + " works"
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	anonymous := *c.bare
	anonymous.Transport = rewriter{c.Base, func(req *http.Request) { req.Header.Del("Authorization") }}
	r := c.readBare(ctx, &anonymous, c.liveSession())
	switch {
	case r.answered():
		c.report.Login = "not needed to connect; " + credential + " was sent"
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden:
		c.report.Login = "needed; " + credential + " works"
	default:
		c.report.Login = credential + " works"
	}
}

// probeInitialize finds out whether a server of the stateless protocol has the older one
// too. Its answer to the probe need not say so.
func (c *checker) probeInitialize(ctx context.Context) {
	if c.version != mcp.FirstStatelessVersion {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	tapped := *c.bare
	tapped.Transport = c.tap // which notes a session to delete
	r := ask(ctx, c.join(&tapped, ""), c.newMessage(mcp.Initialize, initializeParams))
	r.attempts = c.tap.take(mcp.Initialize)
	if r.refusesSession() || r.lacksMethod() {
		c.add(statelessOnly(mcp.Initialize + " " + c.describe(r.last()) + c.describeError(r)))
	}
}

// probeUnknownSession shows how the server will answer once it has lost the session.
func (c *checker) probeUnknownSession(ctx context.Context) {
	if c.session == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	r := c.readBare(ctx, c.bare, unknownSession)
	switch {
	case r.status == 0:
		c.report.UnknownSession = "no answer"
		return
	case r.answered():
		c.report.UnknownSession = "accepted"
		return
	}
	c.report.UnknownSession = statusText(r.status) + c.describeError(r)
	switch {
	case r.status >= http.StatusInternalServerError:
		c.add(serversFault("an unknown session gets " + statusText(r.status) + " and not 404. That looks like a crash, so a lost session cannot be recovered"))
	case r.status != http.StatusNotFound && r.refusesSession():
		c.add(mended("an unknown session gets " + describeRefusal(r) + " and not 404, so a bare client does not know to start a new one"))
	}
}

func describeRefusal(r reply) string {
	if r.status == http.StatusOK {
		return "an error with status 200"
	}
	return statusText(r.status)
}

// probeAffinity finds out whether the session's requests all reach the replica that has it.
func (c *checker) probeAffinity(ctx context.Context) {
	if c.session == "" {
		return
	}
	cookieless := *c.bare
	cookieless.Jar = nil
	refused, sent := c.sampleSession(ctx, &cookieless)
	switch {
	case sent < 2:
		c.report.Affinity = outOfTime
		return
	case refused == 0:
		c.report.Affinity = fmt.Sprintf("holds: %d requests on new connections all found the session", sent)
		return
	}
	refusedWithCookies, sentWithCookies := c.sampleSession(ctx, c.bare)
	if refusedWithCookies == 0 && sentWithCookies > 0 && c.hasCookies {
		c.report.Affinity = fmt.Sprintf("by cookie: without it, %d of %d requests did not find the session", refused, sent)
		c.add(mended("the balancer's affinity needs a cookie, which many clients do not return"))
		return
	}
	c.noAffinity = true
	c.report.Affinity = fmt.Sprintf("none: %d of %d requests did not find the session", refused, sent)
	c.add(Problem{
		What:   "the balancer sends a session's requests to replicas that do not have it",
		Advice: "The transport resends them by default. The cure is affinity by Mcp-Session-Id on the balancer, or a server without sessions.",
		Option: newClient,
	})
}

// sampleSession sends reads, each on a connection of its own, and counts those
// that showed whether their session was found, and those for which it was not.
func (c *checker) sampleSession(ctx context.Context, client *http.Client) (refused, sent int) {
	ctx, cancel := context.WithTimeout(ctx, min(sampleTimeout+4*c.latency, probeTimeout))
	defer cancel()
	closing := *client
	closing.Transport = rewriter{client.Transport, func(req *http.Request) { req.Close = true }}
	for range affinitySamples {
		r := c.readBare(ctx, &closing, c.liveSession())
		switch {
		case r.answered():
			sent++
		case r.refusesSession():
			sent++
			refused++
		}
	}
	return refused, sent
}

// probeStream asks for the listening stream.
func (c *checker) probeStream(ctx context.Context) {
	wait := max(probeTimeout, 2*c.latency)
	switch {
	case c.POSTOnly:
		c.report.Get = "not sent, because of --post-only"
		return
	case !hasTime(ctx, wait):
		c.report.Get = outOfTime
		return
	}
	streamCtx, closeStream := context.WithCancel(ctx)
	defer closeStream()
	silence := time.AfterFunc(wait, closeStream)
	resp, err := c.openStream(streamCtx)
	if err == nil {
		defer resp.Body.Close()
	}
	if !silence.Stop() {
		c.report.Get = fmt.Sprintf("headers withheld for %v", wait)
		c.add(postOnly("the headers of the listening stream are withheld, as by nginx's default buffering, and a bare client may hang as it connects",
			"The transport does not wait for them, but notifications may come late. Turn off the gateway's buffering, or do without the stream."))
		return
	}

	const refusedAdvice = "The transport copes with this by default. The flag spares the server the request."
	switch {
	case err != nil:
		c.report.Get = "failed: " + c.describeFailure(err)
		c.add(postOnly("the GET for the listening stream fails", refusedAdvice))
	case resp.StatusCode == http.StatusOK && mcp.MediaType(resp.Header) == mcp.SSE:
		c.report.Get = statusText(resp.StatusCode) + ": a listening stream"
		c.probeBlocking(ctx, wait)
	case resp.StatusCode == http.StatusMethodNotAllowed || c.version == mcp.FirstStatelessVersion:
		c.report.Get = statusText(resp.StatusCode) + ": the server offers no listening stream"
	default:
		c.report.Get = statusText(resp.StatusCode) + ", with " + cmp.Or(c.clean(mcp.MediaType(resp.Header)), "no content type")
		c.add(postOnly("a GET gets "+c.report.Get+", and neither a stream nor 405", refusedAdvice))
	}
}

// openStream sends the GET, and again while it may have met the wrong replica.
func (c *checker) openStream(ctx context.Context) (*http.Response, error) {
	for sent := 1; ; sent++ {
		reply := c.join(c.bare, c.liveSession()).OpenStream(ctx)
		resp, err := reply.Response, reply.Err()
		if err != nil || !c.noAffinity || !isRefusal(resp.StatusCode) || resp.StatusCode == http.StatusMethodNotAllowed || sent == maxGETs {
			return resp, err
		}
		resp.Body.Close()
	}
}

// probeBlocking sends a read while the listening stream is open.
func (c *checker) probeBlocking(ctx context.Context, wait time.Duration) {
	if !hasTime(ctx, wait) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	r := c.readBare(ctx, c.bare, c.liveSession())
	if errors.Is(r.err, context.DeadlineExceeded) {
		c.add(postOnly("requests get no answer while the listening stream is open", "Do without the stream."))
	}
}
