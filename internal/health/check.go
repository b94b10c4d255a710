package health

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

	// ReplicaTries is how many known refusals in a row may be those of the wrong replicas,
	// behind a balancer that is known to lack affinity.
	ReplicaTries = 16
)

// check asks the server whether it knows generation g, which has raised a suspicion.
// It returns a failure for each request that it made, or nil for an answer.
func (k *Keeper) check(ctx context.Context, g *session.Generation, suspicion fault.Suspicion) ([]*fault.Failure, error) {
	role := forCheck
	if suspicion == fault.KnownRefusal {
		role = forTally
	}
	shared, leave := k.join(role, g, func(*flight) []*fault.Failure { return k.runCheck(role, g) })
	defer leave()
	select {
	case <-shared.done:
		return shared.failures, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (k *Keeper) runCheck(role job, g *session.Generation) (failures []*fault.Failure) {
	ctx, cancel := context.WithTimeout(k.Template.Context(), checkTimeout)
	defer cancel()
	method := mcp.Ping
	if k.Session != nil {
		method = k.Session.Handshake.CheckMethod
	}
	requests, seeksReplica := 1, k.Session.LacksAffinity()
	switch {
	case role == forTally && seeksReplica:
		requests = ReplicaTries
	case role == forTally:
		requests = tallySize
	}
	for range requests {
		f := k.post(ctx, g, method, k.Params, manner{resends: true, seeks: seeksReplica && role == forCheck}).failure
		failures = append(failures, f)
		if f == nil && seeksReplica {
			break
		}
		if f != nil && f.Suspicion() == fault.NoSuspicion {
			break // Its resends have failed, so another would too.
		}
	}
	return failures
}

// RecoverIfLost asks the session of a listening stream whether it lives, and has it
// recovered if not. It reports whether generation g has answered.
func (k *Keeper) RecoverIfLost(ctx context.Context, g *session.Generation) (lives bool) {
	checker := &Checker{keeper: k, trigger: session.ForListening}
	// Ping is the cheapest question, but some servers answer it without a session.
	for _, method := range slices.Compact([]string{mcp.Ping, k.Session.Handshake.CheckMethod}) {
		sent, _ := checker.askSession(ctx, method, nil)
		if sent.failure != nil || k.Session.Current() != g {
			return false
		}
	}
	return true
}
