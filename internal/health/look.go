package health

import (
	"context"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// maxAsks bounds the attempts at one harmless request that follow each other without a wait.
const maxAsks = 8

// askSession sends a harmless request as a client would, so that a loss is recovered from. It
// reports whether the session has been replaced. Unless nil, met is told of each sign of trouble.
func (c *Checker) askSession(ctx context.Context, method string, met func(*fault.Failure)) (sent Result, replaced bool) {
	k := c.keeper
	for range maxAsks {
		g, err := k.settle(ctx)
		if err != nil {
			return Result{Failure: fault.Interrupted(err)}, false
		}
		sent = k.ask(ctx, ForLook, g, method)
		f := sent.Failure
		if f == nil {
			break
		}
		if f.Suspicion() != fault.NoSuspicion {
			if met != nil {
				met(f)
			}
			sent.Failure = c.Resolve(ctx, Suspect{Failure: f, Generation: g, Request: sent.Request, Record: sent.Record, Resendable: true})
			if g != nil && k.Session.Current() != g {
				return sent, true
			}
		}
		if sent.Failure.Retry() != fault.Immediate {
			break
		}
	}
	return sent, false
}

// settle returns the current generation once any recovery is over, or nil without a session.
func (k *Keeper) settle(ctx context.Context) (*session.Generation, error) {
	if k.Session == nil {
		return nil, nil
	}
	return k.Session.Settle(ctx)
}

// RecoverIfLost asks the session of a listening stream whether it lives, and has it
// recovered if not. It reports whether generation g has answered.
func (k *Keeper) RecoverIfLost(ctx context.Context, g *session.Generation) (lives bool) {
	checker := &Checker{keeper: k, trigger: session.ForListening}
	// Ping is the cheapest question, but some servers answer it without a session.
	for _, method := range slices.Compact([]string{mcp.Ping, k.Session.Handshake.CheckMethod}) {
		sent, _ := checker.askSession(ctx, method, nil)
		if sent.Failure != nil || k.Session.Current() != g {
			return false
		}
	}
	return true
}
