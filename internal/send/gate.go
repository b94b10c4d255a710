package send

import (
	"cmp"
	"context"
	"errors"

	"github.com/resilientmcp/resilientmcp/internal/defaults"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/health"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/reply"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// A gate stands before each attempt of a client's message. It holds back one that would do
// harm, and has the failure of a write say why it is not sent again.
type gate struct{ *Call }

// guard has the repeat guard watch a write, or tells it of a cancellation.
func (g gate) guard() {
	switch {
	case g.Request.Method() == mcp.Cancelled:
		g.Memory.Repeats.Cancel(g.Request)
	case g.Request.MayUseState() && !g.isRepeatable():
		g.guarded = g.Memory.Repeats.Watch(g.Request, g.Policy.RepeatGuard)
	}
}

// endGuard tells the repeat guard that the call is over. A later round of an operation that
// fails leaves the earlier ones in doubt, unless the client is about to send it again.
func (g gate) endGuard() {
	f := g.Record.Failure()
	if f != nil && f.Cause() != fault.CauseActionable && !errors.Is(f.Err(), fault.ErrRepeated) && g.Request.ContinuesOperation() {
		g.guarded.Block()
	}
	g.guarded.End()
}

// admit returns nil once the next attempt may go, and has picked its generation.
func (g gate) admit(ctx context.Context) *fault.Failure {
	if kind := g.Request.Kind; g.role != health.ForClient || kind == request.GETStream || kind == request.Delete {
		return nil
	}
	if g.guarded != nil && g.Record.Attempts() == 0 && g.guarded.IsRepeat() {
		g.Record.NoteRepeat()
		return fault.Repeated()
	}
	if g.needsLook() {
		g.Binding.EnterLedger()
		g.Record.Emit(report.EventHold, nil, 0)
		f := NewKeeper(g.Call).Look(ctx)
		if f != nil {
			return f
		}
	}
	if g.Binding.Session != nil {
		f := g.enterSession(ctx)
		if f != nil {
			return f
		}
	}
	if g.guarded != nil {
		g.guarded.Sending()
	}
	return nil
}

func (g gate) enterSession(ctx context.Context) *fault.Failure {
	binding := &g.Binding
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
		for !binding.AdmitToolCall(g.Policy.State) {
			f := g.tellOfLoss(ctx, fault.StateLost())
			if f != nil {
				return f
			}
		}
	}
	return nil
}

// needsLook reports whether the next attempt is a write that would go into trouble.
func (g gate) needsLook() bool {
	if !g.Request.MayUseState() || !health.InTrouble(g.Endpoint, g.Binding.Session) || g.isResumable() {
		return false
	}
	// A write that the server or a trusted gateway has just refused is as harmless as a look.
	if last := g.Record.LastFault(); last != nil && last.Status() != 0 && !fault.IsPassing4xx(last.Status()) {
		return false
	}
	header := g.Request.HTTP.Header
	// Only the client can sign a request, and an HTTP+SSE client would get the look's answer.
	canLook := !g.Request.IsSigned() && header.Get("DPoP") == "" && (g.Endpoint.Protocol() == endpoint.Streamable || mcp.Accepts(header, mcp.SSE))
	return canLook && !g.isRepeatable()
}

// noteFailure notes that the attempt which it has admitted has ended in f.
func (g gate) noteFailure(f *fault.Failure) {
	switch {
	case f.NotRun():
		g.noteNotRun()
	case f.Suspicion() == fault.KnownRefusal && g.isRepeatable():
		g.Binding.RetractToolCall()
	}
}

// noteNotRun notes that the attempt which it has admitted has left nothing behind.
func (g gate) noteNotRun() {
	g.Binding.RetractToolCall()
	if g.guarded != nil {
		g.guarded.NotRun()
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
		f = cmp.Or(g.tellOfLoss(ctx, f.WithStateLost()), f)
	}
	if wantsTrust && f.Cause() != fault.CauseAborted {
		f = f.AdvisingTrust(defaults.OptionNamesIn(ctx).TrustedGateways)
	}
	return f
}

// tellOfLoss returns f, which tells of lost state, when it is time to deliver it. It returns nil
// if the calls that were under way in the lost session have meanwhile proved to have left none.
func (g gate) tellOfLoss(ctx context.Context, f *fault.Failure) *fault.Failure {
	g.Binding.EnterLedger()
	wait, delivered := g.Binding.Session.AnnounceLoss()
	_ = retry.Sleep(ctx, wait)
	if err := reply.ContextError(ctx); err != nil {
		return fault.Interrupted(err)
	}
	if !g.Binding.MissedLoss(g.Policy.State) {
		return nil
	}
	if !g.Binding.IsCancelled() {
		delivered()
	}
	return f
}
