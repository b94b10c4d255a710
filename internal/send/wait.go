package send

import (
	"context"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/link"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// This file holds every wait of a call for the server.

// A wait returns nil, or the failure that is left of the call.
type wait func(context.Context) *fault.Failure

// await runs a wait, which Shutdown cuts short, and so does the limit unless that is zero.
// Meanwhile the client's cancellation can find the call.
func (c *Call) await(ctx context.Context, limit time.Time, wait wait) (_ *fault.Failure, cutShort bool) {
	if c.Shutdown.IsStopped() {
		return nil, true
	}
	c.Binding.EnterLedger()
	waiting, release := c.Shutdown.Bound(ctx)
	defer release()
	if !limit.IsZero() {
		waiting, release = context.WithDeadline(waiting, limit)
		defer release()
	}
	f := wait(waiting)
	timedOut := f != nil && f.IsDeadline() && waiting.Err() != nil
	return f, (c.Shutdown.IsStopped() || timedOut) && request.ContextError(ctx) == nil
}

// writeLimit returns when a write stops waiting for its session, or zero.
func (c *Call) writeLimit() time.Time {
	if !c.Request.HasWrite() {
		return time.Time{}
	}
	return c.resendsUntil()
}

// awaitLook returns nil when a write that is held may go.
func (c *Call) awaitLook(ctx context.Context) *fault.Failure {
	f, cutShort := c.await(ctx, time.Time{}, func(ctx context.Context) *fault.Failure {
		c.Record.Emit(report.EventHold, nil, 0)
		return c.Link.AwaitLook(ctx, c.resendsUntil())
	})
	if cutShort {
		return fault.NotSent("it was held back until the transport was shut down", nil)
	}
	return f
}

// awaitRecovery returns nil once any recovery of the session is over.
func (c *Call) awaitRecovery(ctx context.Context) *fault.Failure {
	f, cutShort := c.await(ctx, c.writeLimit(), c.Link.AwaitRecovery)
	if cutShort {
		return fault.NotSent("the session was lost, and it could wait no longer for a new one", nil)
	}
	return f
}

// awaitHints returns nil once the tools have been listed again. A listing that meets an outage
// or a lost session stands for an attempt that does.
func (c *Call) awaitHints(ctx context.Context) *fault.Failure {
	f, cutShort := c.await(ctx, c.writeLimit(), c.Link.Relist)
	switch {
	case cutShort:
		return fault.NotSent(c.Record.LastFault().Reason, nil)
	case f == nil, f.Cause == fault.CauseAborted, f.Suspicion != fault.NoSuspicion:
		return f
	}
	return fault.OfLook(f).WithDecision(fault.Transient)
}

// awaitCheck returns what a failure that suggests a lost session proves to be.
func (c *Call) awaitCheck(ctx context.Context, f *fault.Failure) *fault.Failure {
	began := time.Now()
	c.replicaTries = 0
	resolved, cutShort := c.await(ctx, c.writeLimit(), func(ctx context.Context) *fault.Failure {
		return c.Link.Resolve(ctx, f, !c.Record.MayHaveRun() || c.isRepeatable())
	})
	if cutShort {
		return link.AsItStands(f)
	}
	if resolved.IsUnrecovered {
		c.queue.retrier().Charge(time.Since(began))
	}
	return resolved
}

// awaitResend returns nil when it is time for the resend after f.
func (c *Call) awaitResend(ctx context.Context, f *fault.Failure) *fault.Failure {
	last, cutShort := c.await(ctx, time.Time{}, func(ctx context.Context) *fault.Failure { return c.queue.retrier().Wait(ctx, f) })
	if cutShort {
		return f
	}
	return last
}

// awaitResume returns nil when it is time to resume after f.
func (c *Call) awaitResume(ctx context.Context, f *fault.Failure) *fault.Failure {
	left, cutShort := c.await(ctx, time.Time{}, func(ctx context.Context) *fault.Failure {
		return c.resumer.Prepare(ctx, f, c.Binding.Cursor.ID)
	})
	if cutShort {
		left = fault.OfResume(f)
	}
	if left != nil && left.Cause != fault.CauseAborted {
		c.cancelRunning()
		c.Binding.DropCursor()
	}
	return left
}
