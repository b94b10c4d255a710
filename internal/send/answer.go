package send

import (
	"context"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// Answer is [Call.Send] for the client's answer to a question of the server's. A tool may wait
// for that for ever. So if it does not get through, a short error goes in its place, and if
// that fails too, so does the call that asked.
func Answer(ctx context.Context, c *Call) (*attempt.Attempt, *fault.Failure) {
	x, f := c.Send(ctx)
	if f == nil || isForClientToMend(f) {
		return x, f
	}
	asker := c.Binding.Asker()
	if l := linkBehindRedirect(c); l != nil && asker == nil {
		asker = l.Session.AskerOf(c.Request.Messages[0].ID)
	}
	if !c.Request.IsSigned() {
		c.Record.GiveUp(f)
		c.queue.leave()
		undelivered := jsonrpc.Error{Code: fault.Code, Message: "the client's answer could not be delivered"}
		c.Request.SetMessage(jsonrpc.NewError(c.Request.Messages[0].ID, jsonrpc.Encode(undelivered)))
		x, again := c.Send(ctx)
		if again == nil || isForClientToMend(again) {
			return x, again
		}
	}
	if asker == nil {
		return nil, f
	}
	// The server may have taken a copy whose receipt was lost, and the tool be at work.
	var patience time.Duration
	if c.Record.MayHaveArrived() {
		patience = c.Policy.Retry.Window
	}
	asker.FailWhenSilent(patience, fault.OfAnswer(f))
	return nil, f
}

// isForClientToMend reports whether the client has left, or may send the answer again with a
// new token.
func isForClientToMend(f *fault.Failure) bool {
	return f.Cause == fault.CauseAborted || f.Cause == fault.CauseActionable && f.Status == http.StatusUnauthorized
}
