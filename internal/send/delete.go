package send

import (
	"context"
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/report"
)

// EndSession serves the client's DELETE. It returns the server's answer if that is
// a 2xx or a redirect, and else nil. The answer's body is of no use.
func EndSession(c *Call) *Exchange {
	if s := c.Binding.Session; s != nil {
		c.Binding.SetGeneration(c.Memory.Sessions.Close(s))
	}
	return sendDelete(c)
}

func sendDelete(c *Call) *Exchange {
	if c.Binding.ServerID() == "" || c.Policy.POSTOnly {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Request.HTTP.Context(), bestEffortTimeout)
	defer cancel()
	x, f := c.SendOnce(ctx, true)
	// A server need not allow DELETE, and a lost session is as good as deleted.
	if f != nil && f.Status() != http.StatusMethodNotAllowed && !f.ReadsAsLoss() {
		c.Record.Emit(report.EventFailure, f, 0)
	}
	return x
}
