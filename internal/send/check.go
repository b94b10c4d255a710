package send

import (
	"context"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

const (
	checkTimeout = 2 * time.Second

	// tallySize is how many requests a check makes after a known refusal. Behind a
	// balancer without affinity, one says little.
	tallySize = 4
)

// check asks the server whether it knows generation g, which has raised a suspicion.
// It returns a failure for each request that it made, or nil for an answer. Calls
// that ask at the same time share the check, so it outlives any one of them.
func check(ctx context.Context, a *agent, g *session.Generation, suspicion fault.Suspicion) ([]*fault.Failure, error) {
	shared, leads := g.JoinCheck(suspicion)
	if leads {
		go func() { g.EndCheck(shared, ask(a, g, suspicion)) }()
	}
	select {
	case <-shared.Done:
		return shared.Results, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func ask(a *agent, g *session.Generation, suspicion fault.Suspicion) (results []*fault.Failure) {
	ctx, cancel := context.WithTimeout(a.ctx, checkTimeout)
	defer cancel()
	method, role, requests := mcp.Ping, forCheck, 1
	if a.session != nil {
		method = a.session.Handshake.CheckMethod
	}
	if suspicion == fault.KnownRefusal {
		role, requests = forTally, tallySize
	}
	for range requests {
		f := a.newCall(ctx, role, g, method, "").run()
		results = append(results, f)
		if f == nil {
			g.CheckAnswered.Store(true)
		} else if f.Suspicion() == fault.NoSuspicion {
			break // Its resends have failed, so another would too.
		}
	}
	return results
}

// recoverIfLost puts questions to the session as a client would, so that a loss is
// recovered from. It reports whether generation g has answered them.
func recoverIfLost(ctx context.Context, a *agent, g *session.Generation) (lives bool) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout+recoveryTimeout)
	defer cancel()
	// Ping is the cheapest question, but some servers answer it without a session.
	for _, method := range slices.Compact([]string{mcp.Ping, a.session.Handshake.CheckMethod}) {
		own := a.newCall(ctx, forListener, nil, method, "")
		if own.run() != nil || own.Binding.Generation() != g {
			return false
		}
	}
	return true
}
