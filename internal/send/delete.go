package send

import (
	"context"
	"net/http"
)

// This file ends sessions.

// EndSession serves the client's DELETE. It returns the server's answer if that is
// a 2xx or a redirect, and else nil. The answer's body is of no use.
func (c *Call) EndSession() *Exchange {
	if s := c.Tie.Session; s != nil {
		c.Tie.Use(c.Sessions.Close(s))
	}
	return c.sendDelete()
}

func (c *Call) sendDelete() *Exchange {
	if c.Tie.ServerID() == "" || c.Policy.POSTOnly {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Request.HTTP.Context(), bestEffortTimeout)
	defer cancel()
	x, f := c.SendOnce(ctx)
	// A server need not allow DELETE, and a lost session is as good as deleted.
	if f != nil && f.Status != http.StatusMethodNotAllowed && !f.ReadsAsLoss() {
		c.Emit(EventFailure, f, 0)
	}
	return x
}
