package resilientmcp

import (
	"context"
	"net/http"
	"time"
)

// deleteTimeout bounds the one attempt to end a session, on which Close waits.
const deleteTimeout = 2 * time.Second

// generation returns the number of the generation that the call was last sent to.
func (c *call) generation() int {
	if c.gen == nil {
		return 0
	}
	return c.gen.n
}

// hasSessionID reports whether the server was sent one.
func (c *call) hasSessionID() bool {
	if c.gen != nil {
		return c.gen.id != ""
	}
	return c.sessionID != ""
}

// enterSession picks the generation for the next attempt, once any recovery is over.
func (c *call) enterSession(ctx context.Context) *failure {
	if c.session == nil || c.kind == kindDelete {
		return nil
	}
	if len(c.msgs) == 1 && !c.msgs[0].hasMethod {
		// A proxy's 404 can replace a session that lives on, and waits for this answer.
		if gen := c.session.ledger.asker(taggedGeneration(c.msgs[0].id)); gen != nil {
			c.gen = gen
			return nil
		}
	}
	gen, r, _ := c.session.state()
	if r != nil {
		if c.gen == nil {
			c.gen = gen
		}
		if c.method() == methodCancelled { // in time to stop its request's resend
			c.session.ledger.cancel(c.param(0, "requestId").Raw)
		}
		c.enterLedger()
		if f := c.awaitRecovery(ctx, r); f != nil && c.kind != kindListen {
			return f
		}
		gen, _, _ = c.session.state()
	}
	c.moveTo(gen)

	if c.cursor.generation != gen.n {
		if c.resuming() {
			return notSent("the server has lost the session")
		}
		c.cursor = cursor{generation: gen.n}
	}
	if c.t.statefulTools && c.open > 0 && !c.resuming() &&
		c.session.isStateLost() && !c.repeatable() && c.session.takeStateLost() {
		return notSent("the server has lost the session and the state that its tools kept there")
	}
	return nil
}

// moveTo makes gen the call's generation, with the cookies that lead to it.
func (c *call) moveTo(gen *generation) {
	if c.gen == nil {
		if set := gen.undelivered.Load(); set != nil {
			c.cookies = c.cookies.with(*set)
		}
		c.gen = gen
	}
	for c.gen != gen {
		h := c.gen.successor.Load()
		c.gen, c.cookies = h.next, c.cookies.with(h.cookies)
	}
}

// endSession serves the client's DELETE, which must not fail its Close.
func (c *call) endSession() (*http.Response, error) {
	defer c.end()
	if c.session != nil {
		c.moveTo(c.closeSession())
	}
	if resp := c.sendDelete(c.req.Context()); resp != nil {
		return resp, nil
	}
	return c.newReply(http.StatusNoContent, nil), nil
}

func (c *call) closeSession() *generation {
	c.t.sessions.Delete(sessionKey{c.endpointKey, c.sessionID}, c.session)
	return c.session.close()
}

// sendDelete makes one short attempt. It returns the server's answer, without
// its body, if that is a 2xx or a redirect.
func (c *call) sendDelete(ctx context.Context) *http.Response {
	if !c.hasSessionID() || c.t.isPOSTOnly(c.req.URL) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, deleteTimeout)
	defer cancel()
	x, f := c.attempt(ctx)
	if f != nil {
		// A server need not allow DELETE, and a lost session is as good as deleted.
		if f.status != http.StatusMethodNotAllowed && f.cause != causeLost {
			c.emit(EventFailure, c.stamp(f), 0)
		}
		return nil
	}
	defer x.release()
	return withoutBody(c.adopt(x))
}

func withoutBody(resp *http.Response) *http.Response {
	resp.Header.Del("Content-Length")
	resp.Body, resp.ContentLength = http.NoBody, 0
	return resp
}
