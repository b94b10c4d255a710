package resilientmcp

import (
	"context"
	"crypto/rand"
	"errors"
	"hash/maphash"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// probeMemory is how long a failed probe waits for its initialize, which the SDKs
// send at once.
const probeMemory = 5 * time.Second

// handshake sends server/discover or initialize.
func (c *call) handshake() (*http.Response, error) {
	version := c.t.pinnedVersion(c.req.URL)
	if c.method() == methodDiscover {
		if version != "" {
			return c.refuseProbe(), nil
		}
		return c.probe()
	}
	if f := c.takeFailedProbe(); f != nil {
		defer c.end()
		c.tracker.failed(f) // the observers have heard of it
		return c.deliverFailure(f)
	}
	if offered := c.param(0, "protocolVersion"); version != "" && offered.Exists() {
		c.setBody(withValue(c.msgs[0].in(c.body), offered, string(encode(version))))
		c.req.Header = c.req.Header.Clone()
		c.req.Header.Del(headerVersion)
	}
	return c.deliver(c.send(c.req.Context(), nil))
}

// refuseProbe answers as a server from before server/discover would.
func (c *call) refuseProbe() *http.Response {
	defer c.end()
	status := http.StatusOK
	if !accepts(c.req.Header, typeSSE) {
		status = http.StatusNotFound // an HTTP+SSE client reads no body
	}
	refusal := encode(&rpcError{Code: codeMethodNotFound, Message: "Method not found"})
	return c.newReply(status, newResponse(c.wants[0].id, "error", refusal))
}

// probe sends server/discover. Both SDKs follow any failure of it with
// initialize, so a failure that says nothing of the server's era is remembered.
func (c *call) probe() (*http.Response, error) {
	x, f := c.send(c.req.Context(), nil)
	if f == nil {
		return c.deliver(x, nil)
	}
	last := f
	if errors.Is(f.err, context.DeadlineExceeded) && f.cause == causeAborted && c.retry.last != nil {
		last = c.retry.last // the deadline ended its retries
	}
	switch {
	case last.cause == causeReply && last.err == nil:
		// Some legacy servers answer so. An error in band lets the client fall back.
		defer c.end()
		c.giveUp(f)
		return c.newReply(http.StatusOK, c.errorResponses(last)[0]), nil
	case last.cause == causeVerdict && !isChallenge(last.status, last.header):
		c.forgetFailedProbes()
	case last.cause == causeVerdict, last.cause == causeAborted, errors.Is(last.err, errAttemptTimeout):
		// Some legacy servers never answer, and a login may change the answer.
	case !c.t.allowFallback:
		last.reason += " (no fallback to initialize without WithProtocolFallback)"
		c.rememberFailedProbe(last)
	}
	return c.deliver(nil, f)
}

// A probeKey tells one client's probe from those of other users and programs.
type probeKey struct {
	callerKey
	client digest
}

// failedProbes counts the initialize requests that are to fail unsent.
type failedProbes struct {
	mu      sync.Mutex
	count   int
	failure failure
	expires time.Time
}

func (c *call) probeKey(clientInfo gjson.Result) probeKey {
	name := [...]string{clientInfo.Get("name").Str, clientInfo.Get("version").Str}
	return probeKey{c.caller(), digest(maphash.Comparable(digestSeed, name))}
}

func (c *call) ownProbeKey() probeKey {
	return c.probeKey(c.param(0, `_meta.io\.modelcontextprotocol/clientInfo`))
}

func (c *call) rememberFailedProbe(f *failure) {
	p := c.t.failedProbes.Ensure(c.ownProbeKey())
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Now().After(p.expires) {
		p.count = 0
	}
	p.count++
	p.failure, p.expires = *f, time.Now().Add(probeMemory)
	p.failure.header, p.failure.rpc, p.failure.body = nil, nil, bodyPrefix(f.body)
}

// forgetFailedProbes is for when the server has since said that it needs initialize.
func (c *call) forgetFailedProbes() {
	key := c.ownProbeKey()
	if p := c.t.failedProbes.Get(key); p != nil {
		c.t.failedProbes.Delete(key, p)
	}
}

// takeFailedProbe returns the failure of the probe that c, an initialize, follows.
func (c *call) takeFailedProbe() *failure {
	// A probe need not carry clientInfo.
	for _, clientInfo := range []gjson.Result{c.param(0, "clientInfo"), {}} {
		if p := c.t.failedProbes.Get(c.probeKey(clientInfo)); p != nil {
			if f := p.take(); f != nil {
				return f
			}
		}
	}
	return nil
}

func (p *failedProbes) take() *failure {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count == 0 || time.Now().After(p.expires) {
		return nil
	}
	p.count--
	f := p.failure
	return &f
}

// isHTTPSSEAcknowledgement reports whether a handshake's 2xx lacks the response
// because that comes on the client's GET stream, as it did in 2024-11-05.
func (c *call) isHTTPSSEAcknowledgement(x *exchange, f *failure) bool {
	if c.kind != kindHandshake || x.framed || accepts(c.req.Header, typeSSE) {
		return false
	}
	return errors.Is(f.flaw, errNoReply) || errors.Is(f.flaw, errEmpty) || errors.Is(f.flaw, errText) || errors.Is(f.flaw, errNotRPC)
}

// completeHandshake notes what the answer to a client's handshake has established.
func (c *call) completeHandshake(x *exchange, result []byte, rpc *rpcError) {
	stateless := func(version gjson.Result) bool { return version.Str >= firstStatelessVersion }
	if c.method() == methodDiscover && !slices.ContainsFunc(gjson.GetBytes(result, "supportedVersions").Array(), stateless) {
		c.forgetFailedProbes()
	}
	if rpc != nil {
		return
	}
	c.ensureEndpoint().protocol.Store(protocolStreamable)
	serverID := first(x.resp.Header, headerSession)
	if serverID == "" || c.method() != methodInitialize || !c.loadBody() {
		return
	}
	key := sessionKey{c.endpointKey, serverID}
	if old := c.t.sessions.Get(key); old != nil && old.serverID() != serverID && !c.streaming {
		// A server that numbers its sessions has restarted, and has handed out an id
		// that another client still goes by.
		key.id = "resilientmcp-" + rand.Text()
		x.resp.Header.Set(headerSession, key.id)
	}
	params := gjson.GetBytes(c.body, "params").Raw
	c.t.sessions.Put(key, newSession(serverID, params, gjson.GetBytes(result, "protocolVersion").Str))
}
