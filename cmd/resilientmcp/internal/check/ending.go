package check

import (
	"context"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/relay"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// These steps end the check, and leave no session open.

// shutdownTime is how long a server has to act on a DELETE before it is tried again.
const shutdownTime = 100 * time.Millisecond

// endSessions deletes every session that the server opened, also after a signal.
// Some servers open one for a request that they refuse.
func (c *checker) endSessions(ctx context.Context) {
	if c.POSTOnly {
		return
	}
	interrupted := ctx.Err() != nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	for _, session := range slices.Backward(c.tap.sessions()) {
		c.deleteSession(ctx, session)
	}
	if c.report.Usable && c.session != "" && !c.either.InUse() && !interrupted && hasTime(ctx, shutdownTime+4*c.latency) {
		c.probeShutdown(ctx)
	}
}

func (c *checker) deleteSession(ctx context.Context, session string) {
	connection.Delete(ctx, relay.NewClientOver(c.server, c.bare), connection.Identity{Session: session, Version: c.version})
}

// probeShutdown finds out whether the server has outlived the DELETE. One that has a
// single transport for all its clients does not.
func (c *checker) probeShutdown(ctx context.Context) {
	time.Sleep(shutdownTime)
	var r reply
	for range 2 { // one failure may be a stray one
		conn := c.join(c.bare, "")
		r = ask(ctx, conn, c.newMessage(mcp.Initialize, initializeParams))
		if session := conn.Identity().Session; session != "" {
			c.deleteSession(ctx, session)
		}
		if r.answered() || ctx.Err() != nil || fault.IsPassing4xx(r.status) {
			return
		}
	}
	c.add(Problem{
		What:   "the server stopped answering initialize after the DELETE that ends a session, so a client that closes shuts it down for all",
		Advice: "Restart the server, which this check has shut down. Until its owner mends this, send it no DELETE.",
		Flag:   "--post-only", Option: "WithPOSTOnly",
	})
}
