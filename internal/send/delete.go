package send

import (
	"context"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/link"
)

// EndSession serves the client's DELETE. It returns the server's answer if that is
// a 2xx or a redirect, and else nil. The answer's body is of no use.
func EndSession(c *Call) *attempt.Attempt {
	c.Link.CloseSession()
	if c.Binding.ServerID() == "" || c.Policy.POSTOnly {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Request.HTTP.Context(), link.BestEffortTimeout)
	defer cancel()
	x, f := c.SendOnce(ctx, true)
	link.ReportDelete(&c.Record, f)
	return x
}
