package send

import (
	"context"

	"github.com/resilientmcp/resilientmcp/internal/defaults"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/health"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// A gate stands before each attempt of a client's message. It holds back one that would do
// harm, and has the failure of a write say why it is not sent again.
type gate struct{ *Call }

// admit returns nil once the next attempt may go, and has picked its generation.
func (g gate) admit(ctx context.Context) *fault.Failure {
	binding, kind := &g.Binding, g.Request.Kind
	if g.role != health.ForClient || kind == request.GETStream || kind == request.Delete {
		return nil
	}
	if binding.Session == nil {
		return nil
	}
	err := binding.Pick(ctx)
	if err != nil {
		return fault.Interrupted(err)
	}

	switch resumable := g.isResumable(); {
	case resumable && binding.Cursor().Generation != binding.GenerationNumber():
		return fault.NotSent("its session has been replaced", nil)
	case resumable:
	case binding.IsCancelled():
		return fault.NotSent("the client cancelled it", nil)
	case g.Request.MayUseState():
		admitted := binding.AdmitToolCall(g.Policy.State)
		if !admitted {
			return g.tellOfLoss(ctx, fault.StateLost())
		}
	}
	return nil
}

// noteFailure notes that the attempt which it has admitted has ended in f.
func (g gate) noteFailure(f *fault.Failure) {
	if f.NotRun() || f.Suspicion() == fault.KnownRefusal && g.isRepeatable() {
		g.Binding.RetractToolCall()
	}
}

// explain returns the failure with which a call that is not to be sent again ends.
func (g gate) explain(ctx context.Context, f *fault.Failure) *fault.Failure {
	if g.role != health.ForClient || !g.Request.MayUseState() {
		return f
	}
	binding := &g.Binding
	wantsTrust := g.Record.LacksOnlyTrust() && f.Retry() != fault.Final && !g.isRepeatable()
	metLoss := f.Cause() == fault.CauseLost && g.IsRecoverable() && binding.Session.Current() != binding.Generation()
	if metLoss && binding.MissedLoss(g.Policy.State) {
		f = g.tellOfLoss(ctx, f.WithStateLost())
	}
	if wantsTrust && f.Cause() != fault.CauseAborted {
		f = f.AdvisingTrust(defaults.OptionNamesIn(ctx).TrustedGateways)
	}
	return f
}

// tellOfLoss returns f, which tells of lost state, when it is time to deliver it.
func (g gate) tellOfLoss(ctx context.Context, f *fault.Failure) *fault.Failure {
	g.Binding.EnterLedger()
	wait, delivered := g.Binding.Session.AnnounceLoss()
	_ = retry.Sleep(ctx, wait)
	if err := reply.ContextError(ctx); err != nil {
		return fault.Interrupted(err)
	}
	if !g.Binding.IsCancelled() {
		delivered()
	}
	return f
}
