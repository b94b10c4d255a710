package resilientmcp

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

const (
	recoveryTimeout = 15 * time.Second
	restoreWorkers  = 8
)

// recoverable reports whether the transport, and not the client, deals with the
// loss of c's session.
func (c *call) recoverable() bool {
	return c.session != nil && !c.t.noRecovery && !c.session.isClosed()
}

// confirmLoss asks the session itself, by a ping, whether it is lost. A tool's own
// error may speak of a session of another kind, and that tool has run.
func (c *call) confirmLoss(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	ping := c.newOwnCall(ctx, methodPing, "")
	ping.gen = c.gen
	f := ping.run()
	return f != nil && f.cause == causeLost
}

// recoverSession returns nil once there is a session in place of the lost one.
func (c *call) recoverSession(ctx context.Context, lost *failure) *failure {
	// Responses and cancellations mean nothing to another session.
	needed := slices.ContainsFunc(c.msgs, func(m message) bool { return m.hasMethod && m.method != methodCancelled })
	if !needed || !c.recoverable() || c.retry.recoveries == maxRecoveries {
		lost.final = true
		return lost
	}

	// Recovery serves every caller, so it must outlive this one.
	shared, cancel := context.WithTimeout(context.WithoutCancel(ctx), recoveryTimeout)
	mine := &recovery{credentials: credentialDigest(c.req.Header), cancel: cancel, done: make(chan struct{})}
	r := c.session.lose(c.gen, mine)
	if r == mine {
		hello := c.newOwnCall(shared, methodInitialize, c.session.params.Value())
		hello.kind, hello.gen = kindHandshake, &generation{}
		go hello.lead(c.session, r, c.gen.n+1)
	} else {
		cancel()
	}
	if r != nil {
		if f := c.awaitRecovery(ctx, r); f != nil {
			return f
		}
	}
	if c.retry.recoveries++; c.session.isClosed() {
		lost.final = true
		return lost
	}
	return nil
}

// awaitRecovery returns the failure that r means for c, if any.
func (c *call) awaitRecovery(ctx context.Context, r *recovery) *failure {
	select {
	case <-r.done:
	case <-ctx.Done():
		return interrupted(ctx)
	}
	if r.failure == nil || c.session.isClosed() {
		return nil
	}
	if r.failure.cause == causeVerdict && r.credentials != credentialDigest(c.req.Header) {
		return nil // this call has another token, which may do
	}
	f := *r.failure
	return &f
}

// lead runs a recovery. Its receiver is the new initialize.
func (c *call) lead(s *session, r *recovery, n int) {
	defer close(r.done)
	defer r.cancel()

	f := c.run()
	var next *generation
	if c.result != nil {
		next = newGeneration(n, c.result.sessionID)
	}
	switch {
	case f != nil:
	case c.result.err != nil:
		f = &failure{reason: "the server refused initialize", cause: causeLocal}
	case gjson.GetBytes(c.result.value, "protocolVersion").Str != s.version:
		// The client cannot follow a change of version, so it must see the loss.
		f = &failure{reason: "the server now speaks another protocol version", cause: causeLocal}
		c.t.sessions.Delete(sessionKey{c.endpointKey, c.sessionID}, s)
		s.close()
	default:
		f = c.restore(s, next)
	}

	if f != nil {
		r.failure = recoveryFailure(f)
		s.finish(nil, nil, nil)
	} else if s.finish(next, c.cookies, listChanges(c.result.value)) {
		c.notify(Event{Kind: EventSessionRecovered})
		return
	}
	if next != nil {
		c.discard(next)
	}
}

// restore completes the handshake of g, and asks of it what the client had asked
// of the session. A setting that fails is reported, and must not keep the session
// from coming back.
func (c *call) restore(s *session, g *generation) *failure {
	var mu sync.Mutex
	var fatal *failure
	step := func(method string, params []byte) {
		mu.Lock()
		own := c.newOwnCall(c.req.Context(), method, string(params))
		mu.Unlock()
		own.gen = g
		f := own.run()
		if f == nil && own.result != nil && own.result.err != nil {
			f = own.stamp(&failure{cause: causeLocal, reason: "the new session refused it"})
		}
		// A later recovery, or one with a new token, would do better.
		again := f != nil && (f.cause == causeLost || f.status == http.StatusUnauthorized ||
			f.cause == causeAborted && method == methodInitialized)
		if f != nil && !again {
			own.emit(lossKind(own), f, 0)
		}
		mu.Lock()
		defer mu.Unlock()
		if c.cookies = c.cookies.with(own.cookies); again {
			fatal = f
		}
	}

	if step(methodInitialized, nil); fatal != nil {
		return fatal
	}
	level, subscriptions := s.settings()
	if level != "" {
		step(methodSetLevel, encode(map[string]string{"level": level}))
	}
	var workers sync.WaitGroup
	for uris := range slices.Chunk(subscriptions, len(subscriptions)/restoreWorkers+1) {
		workers.Go(func() {
			for _, uri := range uris {
				step(methodSubscribe, encode(map[string]string{"uri": uri}))
			}
		})
	}
	workers.Wait()
	return fatal
}

// discard deletes a session that recovery opened and no client will use.
func (c *call) discard(g *generation) {
	req := c.template()
	req.Method = http.MethodDelete
	own := &call{t: c.t, origin: req, req: req, kind: kindDelete, own: true, gen: g, cookies: c.cookies}
	if resp := own.sendDelete(context.WithoutCancel(req.Context())); resp != nil {
		_ = resp.Body.Close()
	}
}

// recoveryFailure returns what the failure of a recovery step means for a request
// that waited.
func recoveryFailure(step *failure) *failure {
	f := *step
	f.rpc, f.notRun, f.final = nil, true, true
	switch {
	case f.cause == causeAborted && errors.Is(f.err, context.DeadlineExceeded):
		f.cause, f.reason = causeNetwork, "the server did not answer in time"
	case f.cause == causeAborted, isChallenge(f.status, f.header):
	case f.cause == causeLost, f.status == http.StatusNotFound:
		// A proxy's 404 looks like a lost session, so the next attempt tries the old id.
		f.cause, f.transient, f.final = causeStatus, true, false
	case f.cause == causeVerdict:
		f.cause = causeStatus
	}
	f.reason = "the session was lost and could not be recovered: " + f.reason
	return &f
}

// listChanges returns the list_changed notifications that an initialize result declares.
func listChanges(result []byte) (methods []string) {
	for _, list := range []string{"tools", "prompts", "resources"} {
		if gjson.GetBytes(result, "capabilities."+list+".listChanged").Type == gjson.True {
			methods = append(methods, "notifications/"+list+"/list_changed")
		}
	}
	return methods
}
