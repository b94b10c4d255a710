package send

import (
	"context"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/health"
)

// EndSession serves the client's DELETE. It returns the server's answer if that is
// a 2xx or a redirect, and else nil. The answer's body is of no use.
func EndSession(c *Call) *attempt.Attempt {
	if s := c.Binding.Session; s != nil {
		c.Binding.SetGeneration(c.memory.Sessions.Close(s))
	}
	if c.Binding.ServerID() == "" || c.Policy.POSTOnly {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Request.HTTP.Context(), health.BestEffortTimeout)
	defer cancel()
	x, f := c.SendOnce(ctx, true)
	health.ReportDelete(&c.Record, f)
	return x
}
