package send

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/defaults"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/link"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/repeat"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// A gate stands before each attempt of a client's message. It holds back one that would do
// harm, and has the failure of a write say why it is not sent again.
type gate struct {
	call       *Call
	guarded    *repeat.Write // guarded is nil unless the repeat guard watches the call.
	hintsRound int           // hintsRound is the one in which a tools/list was admitted.
}

// guard has the repeat guard watch a write, or tells it of a cancellation.
func (g *gate) guard() {
	c := g.call
	switch {
	case c.Request.Method() == mcp.Cancelled:
		c.memory.Repeats.Cancel(c.Request)
	case c.Request.HasWrite() && (c.Policy.TrustHints || !c.isRepeatable()): // A tool may yet lose its hint.
		g.guarded = c.memory.Repeats.Watch(c.Request, c.Policy.RepeatGuard)
	}
}

// endGuard tells the repeat guard that the call is over. A later round of an operation that
// fails leaves the earlier ones in doubt, unless the client is about to send it again.
func (g *gate) endGuard() {
	f := g.call.Record.Failure()
	failed := f != nil && f.Cause != fault.CauseActionable && !errors.Is(f.Err, fault.ErrRepeated)
	if failed && g.call.Request.ContinuesOperation() {
		g.guarded.Block()
	}
	g.guarded.End()
}

// admit returns nil once the next attempt may go, and has picked its generation.
func (g *gate) admit(ctx context.Context) *fault.Failure {
	c := g.call
	if kind := c.Request.Kind; kind == request.GETStream || kind == request.Delete {
		return nil
	}
	if c.isResumable() {
		return g.admitResume(ctx)
	}
	f := g.stopUnwanted()
	if f == nil && g.needsLook() {
		f = c.awaitLook(ctx)
	}
	if f == nil {
		f = g.pickGeneration(ctx)
	}
	if f == nil && c.Policy.TrustHints && c.Record.MayHaveRun() && c.Request.HasWrite() {
		f = g.confirmHint(ctx)
	}
	if f == nil { // Much may have happened while it waited.
		f = g.stopUnwanted()
	}
	if f == nil {
		f = g.guardState(ctx)
	}
	if f == nil && g.guarded != nil {
		g.guarded.Sending()
	}
	if c.Policy.TrustHints && !c.Request.HasWrite() {
		g.hintsRound = c.Binding.Hints().Round()
	}
	return f
}

func (g *gate) admitResume(ctx context.Context) *fault.Failure {
	c := g.call
	f := g.pickGeneration(ctx)
	if f == nil && c.Binding.Cursor.Generation != c.Binding.GenerationNumber() && c.Binding.Session != nil {
		return fault.NotSent("its session has been replaced", nil)
	}
	return f
}

// pickGeneration chooses the one for the next attempt, once any recovery is over.
func (g *gate) pickGeneration(ctx context.Context) *fault.Failure {
	c := g.call
	if c.Binding.Session == nil {
		return nil
	}
	recovering := c.Link.State() == link.Recovering
	if awaited := c.Binding.PickGeneration(); awaited || !recovering || c.Shutdown.IsStopped() {
		return nil
	}
	f := c.awaitRecovery(ctx)
	if f == nil {
		c.Binding.PickGeneration()
	}
	return f
}

// confirmHint stops the resend of a call that may have run, if its tool has lost its hint meanwhile.
func (g *gate) confirmHint(ctx context.Context) *fault.Failure {
	c := g.call
	if c.Binding.Hints().AreStale() {
		f := c.awaitHints(ctx)
		if f != nil {
			return f
		}
	}
	if c.isRepeatable() {
		return nil
	}
	return fault.NotSent(c.Record.LastFault().Reason+", and the tool is no longer known to be safe to repeat", nil)
}

// stopUnwanted fails a request that the client has cancelled, or that repeats one
// which may have run.
func (g *gate) stopUnwanted() *fault.Failure {
	c := g.call
	switch {
	case c.Binding.IsCancelled(c.Record.Attempts() == 0):
		return fault.NotSent("the client cancelled it", nil)
	case g.guarded != nil && g.guarded.IsRepeat() && !c.isRepeatable():
		c.Record.NoteRepeat()
		return fault.Repeated()
	}
	return nil
}

// guardState fails a tool call whose caller has yet to hear that the session's state is lost.
func (g *gate) guardState(ctx context.Context) *fault.Failure {
	c := g.call
	if c.Binding.Session == nil || !c.Request.MayUseState() {
		return nil
	}
	for !c.Binding.AdmitToolCall(c.Policy.State) {
		f := g.tellOfLoss(ctx, fault.StateLost())
		if f != nil {
			return f
		}
	}
	return nil
}

// needsLook reports whether the next attempt is a write that would go into trouble.
func (g *gate) needsLook() bool {
	c := g.call
	if !c.Request.HasWrite() || c.Link.State() == link.Ready || c.Shutdown.IsStopped() {
		return false
	}
	// A write that the server or a trusted gateway has just refused is as harmless as a look.
	if last := c.Record.LastFault(); last != nil && last.Status != 0 && !fault.IsPassing4xx(last.Status) {
		return false
	}
	header := c.Request.HTTP.Header
	// Only the client can sign a request, and an HTTP+SSE client would get the look's answer.
	signed := c.Request.IsSigned() || header.Get("DPoP") != ""
	streamable := c.Endpoint.Protocol() == endpoint.Streamable || mcp.Accepts(header, mcp.SSE)
	return !signed && streamable && !c.isRepeatable()
}

// noteFailure notes that the admitted attempt has ended in f.
func (g *gate) noteFailure(f *fault.Failure) {
	switch {
	case f.NotRun():
		g.noteNotRun()
	case f.Suspicion == fault.KnownRefusal && g.call.isRepeatable():
		g.call.Binding.RetractToolCall()
	}
}

// noteNotRun notes that the admitted attempt has left nothing behind.
func (g *gate) noteNotRun() {
	g.call.Binding.RetractToolCall()
	if g.guarded != nil {
		g.guarded.NotRun()
	}
}

// noteDoubt notes the end of a call without an answer, which leaves a sent write in doubt.
func (g *gate) noteDoubt() {
	if c := g.call; c.Binding.AwaitsToolResult() && !c.isRepeatable() {
		c.Binding.NoteDoubt()
	}
}

// explain returns the failure with which a call that is not to be sent again ends.
func (g *gate) explain(ctx context.Context, f *fault.Failure) *fault.Failure {
	c := g.call
	if !c.Request.HasWrite() {
		return f
	}
	binding := &c.Binding
	g.noteDoubt()
	wantsTrust := c.Record.LacksOnlyTrust() && f.Retry != fault.Final && !c.isRepeatable()
	metLoss := f.Cause == fault.CauseLost && c.Link.CanRecover() && binding.Session.Current() != binding.Generation
	if metLoss && c.Request.MayUseState() && binding.MissedLoss(c.Policy.State) {
		f = cmp.Or(g.tellOfLoss(ctx, fault.OfLostState(f)), f)
	}
	if wantsTrust && f.Cause != fault.CauseAborted {
		f = f.AdvisingTrust(defaults.OptionNamesIn(ctx).TrustedGateways)
	}
	return f
}

// tellOfLoss returns f, a new failure that tells of lost state, when it is time to deliver it. It returns nil
// if the calls that were under way in the lost session have meanwhile proved to have left none.
func (g *gate) tellOfLoss(ctx context.Context, f *fault.Failure) *fault.Failure {
	c := g.call
	c.Binding.EnterLedger()
	news := c.Binding.Session.AnnounceLoss()
	due := news.Due
	if news.Urgent {
		due = retry.Latest(ctx, due)
	}
	_ = retry.Sleep(ctx, time.Until(due))
	if err := request.ContextError(ctx); err != nil {
		return fault.Interrupted(err)
	}
	if !c.Binding.MissedLoss(c.Policy.State) {
		return nil
	}
	if !c.Binding.IsCancelled(false) {
		news.Delivered()
	}
	f.FollowsDoubt = c.Binding.Session.LostInDoubt()
	return f
}
