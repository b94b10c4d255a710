package resilientmcp

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// strayGrace is how long a stream may take to bring the response after it has
// brought a wrong one.
const strayGrace = time.Second

var (
	errForeignResult = errors.New("a result for another request")
	errForeignError  = errors.New("an error that names no request")
	errBadError      = errors.New("a malformed JSON-RPC error")
)

// vet returns the messages in data that the client may have, repaired and
// translated, and marks the requests that they answer. It reports whether data
// can stand for them as it is, and the flaw of a message that it left out.
func (c *call) vet(x *exchange, data []byte) (out [][]byte, intact bool, flaw error) {
	msgs, batch, flaw := parseMessages(data, x.buf.oneMsg[:0])
	if flaw != nil {
		if m := &msgs[len(msgs)-1]; x.framed && !m.hasMethod && c.findWant(m.id) != nil {
			c.suspect(x, c.broken(x, flaw))
		}
		return nil, false, flaw
	}
	if intact = !batch || c.batch; !intact {
		x.note("it was wrapped in an array")
	}
	out = x.buf.oneOut[:0]
	for i := range msgs {
		m := &msgs[i]
		var msg []byte
		var err error
		switch {
		case !m.hasMethod:
			msg, err = c.claim(x, m, data)
		case !m.isRPC || m.method == "" || m.id != "" && !validID(m.id):
			err = errNotRPC
		case x.framed || c.batch:
			c.heardFrom(x)
			msg = c.inbound(m, data)
		}
		if err != nil {
			flaw = err
		}
		if msg != nil {
			out = append(out, msg)
		}
		intact = intact && bytes.Equal(msg, m.in(data))
	}
	return out, intact, flaw
}

// claim returns a response under the id of the request that it answers.
func (c *call) claim(x *exchange, m *message, data []byte) ([]byte, error) {
	member, value := "result", m.result.in(data)
	var rpc *rpcError
	if m.err.exists() {
		member, value = "error", m.err.in(data)
		rpc = parseRPCError(value)
	}
	w := c.findWant(m.id)
	var flaw error
	switch {
	case len(value) == 0 || !m.isRPC && w == nil:
		flaw = errNotRPC
	case m.err.exists() && rpc == nil:
		flaw = errBadError
	case c.kind == kindListen && validID(m.id):
		x.finite = true // the client is resuming a reply that we know nothing of
		return m.in(data), nil
	case w != nil:
	case rpc == nil:
		flaw = errForeignResult
	case c.open != 1 || len(c.wants) != 1:
		flaw = errForeignError
	default:
		w = &c.wants[0]
	}
	if flaw != nil {
		if w != nil || !errors.Is(flaw, errNotRPC) {
			f := c.broken(x, flaw)
			f.rpc, f.final = rpc, rpc != nil // it answers all that stay unanswered
			c.suspect(x, f)
		}
		return nil, flaw
	}
	if w.answered {
		return nil, errForeignResult
	}

	w.answered = true
	c.open--
	c.heardFrom(x)
	c.learn(x, w, value, rpc)
	switch {
	case m.id != w.wire:
		x.note("its id was wrong")
	case !m.isRPC:
		x.note("it had no JSON-RPC version")
	case w.wire == w.id:
		return m.in(data), nil
	}
	if c.kind == kindSubscribe {
		value = withValue(value, gjson.GetBytes(value, subscriptionIDPath), w.id)
	}
	return newResponse(w.id, member, value), nil
}

// findWant returns the request that was sent under id, or nil.
func (c *call) findWant(id string) *want {
	i := slices.IndexFunc(c.wants, func(w want) bool { return w.wire == id && !w.answered })
	if i < 0 {
		i = slices.IndexFunc(c.wants, func(w want) bool { return sameID(w.wire, id) })
	}
	if i < 0 {
		return nil
	}
	return &c.wants[i]
}

// suspect notes what may have been the server's whole answer, so that a stream
// that stays open after it cannot hang the call.
func (c *call) suspect(x *exchange, f *failure) {
	if c.open == 0 {
		return
	}
	x.stray = f
	if x.isSSE && c.open == 1 {
		x.expire(strayGrace, f.flaw)
	}
}

// heardFrom notes that the server has sent a sound message.
func (c *call) heardFrom(x *exchange) {
	x.keepAlive()
	if !c.batch {
		x.stray = nil
	}
	if c.open > 0 && c.kind != kindSubscribe && x.isSSE {
		c.watch(x)
	}
}

// A result is the answer to an own call.
type result struct {
	value     []byte
	err       *rpcError
	sessionID string
}

// learn takes from a request's answer what later calls need.
func (c *call) learn(x *exchange, w *want, value []byte, rpc *rpcError) {
	if c.open == 0 {
		c.creditEndpoint()
		c.tracker.record(Outcome{StatusCode: x.resp.StatusCode, Attempts: c.attempts, MayHaveRun: true})
	}
	if c.own {
		c.result = &result{bytes.Clone(value), rpc, first(x.resp.Header, headerSession)}
		return
	}
	if c.session != nil {
		c.session.answered()
	}
	if c.kind == kindResume {
		return // the request's params are gone
	}
	switch method := c.msgs[w.msg].method; {
	case c.kind == kindHandshake:
		c.completeHandshake(x, value, rpc)
	case method == methodListTools && c.t.trustHints && rpc == nil:
		c.ledger().learnHints(value, !given(c.param(w.msg, "cursor")))
	case c.session == nil:
	case method == methodUnsubscribe: // even if refused, the client no longer wants it
		c.session.setSubscribed(c.param(w.msg, "uri").Str, false)
	case rpc != nil:
	case method == methodSubscribe:
		c.session.setSubscribed(c.param(w.msg, "uri").Str, true)
	case method == methodSetLevel:
		c.session.setLevel(c.param(w.msg, "level").Str)
	}
}
