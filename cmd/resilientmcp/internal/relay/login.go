package relay

import (
	"context"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/login"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// Send relays r, and follows redirects within the server's origin. If the server asks
// for a login, and r may have one, it waits for that and sends r again. The Reply's
// body, if it has a Response, is the caller's to close.
func (c *Client) Send(ctx context.Context, r Request) *Reply {
	if c.login == nil {
		return c.sendOnce(ctx, r)
	}
	// State that is lost while the user logs in is lost to the resend too.
	ctx = c.login.ForRequest(session.AsOneCall(ctx), r.MayAskUser)
	for {
		reply := c.sendOnce(ctx, r)
		if reply.Response == nil || reply.OK() {
			return reply
		}
		answer := login.Answer{Request: r.Payload, Status: reply.Response.StatusCode, MayHaveRun: reply.mayHaveRun()}
		if !c.login.LogInAfter(ctx, answer) {
			return reply
		}
		reply.Response.Body.Close()
	}
}

// LoginAdvice says how to log in, or returns nothing if that would not mend the failure.
func (r *Reply) LoginAdvice() string {
	if r.Response == nil {
		return ""
	}
	return r.client.server.LoginAdvice(r.ctx, r.Response.StatusCode)
}
