package link

import (
	"context"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

const (
	checkTimeout = 2 * time.Second

	// refusalChecks is how many requests a check makes after a known refusal. Behind a balancer
	// without affinity, one says little.
	refusalChecks = 4

	// ReplicaTries is how many known refusals in a row may be those of the wrong replicas,
	// behind a balancer that is known to lack affinity.
	ReplicaTries = 16
)

// check asks the server whether it knows generation g, which has raised a suspicion. It asks for
// a list that the server has declared, since some servers answer ping without a session. It
// returns a failure for each request that it made, or nil for an answer.
func (s *sender) check(ctx context.Context, g *session.Generation, suspicion fault.Suspicion) (failures []*fault.Failure) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	method, lacksAffinity := mcp.Ping, s.link.Session.LacksAffinity()
	if s.link.Session != nil {
		method = s.link.Session.Handshake.CheckMethod
	}
	requests, how := 1, manner{resends: true}
	switch {
	case suspicion == fault.Doubt:
		how.seeks = lacksAffinity
	case lacksAffinity:
		requests = ReplicaTries
	case !s.link.sawOutage.Load(): // After an outage, a refusal is what a restart leaves.
		requests = refusalChecks
	}
	for range requests {
		f := s.post(ctx, g, method, s.params, how).failure
		failures = append(failures, f)
		if f == nil && lacksAffinity {
			break
		}
		if f != nil && f.Suspicion == fault.NoSuspicion {
			break // Its resends have failed, so another would too.
		}
	}
	return failures
}
