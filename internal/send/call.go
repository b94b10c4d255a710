// Package send takes a client's request to its answer. It owns the retry loop. It has package
// attempt make each exchange, asks package fault what each failure proves, package retry when a
// resend may go, and package link whether the server is there. It does not know the exported API,
// nor how a failure looks to the client as HTTP.
package send

import (
	"context"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/link"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/repeat"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/resume"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// maxImmediate bounds a call's resends without a wait, whatever their causes.
const maxImmediate = 64

// A Memory is what the calls of one transport share, whatever their endpoints.
type Memory struct {
	Links   link.Store
	Ledgers session.Ledgers
	Repeats repeat.Guard
}

// A Call is a client's request, from its first attempt to its end. One goroutine at a time
// works on it.
type Call struct {
	attempt.Series
	Link   link.Handle
	Result []byte // Result is that of a handshake.

	// Stream is set by the owner of a call that outlives its connections.
	Stream Stream

	memory       *Memory
	streaming    bool // The client is reading the reply as SSE.
	replicaTries int  // replicaTries counts the resends of the current search for the session's replica.

	resumer *resume.Resumer // resumer is nil until the reply has an event id or a retry field.

	gate    gate
	queue   queuePlace
	reader  reader
	running runningAttempt
	body    streamBody // body is in use once its call is set. It saves most calls an allocation.
}

// A runningAttempt is the attempt that the server may still be working on.
type runningAttempt struct {
	active     bool // active is false once the attempt has been cancelled.
	generation int  // generation is the one that the attempt was sent to.
}

// New returns the call for a client's request, and for l, which is its session's link or nil. End must follow.
func New(path attempt.Path, memory *Memory, req *request.Request, l *link.Link) *Call {
	var s *session.Session
	if l != nil {
		s = l.Session
	}
	c := &Call{memory: memory}
	c.Path, c.Request, c.Record = path, req, report.New(path.Reporter, req)
	c.gate.call, c.queue.call, c.reader.call = c, c, c
	c.Link = link.NewHandle(&c.Series, &memory.Links, l)
	c.Binding.Bind(&memory.Ledgers, s, req)
	c.Record.Follow()
	c.Endpoint.Acquire()
	if path.Policy.RepeatGuard > 0 {
		c.gate.guard()
	}
	return c
}

// End releases what the call has taken. It is called once.
func (c *Call) End() {
	if c.gate.guarded != nil {
		c.gate.endGuard()
	}
	if c.Request.Pending.Open() > 0 {
		c.gate.noteDoubt()
		c.Record.End(report.EndedAbandoned)
	}
	if f := c.Record.Failure(); f != nil && f.IsAnswer() {
		c.queue.answered()
	}
	c.queue.leave()
	c.Request.Body.Close()
	var silence session.Silence
	if c.resumer != nil {
		silence = c.resumer.Silence()
	}
	c.Binding.Release(silence)
	c.Endpoint.Release()
}

// Send makes attempts until one succeeds or the call has failed for good.
func (c *Call) Send(ctx context.Context) (*attempt.Attempt, *fault.Failure) {
	return c.loop(ctx, nil, retrying)
}

// SendOnce is Send for a caller that decides on any further attempt itself. With seeksReplica,
// it still looks for the replica that has the session.
func (c *Call) SendOnce(ctx context.Context, seeksReplica bool) (*attempt.Attempt, *fault.Failure) {
	c.replicaTries = link.ReplicaTries
	if seeksReplica {
		c.replicaTries = 0
	}
	return c.loop(ctx, nil, once)
}

// A mode says whether the retry loop may go beyond one attempt. In either, it may
// look for the replica that has the session.
type mode uint8

const (
	retrying mode = iota
	once
)

// loop is the retry loop. If f is not nil, an earlier attempt has just failed with it.
func (c *Call) loop(ctx context.Context, f *fault.Failure, mode mode) (*attempt.Attempt, *fault.Failure) {
	immediate := 0
	for {
		if f == nil {
			var x *attempt.Attempt
			x, f = c.attempt(ctx)
			if f == nil {
				return x, nil
			}
		}
		c.Record.Add(f)
		step := fault.Next(f, c.state(mode, immediate))
		if step == fault.CheckSession {
			f = c.awaitCheck(ctx, f)
			continue
		}
		if step == fault.GiveUp {
			f = c.gate.explain(ctx, f)
		}
		if f.Cause != fault.CauseAborted {
			c.Record.Failed(f)
			c.Binding.EnterLedger()
		}

		switch step {
		case fault.GiveUp:
			return nil, f
		case fault.Resume:
			f = c.awaitResume(ctx, f)
			continue
		case fault.ResendNow, fault.ResumeNow:
			immediate++
			if f.Suspicion == fault.KnownRefusal {
				c.replicaTries++
			}
			c.Record.Emit(report.EventResend, f, 0)
		case fault.BackOff:
			if last := c.awaitResend(ctx, f); last != nil {
				return nil, last
			}
		}
		if step != fault.ResumeNow && !f.NotRun() && !f.LacksOnlyTrust() {
			c.replaceAttempt()
		}
		f = nil
	}
}

func (c *Call) state(mode mode, immediate int) fault.CallState {
	until, running := c.resendsUntil(), !c.Shutdown.IsStopped()
	return fault.CallState{
		Single:          mode == once,
		MayCheckSession: c.Request.Kind == request.Message,
		SeeksReplica:    running && c.Binding.Session.LacksAffinity() && c.replicaTries < link.ReplicaTries,
		Resumable:       c.isResumable(),
		MayHandBack:     c.Request.Kind == request.Message || c.resumer.WasAccepted(),
		Resendable:      c.Request.Body.Replayable() && !c.Request.Pending.PartlyAnswered(),
		MayResendNow:    running && immediate < maxImmediate && (until.IsZero() || !time.Now().After(until)),
		MayHaveRun:      c.Record.MayHaveRun(),
		Repeatable:      c.isRepeatable,
	}
}

// attempt sends the call once, and judges the answer as far as it can be judged
// before the client starts to read.
func (c *Call) attempt(ctx context.Context) (*attempt.Attempt, *fault.Failure) {
	f := c.gate.admit(ctx)
	if f != nil {
		return nil, f
	}
	c.Link.Sending()
	x, f := c.Series.Send(ctx, &c.reader, c.isResumable())
	if !x.Resumes && !x.SentAt.IsZero() {
		c.running = runningAttempt{active: true, generation: c.Binding.GenerationNumber()}
	}
	if f == nil {
		f = c.reader.readHead(x)
	}
	if f != nil {
		f = c.settle(ctx, x, f)
	}
	if f != nil {
		return nil, f
	}
	return x, nil
}

// settle deals with an attempt that has ended in f, and returns the failure that is left. It
// returns nil if f was over an error that proves to be the request's own answer, which x then
// has ready.
func (c *Call) settle(ctx context.Context, x *attempt.Attempt, f *fault.Failure) *fault.Failure {
	isPolling := f.IsOrderlyEnd() && c.isResumable()
	if !isPolling {
		c.Link.ReportFailure(f)
	}
	if !x.Resumes {
		c.gate.noteFailure(f)
	}
	if x.HoldsDoubted() {
		f = c.awaitCheck(ctx, c.Record.Add(f))
		if f.Cause != fault.CauseResponse {
			c.Binding.DropCursor() // The reply is over, so there is nothing to resume.
		} else if f = c.reader.complete(x, x.AcceptDoubted()); f == nil {
			return nil
		}
	}
	rejectsOpenStream := x.Framed && !x.Ended() && f.Cause == fault.CauseReply && f.Retry == fault.Final
	x.Fail(f)
	willResume := !x.Resumes && c.isResumable()
	if rejectsOpenStream || x.TimedOut(f) && !willResume {
		c.cancelRunning()
	}
	return f
}

// cancelRunning tells the server to stop working on an attempt that the transport has
// abandoned. In the stateless protocol, closing the stream has done that, unless the server ignores
// it, as go-sdk's does without PropagateRequestCancellation.
func (c *Call) cancelRunning() {
	running, req := c.running, c.Request
	c.running = runningAttempt{}
	switch {
	case !running.active, !c.outlivesConnection():
	case c.Binding.Session != nil && c.Binding.Session.Current().N != running.generation:
	case req.IsSigned(): // Its resend has the same id, and would be cancelled too.
	default:
		c.Link.Cancel()
	}
}

// replaceAttempt prepares the resend of a request that the server may be working on.
func (c *Call) replaceAttempt() {
	if c.Request.Method() == mcp.CallTool {
		c.cancelRunning()
	}
	c.reader.progress.restarted = true
	c.Request.Rename()
}

// isResumable reports whether the next attempt is a GET for the rest of the reply.
func (c *Call) isResumable() bool {
	return c.Binding.Cursor.ID != "" && c.outlivesConnection() && !c.Policy.POSTOnly
}

// outlivesConnection reports whether the call is a client's message in the protocol in
// which a request runs on after its connection has ended.
func (c *Call) outlivesConnection() bool {
	kind := c.Request.Kind
	return (kind == request.Message || kind == request.Resume) && !mcp.IsStateless(c.Request.HTTP.Header)
}

// expectResume gives the call a Resumer, if it has none.
func (c *Call) expectResume() {
	if c.resumer == nil {
		c.resumer = resume.New(c.Policy, &c.Record)
	}
}

func (c *Call) isRepeatable() bool {
	return c.Request.Repeatable(func(tool string) bool {
		for _, allows := range c.Policy.RepeatableTools {
			if allows(c.Request.HTTP, tool) {
				return true
			}
		}
		return c.Policy.TrustHints && c.Binding.Hints().Has(tool)
	})
}

// resendsUntil returns the time after which the client wants no resend, or zero.
func (c *Call) resendsUntil() time.Time { return retry.Until(c.Request.HTTP.Context()) }

// StartStreaming notes that the client has got the head of an event stream, so
// that no other kind of response can reach it.
func (c *Call) StartStreaming() { c.streaming = true }

// ErrorResponses answers each open request with an error that describes f.
func (c *Call) ErrorResponses(f *fault.Failure) (responses [][]byte) {
	if c.gate.guarded != nil { // The caller may be back before its reply has ended.
		c.gate.endGuard()
	}
	member := c.Record.Describe(f).ErrorMember(c.Secrets())
	for _, id := range c.Request.Pending.Fail() {
		responses = append(responses, jsonrpc.NewError(id, member))
	}
	return responses
}
