package send

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/health"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/redact"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/resume"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// maxImmediate bounds a call's resends without a wait, whatever their causes.
const maxImmediate = 64

// A Call is one request, from its first attempt to its end. One goroutine at a time
// works on it.
type Call struct {
	Path
	Request *request.Request
	Binding session.Binding
	Record  report.Record
	Answer  health.Answer

	// Stream is set by the owner of a call that outlives its connections.
	Stream Stream

	role         health.Role
	streaming    bool          // The client is reading the reply as SSE.
	sent         *http.Request // sent is as the base last sent it, with any token that it added.
	replicaTries int           // replicaTries counts the resends of the current search for the session's replica.

	resumer *resume.Resumer // resumer is nil until the reply has an event id or a retry field.
	checker *health.Checker // checker is nil until an answer suggests a lost session.

	gate     gate
	queue    queuePlace
	running  runningAttempt
	progress progressFilter
	halt     halt

	// These save most calls two allocations.
	first Exchange
	body  streamBody // body is in use once its call is set.
}

// A runningAttempt is the attempt that the server may still be working on.
type runningAttempt struct {
	active     bool // active is false once the attempt has been cancelled.
	generation int  // generation is the one that the attempt was sent to.
}

// New returns the call for a client's request, whose session s may be nil. End must follow.
func New(path Path, req *request.Request, s *session.Session) *Call {
	c := newCall(path, req, health.ForClient)
	c.Binding.Bind(&path.Memory.Sessions, s, req)
	c.Record.Follow()
	c.Endpoint.Acquire()
	if path.Policy.RepeatGuard > 0 {
		c.gate.guard()
	}
	return c
}

func newCall(path Path, req *request.Request, role health.Role) *Call {
	c := &Call{Path: path, Request: req, Record: report.New(path.Reporter, req), role: role}
	c.gate.call, c.queue.call = c, c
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
	c.halt.stop()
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
	if c.role == health.ForClient {
		c.Endpoint.Release()
	}
}

// Send makes attempts until one succeeds or the call has failed for good.
func (c *Call) Send(ctx context.Context) (*Exchange, *fault.Failure) {
	return c.loop(ctx, nil, retrying)
}

// SendOnce is Send for a caller that decides on any further attempt itself. With seeksReplica,
// it still looks for the replica that has the session.
func (c *Call) SendOnce(ctx context.Context, seeksReplica bool) (*Exchange, *fault.Failure) {
	c.replicaTries = health.ReplicaTries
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
func (c *Call) loop(ctx context.Context, f *fault.Failure, mode mode) (*Exchange, *fault.Failure) {
	immediate := 0
	for {
		if f == nil {
			var x *Exchange
			x, f = c.attempt(ctx)
			if f == nil {
				return x, nil
			}
		}
		c.Record.Add(f)
		step := fault.Next(f, c.state(mode, immediate))
		if step == fault.CheckSession {
			f = c.checkSession(ctx, f)
			continue
		}
		if step == fault.GiveUp {
			f = c.gate.explain(ctx, f)
		}
		if f.Cause() != fault.CauseAborted {
			c.Record.Failed(f)
			c.Binding.EnterLedger()
		}

		var err error
		switch step {
		case fault.GiveUp:
			return nil, f
		case fault.Resume:
			f = c.awaitResume(ctx, f)
			continue
		case fault.ResendNow, fault.ResumeNow:
			immediate++
			if f.Suspicion() == fault.KnownRefusal {
				c.replicaTries++
			}
			c.Record.Emit(report.EventResend, f, 0)
		case fault.BackOff:
			err = c.queue.retrier().Wait(ctx, f)
		}
		switch {
		case errors.Is(err, retry.ErrNoResend):
			return nil, f
		case err != nil:
			return nil, fault.Interrupted(err)
		case step != fault.ResumeNow && !f.NotRun() && !f.LacksOnlyTrust():
			c.replaceAttempt()
		}
		f = nil
	}
}

func (c *Call) state(mode mode, immediate int) fault.CallState {
	maySeek := c.role == health.ForRestore || c.role != health.ForTally && c.Binding.Session.LacksAffinity()
	until := c.resendsUntil()
	return fault.CallState{
		Single:          mode == once,
		MayCheckSession: c.role == health.ForClient && c.Request.Kind == request.Message,
		SeeksReplica:    maySeek && c.replicaTries < health.ReplicaTries,
		Resumable:       c.isResumable(),
		MayHandBack:     c.Request.Kind == request.Message || c.resumer.WasAccepted(),
		Resendable:      c.Request.Body.Replayable() && !c.Request.Pending.PartlyAnswered(),
		MayResendNow:    immediate < maxImmediate && (until.IsZero() || !time.Now().After(until)),
		MayHaveRun:      c.Record.MayHaveRun(),
		Repeatable:      c.isRepeatable,
	}
}

// checkSession returns what a failure that suggests a lost session proves to be.
func (c *Call) checkSession(ctx context.Context, f *fault.Failure) *fault.Failure {
	c.Binding.EnterLedger()
	if c.checker == nil {
		c.checker = NewKeeper(c).NewChecker()
	}
	began := time.Now()
	f = c.checker.Resolve(ctx, health.Suspect{
		Failure: f, Generation: c.Binding.Generation(), Request: c.Request, Record: &c.Record,
		Resendable: !c.Record.MayHaveRun() || c.isRepeatable(),
	})
	if f.IsUnrecovered() {
		c.queue.retrier().Charge(time.Since(began))
	}
	c.replicaTries = 0
	return f
}

func (c *Call) newExchange(resumed bool) *Exchange {
	x := &c.first
	if x.call != nil {
		x = new(Exchange)
	}
	x.call, x.resumed = c, resumed
	return x
}

// settle deals with an exchange that has ended in f, and returns the failure that is left. It
// returns nil if f was over an error that proves to be the request's own answer, which x then
// has ready.
func (c *Call) settle(ctx context.Context, x *Exchange, f *fault.Failure) *fault.Failure {
	x.witness(f)
	if !x.resumed {
		c.gate.noteFailure(f)
	}
	if x.HoldsDoubted() && c.role == health.ForClient {
		f = c.checkSession(ctx, c.Record.Add(f))
		if f.Cause() != fault.CauseResponse {
			c.Binding.DropCursor() // The reply is over, so there is nothing to resume.
		} else if f = x.AcceptDoubted(); f == nil {
			return nil
		}
	}
	x.fail(f)
	return f
}

// awaitResume returns nil when it is time to resume after f, or else the failure that is left.
func (c *Call) awaitResume(ctx context.Context, f *fault.Failure) *fault.Failure {
	left := c.resumer.Prepare(ctx, f, c.Binding.Cursor().ID)
	if left != nil && left.Cause() != fault.CauseAborted {
		c.cancelRunning()
		c.Binding.DropCursor()
	}
	return left
}

// cancelRunning tells the server to stop working on an attempt that the transport has
// abandoned. In the stateless protocol, closing the stream has done that.
func (c *Call) cancelRunning() {
	attempt, req := c.running, c.Request
	c.running = runningAttempt{}
	switch {
	case !attempt.active, !c.isLegacyMessage():
	case c.Binding.Session != nil && c.Binding.Session.Current().N != attempt.generation:
	case req.IsSigned(): // Its resend has the same id, and would be cancelled too.
	default:
		go newOwnSender(c).cancel(c.Binding.Generation(), req.Pending.OpenWireIDs())
	}
}

// replaceAttempt prepares the resend of a request that the server may be working on.
func (c *Call) replaceAttempt() {
	if c.Request.Method() == mcp.CallTool {
		c.cancelRunning()
	}
	c.progress.restarted = true
	c.Request.Rename()
}

// attempt sends the call once, and judges the answer as far as it can be judged
// before the client starts to read.
func (c *Call) attempt(ctx context.Context) (*Exchange, *fault.Failure) {
	f := c.gate.admit(ctx)
	if f != nil {
		return nil, f
	}
	x := c.newExchange(c.isResumable())
	f = x.run(ctx)
	// Each round uses up an idle connection, so there is an end.
	for f != nil && f.NotRun() && f.Cause() == fault.CauseNetwork && x.trace.DroppedIdle() {
		x.Release()
		x = c.newExchange(x.resumed)
		x.redials = true
		f = x.run(ctx)
	}
	if f != nil {
		f = c.settle(ctx, x, f)
	}
	if f != nil {
		return nil, f
	}
	return x, nil
}

// isResumable reports whether the next attempt is a GET for the rest of the reply.
func (c *Call) isResumable() bool {
	return c.Binding.Cursor().ID != "" && c.isLegacyMessage() && !c.Policy.POSTOnly
}

// isLegacyMessage reports whether the call is a client's message in the protocol in
// which a request runs on after its connection has ended.
func (c *Call) isLegacyMessage() bool {
	kind := c.Request.Kind
	return c.role == health.ForClient && (kind == request.Message || kind == request.Resume) && !mcp.IsStateless(c.Request.HTTP.Header)
}

// expectResume gives the call a Resumer, if it has none.
func (c *Call) expectResume() {
	if c.resumer == nil {
		p := c.Policy
		c.resumer = resume.New(resume.Policy{Retry: &p.Retry, AttemptTimeout: p.AttemptTimeout, ResumeTimeout: p.ResumeTimeout}, &c.Record)
	}
}

func (c *Call) isRepeatable() bool {
	return c.Request.Repeatable(func(tool string) bool {
		for _, allows := range c.Policy.RepeatableTools {
			if allows(c.Request.HTTP, tool) {
				return true
			}
		}
		return c.Policy.TrustHints && c.Binding.IsHinted(tool)
	})
}

// resendsUntil returns the time after which the client wants no resend, or zero.
func (c *Call) resendsUntil() time.Time {
	if c.role != health.ForClient {
		return time.Time{}
	}
	return retry.Until(c.Request.HTTP.Context())
}

// StartStreaming notes that the client has got the head of an event stream, so
// that no other kind of response can reach it.
func (c *Call) StartStreaming() { c.streaming = true }

// IsRecoverable reports whether the transport, and not the client, deals with the
// loss of the call's session.
func (c *Call) IsRecoverable() bool {
	s := c.Binding.Session
	return s != nil && !c.Policy.NoRecovery && !s.IsClosed()
}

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

// Secrets returns what no error of the call may quote.
func (c *Call) Secrets() redact.Secrets {
	secrets := redact.Secrets{c.Binding.ClientID(), c.Binding.ServerID()}.WithRequest(c.Request.HTTP).WithForm(c.Request.Form)
	if c.sent != nil && c.sent.URL != nil {
		secrets = secrets.WithRequest(c.sent)
	}
	return secrets
}
