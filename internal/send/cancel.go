package send

import (
	"context"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A runningAttempt is the attempt that the server may still be working on.
type runningAttempt struct {
	running    bool // running is false once the attempt has been cancelled.
	generation int  // generation is the one that the attempt was sent to.
}

func (r *runningAttempt) start(generation int) { r.running, r.generation = true, generation }

// cancel tells the server, in the background, to stop working on an attempt
// that the transport has abandoned. In the stateless protocol, closing the stream has done that.
func (r *runningAttempt) cancel(c *Call) {
	running := r.running
	r.running = false
	kind := c.Request.Kind
	if !running || c.role != forClient || kind != request.Message && kind != request.Resume || mcp.IsStateless(c.Request.HTTP.Header) {
		return
	}
	if c.Tie.Session != nil && c.Tie.Session.Current().N != r.generation {
		return
	}
	if c.Request.IsSigned() {
		return // Its resend has the same id, and would be cancelled too.
	}
	var ids []string
	for _, req := range c.Request.Pending.All {
		if !req.Answered {
			ids = append(ids, req.WireID)
		}
	}
	a, generation := c.newAgent(), c.Tie.Generation()
	go func() {
		ctx, cancel := context.WithTimeout(a.ctx, bestEffortTimeout)
		defer cancel()
		for _, id := range ids {
			params := `{"requestId":` + id + `,"reason":"the client has given up on this attempt"}`
			a.newCall(ctx, forBestEffort, generation, mcp.Cancelled, params).run()
		}
	}()
}
