package link

import (
	"context"
	"strings"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/session"
	"github.com/tidwall/gjson"
)

// This file lists the tools again after a recovery, or after a gap in a subscription, so that no
// call is resent on a hint that the server has withdrawn.

const maxPages = 1000

// relist brings stale hints up to date, from every page of generation g's tools. If that fails,
// they are forgotten. But a listing that meets an outage or a lost session, or that is cut short,
// says nothing of the tools. It returns that failure, and leaves them stale.
func (s *sender) relist(ctx context.Context, g *session.Generation, hints *session.Hints) *fault.Failure {
	seen, round := map[string]bool{}, hints.Round()
	for params := s.params; hints.AreStale(); {
		page := s.post(ctx, g, mcp.ListTools, params, manner{seeks: s.link.Session.LacksAffinity()})
		if f := page.failure; f != nil && (f.IsTrouble() || f.Suspicion != fault.NoSuspicion || f.Cause == fault.CauseAborted) {
			return f
		}
		if page.failure != nil || page.rpc != nil {
			hints.Forget()
			return nil
		}
		hints.Learn(page.value, round, false)
		cursor := gjson.GetBytes(page.value, "nextCursor") // Even an empty one names a page.
		if cursor.Type != gjson.String || seen[cursor.Str] || len(seen) == maxPages {
			hints.DropStale(round)
			return nil
		}
		seen[cursor.Str] = true
		params = `{"cursor":` + cursor.Raw + "}"
		if s.params != "" {
			params = strings.TrimSuffix(params, "}") + "," + s.params[1:]
		}
	}
	return nil
}

// relistBriefly is relist for a caller that nothing must wait long for. A hint that it leaves stale
// is dealt with when a resend needs it.
func (s *sender) relistBriefly(ctx context.Context, g *session.Generation, hints *session.Hints) {
	ctx, cancel := context.WithTimeout(ctx, restoreWait)
	defer cancel()
	if f := s.relist(ctx, g, hints); f != nil && f.Cause != fault.CauseAborted {
		hints.Forget()
	}
}
