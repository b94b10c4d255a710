package send

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// maxImmediate bounds a call's resends without a wait, whatever their causes.
const maxImmediate = 64

// A Call is one request, from its first attempt to its end. One goroutine at a time
// works on it.
type Call struct {
	Path
	Request *request.Request
	Tie     session.Tie

	// Stream is set by the owner of a call that outlives its connections.
	Stream Stream

	role       role
	streaming  bool          // The client is reading the reply as SSE.
	mayHaveRun bool          // mayHaveRun is true if any failed attempt may have run.
	sent       *http.Request // sent is as the base last sent it, with any token that it added.

	record   record
	retrier  *retrier // retrier is nil until a resend may have to wait.
	resumer  *resumer // resumer is nil until the reply has an event id or a retry field.
	loss     loss
	running  runningAttempt
	progress progressFilter
	answer   answer
	halt     halt
}

// An answer is what is kept of a call's response.
type answer struct {
	isError bool

	// Only a handshake keeps these.
	result    []byte
	sessionID string
}

// A Stream is told what a listening stream or a subscription brings.
type Stream interface {
	// SilenceLimit is how long the next connection may take to bring an event, or zero.
	SilenceLimit() time.Duration

	// Message gets a server's request or notification. It returns what the client may
	// have in its place, or nil.
	Message(method string, msg []byte) []byte

	// Response is Message for the result, or with isError the error member, of the response.
	Response(value []byte, isError bool) []byte

	// Position gets an event's retry field, and whether it has moved the cursor.
	Position(retry time.Duration, moved bool)
}

// New returns the call for a client's request, whose session s may be nil. End must follow.
func New(path Path, req *request.Request, s *session.Session) *Call {
	c := &Call{Path: path, Request: req}
	c.Tie.Bind(path.Sessions, s, req)
	if path.Reporter.Follows(req) {
		c.record = record{reporter: path.Reporter, req: req, began: time.Now()}
	}
	c.Endpoint.Acquire()
	return c
}

// End releases what the call has taken. It is called once.
func (c *Call) End() {
	if c.Request.Pending.Open() > 0 {
		c.record.end(EndedAbandoned)
	}
	c.halt.stop()
	c.leaveQueue()
	c.Request.Body.Close()
	c.Tie.Release()
	if c.role == forClient {
		c.Endpoint.Release()
	}
}

// Send makes attempts until one succeeds or the call has failed for good.
func (c *Call) Send(ctx context.Context) (*Exchange, *fault.Failure) {
	return c.loop(ctx, nil, retrying)
}

// SendOnce is Send for a caller that decides on any further attempt itself.
func (c *Call) SendOnce(ctx context.Context) (*Exchange, *fault.Failure) {
	return c.loop(ctx, nil, once)
}

// A mode says whether the retry loop may go beyond one attempt. Even once, it looks
// for the replica that has the session.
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
		step := fault.Next(f, c.standing(mode, immediate))
		if step == fault.CheckSession {
			f = c.loss.resolve(ctx, c, f)
			continue
		}
		c.noteFailure(f)

		var err error
		switch step {
		case fault.GiveUp:
			return nil, f
		case fault.Resume:
			stopped := c.resumer.prepare(ctx, c, f)
			if stopped != nil {
				f = stopped
				continue
			}
		case fault.ResendNow:
			immediate++
			c.loss.noteResend(f)
			c.Emit(EventResend, f, 0)
		case fault.BackOff:
			err = c.retries().wait(ctx, c, f)
		}
		switch {
		case errors.Is(err, errNoResend):
			return nil, f
		case err != nil:
			return nil, c.RecordFailure(fault.Interrupted(err))
		case step != fault.Resume && !f.NotRun:
			c.replaceAttempt()
		}
		f = nil
	}
}

func (c *Call) standing(mode mode, immediate int) fault.Standing {
	seeks := c.role == forRestore || c.role != forTally && c.Tie.Session.IsScattered()
	return fault.Standing{
		Single:          mode == once,
		MayCheckSession: c.role.checksSession() && c.Request.Kind == request.Message,
		SeeksReplica:    seeks && c.loss.maySeekReplica(),
		Resumable:       c.isResumable(),
		Resendable:      c.Request.Body.Replayable() && !c.Request.Pending.PartlyAnswered(),
		MayResendNow:    immediate < maxImmediate && c.mayResendAt(time.Now()),
		MayHaveRun:      c.mayHaveRun,
		Repeatable:      c.isRepeatable,
	}
}

// noteFailure takes f as the judgement of the last attempt.
func (c *Call) noteFailure(f *fault.Failure) {
	c.RecordFailure(f)
	if f.Cause != fault.CauseAborted {
		c.record.failed(f)
		c.Tie.Record()
	}
}

// replaceAttempt prepares the resend of a request that the server may be working on.
func (c *Call) replaceAttempt() {
	if c.Request.Method() == mcp.CallTool {
		c.running.cancel(c)
	}
	c.progress.restarted = true
	c.Request.Rename()
}

// attempt sends the call once, and judges the answer as far as it can be judged
// before the client starts to read.
func (c *Call) attempt(ctx context.Context) (*Exchange, *fault.Failure) {
	f := c.enterSession(ctx)
	if f != nil {
		return nil, f
	}
	x := &Exchange{call: c, resumed: c.isResumable()}
	f = x.run(ctx)
	if f != nil {
		x.fail(f)
		return nil, f
	}
	return x, nil
}

// enterSession picks the generation for the next attempt, once any recovery is over.
// If that has failed, the old generation is worth another try.
func (c *Call) enterSession(ctx context.Context) *fault.Failure {
	tie, kind := &c.Tie, c.Request.Kind
	if tie.Session == nil || !c.role.checksSession() || kind == request.Listen || kind == request.Delete {
		return nil
	}
	if recovery := tie.Pick(); recovery != nil {
		select {
		case <-recovery.Done:
		case <-ctx.Done():
			return fault.Interrupted(ctx.Err())
		}
		tie.Use(tie.Session.Current())
	}

	switch resumable := c.isResumable(); {
	case resumable && tie.Cursor().Generation != tie.GenerationNumber():
		return fault.NotSent("the server has lost the session")
	case resumable:
	case tie.IsCancelled():
		return fault.NotSent("the client cancelled it")
	case c.Policy.StatefulTools && c.Request.Pending.Open() > 0 && tie.MissedLoss() && !c.isRepeatable():
		tie.ReportLoss()
		f := fault.NotSent(fault.ErrStateLost.Error())
		f.Err = fault.ErrStateLost
		return f
	}
	return nil
}

// isResumable reports whether the next attempt is a GET for the rest of the reply.
func (c *Call) isResumable() bool {
	kind := c.Request.Kind
	return c.Tie.Cursor().ID != "" && c.role == forClient && (kind == request.Message || kind == request.Resume) &&
		!mcp.IsStateless(c.Request.HTTP.Header) && !c.Policy.POSTOnly
}

// retries returns the call's retrier, which it makes when first asked.
func (c *Call) retries() *retrier {
	if c.retrier == nil {
		c.retrier = new(retrier)
	}
	return c.retrier
}

// creditEndpoint tells the endpoint that it has answered the call.
func (c *Call) creditEndpoint() {
	if c.retrier != nil && c.retrier.ticket != nil {
		c.retrier.ticket.Answered()
	} else if admission := &c.Endpoint.Admission; admission.Troubled() {
		admission.Answered(laneOf(c))
	}
	c.leaveQueue()
}

// leaveQueue gives up any place that the call has in a queue of resends.
func (c *Call) leaveQueue() {
	if c.retrier != nil && c.retrier.ticket != nil {
		c.retrier.ticket.Leave()
	}
	c.retrier = nil
}

// expectResume gives the call a resumer, if it has none.
func (c *Call) expectResume() {
	if c.resumer == nil {
		c.resumer = new(resumer)
	}
}

func (c *Call) isRepeatable() bool {
	return c.Request.Repeatable(func(tool string) bool {
		for _, allows := range c.Policy.RepeatableTools {
			if allows(c.Request.HTTP, tool) {
				return true
			}
		}
		return c.Policy.TrustHints && c.Tie.IsHinted(tool)
	})
}

// resendsUntil returns the time after which the client wants no resend, or zero.
func (c *Call) resendsUntil() time.Time {
	if c.role != forClient {
		return time.Time{}
	}
	until, _ := c.Request.HTTP.Context().Value(resendUntilKey{}).(time.Time)
	return until
}

func (c *Call) mayResendAt(t time.Time) bool {
	until := c.resendsUntil()
	return until.IsZero() || !t.After(until)
}

// StartStreaming notes that the client has got the head of an event stream, so
// that no other kind of response can reach it.
func (c *Call) StartStreaming() { c.streaming = true }

// Attempts returns how many times the request has been sent.
func (c *Call) Attempts() int { return c.record.Attempts }

// HandshakeResult returns the result that a handshake has got, or nil.
func (c *Call) HandshakeResult() []byte { return c.answer.result }

// LastFault returns the latest failure that the server or the network caused, or nil.
func (c *Call) LastFault() *fault.Failure { return c.record.lastFault }

// IsRecoverable reports whether the transport, and not the client, deals with the
// loss of the call's session.
func (c *Call) IsRecoverable() bool {
	return c.Tie.Session != nil && !c.Policy.NoRecovery && !c.Tie.Session.IsClosed()
}

// RecordFailure adds f to what is known of the call, and the call's facts to f.
func (c *Call) RecordFailure(f *fault.Failure) *fault.Failure {
	c.mayHaveRun = c.mayHaveRun || !f.NotRun
	f.Call = c.facts(c.mayHaveRun)
	return f
}

func (c *Call) facts(mayHaveRun bool) fault.Call {
	method := c.Request.Method()
	return fault.Call{
		Method: method, Subject: c.Request.Subject(), IsRead: mcp.IsRead(method),
		Attempts: c.record.Attempts, MayHaveRun: mayHaveRun,
	}
}

// Emit tells the observers of something that f has caused.
func (c *Call) Emit(kind EventKind, f *fault.Failure, wait time.Duration) {
	status := Status{Attempts: c.record.Attempts}
	if f != nil {
		status.Code, status.Header, status.Failure = f.Status, f.Header, f
	}
	c.Reporter.Event(c.Request, Event{Kind: kind, Status: status, Wait: wait})
}

// GiveUp tells the caller and the observers that the call has failed for good.
func (c *Call) GiveUp(f *fault.Failure) {
	c.Conclude(f)
	// A verdict is part of the protocol, and an abort is the client's own doing.
	if f.Cause != fault.CauseAborted && f.Cause != fault.CauseVerdict && !f.Superfluous {
		c.emitLoss(f)
	}
}

func (c *Call) emitLoss(f *fault.Failure) {
	if c.Request.Kind == request.Message && len(c.Request.Pending.All) == 0 {
		c.Emit(EventNotificationLost, f, 0)
	} else {
		c.Emit(EventFailure, f, 0)
	}
}

// Conclude is GiveUp without the event.
func (c *Call) Conclude(f *fault.Failure) {
	c.record.failed(f)
	if errors.Is(f.Err, context.Canceled) || f.Cause == fault.CauseAborted && errors.Is(f.Err, context.DeadlineExceeded) {
		c.record.end(EndedAbandoned)
	} else {
		c.record.end(EndedFailed)
	}
}

// ErrorResponses answers each open request with an error that describes f.
func (c *Call) ErrorResponses(f *fault.Failure) (responses [][]byte) {
	member := f.ErrorMember(c.Secrets())
	for _, id := range c.Request.Pending.Fail() {
		responses = append(responses, jsonrpc.NewError(id, member))
	}
	return responses
}

// Secrets returns what no error of the call may quote.
func (c *Call) Secrets() fault.Secrets {
	secrets := fault.Secrets{c.Tie.ClientID(), c.Tie.ServerID()}.WithRequest(c.Request.HTTP).WithForm(c.Request.Form)
	if c.sent != nil && c.sent.URL != nil {
		secrets = secrets.WithRequest(c.sent)
	}
	return secrets
}

// ResumeAbandoned serves a GET by which the client resumes a reply that it left, as
// go-sdk does when http.Client.Timeout strikes. It returns nil for any other GET.
func (c *Call) ResumeAbandoned() io.ReadCloser {
	found := c.Tie.AdoptAbandoned()
	if !found {
		return nil
	}
	c.record.adopt()
	c.running.start(c.Tie.Cursor().Generation)
	c.expectResume()
	c.StartStreaming()
	return &streamBody{call: c, failure: &fault.Failure{Cause: fault.CauseReply, Reason: "its reply was interrupted", Cut: true}}
}

// run sends an own call to its end, and discards the reply.
func (c *Call) run() *fault.Failure {
	defer c.End()
	mode := retrying
	if c.role == forBestEffort {
		mode = once
	}
	x, f := c.loop(c.Request.HTTP.Context(), nil, mode)
	if f == nil {
		x.Discard()
	}
	return f
}

func (c *Call) newAgent() *agent {
	template := c.Request.Template()
	return &agent{c.Path, c.Tie.Session, template, context.WithoutCancel(template.Context())}
}

// IsTransient reports whether f may pass if the request is sent again.
func (c *Call) IsTransient(ctx context.Context, f *fault.Failure) bool {
	check := c.Policy.CheckRetry
	switch {
	case f.Outlook != fault.AskPolicy:
		return f.Outlook != fault.Final
	case check != nil:
	case fault.IsPassing4xx(f.Status):
		return true
	default:
		check = retryablehttp.DefaultRetryPolicy
	}

	var resp *http.Response
	var err error
	if req := c.Request.HTTP; f.Cause == fault.CauseStatus {
		resp = NewResponse(req, f.Status, f.Header.Clone(), f.Body)
	} else {
		u := url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host, Path: req.URL.Path}
		err = &url.Error{Op: req.Method, URL: u.String(), Err: cmp.Or(f.Err, errors.New(f.Reason))}
	}
	retry, err := check(ctx, resp, err)
	return retry && err == nil
}
