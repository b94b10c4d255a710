package resilientmcp

import (
	"context"
	"errors"
	"net/http"
	"time"
)

const (
	firstStatelessVersion = "2026-07-28" // has no GET

	minResumeWait = 100 * time.Millisecond
	maxResumeWait = 5 * time.Minute
	maxFruitless  = 5

	// TypeScript servers may replay what they have stored, which they do at once,
	// and then never send anything more on a resumed stream.
	replayWait = 5 * time.Second
)

var errNoReplay = errors.New("nothing on a resumed stream")

func silentStream() *failure {
	return &failure{cause: causeReply, reason: "the server sent " + errNoReplay.Error(), flaw: errNoReplay, cut: true}
}

// resuming reports whether the next attempt is a GET for the rest of the reply.
func (c *call) resuming() bool {
	if c.cursor.id == "" || c.own || c.kind != kindMessage && c.kind != kindResume {
		return false
	}
	return first(c.req.Header, headerVersion) < firstStatelessVersion && !c.t.isPOSTOnly(c.req.URL)
}

// keepsResuming notes that f has ended a try at a reply that has event ids, and
// reports whether the rest is worth asking for.
func (c *call) keepsResuming(f *failure) bool {
	r := c.retry
	if errors.Is(f.flaw, errNoReplay) {
		r.silences++
	}
	if f.cut {
		if r.fruitless++; c.progressed || time.Since(c.resumedAt) >= stableAfter {
			r.fruitless, r.resumes = 0, nil
		}
		c.progressed = false
	}
	return mayResumeAfter(f) && r.fruitless <= maxFruitless
}

// stopResuming forgets the event ids, and returns f as the broken reply that it leaves.
func (c *call) stopResuming(f *failure) *failure {
	c.cursor, c.retry.fruitless = cursor{}, 0
	if f.cause == causeReply {
		return f
	}
	refused := *f
	refused.cause, refused.rpc, refused.notRun, refused.final = causeReply, nil, false, false
	refused.reason = "its reply was cut and could not be resumed: " + f.reason
	return &refused
}

// prepareResume is prepareResend for the GET that asks for the rest of a reply.
func (c *call) prepareResume(ctx context.Context, f *failure) *failure {
	wait := max(c.serverRetry, f.retryAfter)
	switch {
	case wait > maxResumeWait || !fits(ctx, wait):
		f.retryAfter = wait
		return f
	case f.cut && c.retry.fruitless == 0:
		// Servers may end a stream on purpose, so this is no retry.
		wait = max(wait, minResumeWait)
		c.emit(EventReconnect, f, wait)
		return sleep(ctx, wait)
	}
	f.transient, f.rpc = true, nil // the error is the GET's, not the request's
	return c.backOff(ctx, EventReconnect, f, wait)
}

func mayResumeAfter(f *failure) bool {
	switch {
	case f.final || errors.Is(f.err, errAttemptTimeout):
		return false
	case f.cause == causeStatus:
		// 409: the server has yet to notice the cut. 500: Python's word for an unknown id.
		return f.status > http.StatusNotImplemented || f.status == http.StatusConflict ||
			f.status == http.StatusTooManyRequests || f.status == http.StatusRequestTimeout
	}
	return f.cut || f.cause == causeNetwork
}

// resumeAbandoned serves a GET by which the client resumes a reply that it left,
// as go-sdk does when http.Client.Timeout strikes. It returns nil for other GETs.
func (c *call) resumeAbandoned() *http.Response {
	if c.cursor.id == "" {
		return nil
	}
	left := c.ledger().takeAbandoned(c.cursor)
	if len(left) == 0 {
		return nil
	}
	c.kind, c.attempts, c.open, c.progressed = kindResume, 1, len(left), true
	c.batch = len(left) > 1
	c.msgs = []message{{method: left[0].method}}
	for _, sent := range left {
		c.wants = append(c.wants, want{id: sent.id, wire: sent.wire})
	}
	c.tracker = trackerFrom(c.req.Context())
	cut := &failure{cause: causeReply, reason: "its reply was interrupted", cut: true}
	return c.newStream(newStreamBody(c, nil, cut))
}
