package send

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A Record is what has happened to one call. All that the Reporter hears of the call
// goes through it.
type Record struct {
	reporter Reporter
	req      *request.Request
	began    time.Time // began is zero unless the Reporter follows the call's progress.

	status     Status
	lastFault  *fault.Failure
	mayHaveRun bool // mayHaveRun is true if any failed attempt may have run.
	gotError   bool // A response was a JSON-RPC error.
	ended      bool
}

// Attempts returns how many times the request has been sent.
func (r *Record) Attempts() int { return r.status.Attempts }

// LastFault returns the latest failure that the server or the network caused, or nil.
func (r *Record) LastFault() *fault.Failure { return r.lastFault }

// Add adds what f proves to what is known of the call, and returns f.
func (r *Record) Add(f *fault.Failure) *fault.Failure {
	r.mayHaveRun = r.mayHaveRun || !f.NotRun()
	return f
}

// Describe returns f with what an error says of the call.
func (r *Record) Describe(f *fault.Failure) *fault.Failure { return f.In(r.facts(r.mayHaveRun)) }

func (r *Record) facts(mayHaveRun bool) fault.Call {
	method := r.req.Method()
	return fault.Call{
		Method: method, Subject: r.req.Subject(), IsRead: mcp.IsRead(method),
		Attempts: r.Attempts(), MayHaveRun: mayHaveRun,
	}
}

// Emit tells the observers of something that f has caused.
func (r *Record) Emit(kind EventKind, f *fault.Failure, wait time.Duration) {
	status := Status{Attempts: r.Attempts()}
	if f != nil {
		status.Code, status.Header, status.Failure = f.Status(), f.Header(), r.Describe(f)
	}
	r.reporter.Event(r.req, Event{Kind: kind, Status: status, Wait: wait})
}

func (r *Record) emitLoss(f *fault.Failure) {
	if r.req.Kind == request.Message && len(r.req.Pending.All) == 0 {
		r.Emit(EventNotificationLost, f, 0)
	} else {
		r.Emit(EventFailure, f, 0)
	}
}

func (r *Record) emitRepair(what string) {
	r.reporter.Event(r.req, Event{Kind: EventRepair, Status: r.status, Repair: what})
}

// GiveUp tells the caller and the observers that the call has failed for good.
func (r *Record) GiveUp(f *fault.Failure) {
	r.Conclude(f)
	// An actionable status is part of the protocol, and an abort is the client's own doing.
	if f.Cause() != fault.CauseAborted && f.Cause() != fault.CauseActionable && !f.IsSuperfluous() {
		r.emitLoss(f)
	}
}

// Conclude is GiveUp without the event.
func (r *Record) Conclude(f *fault.Failure) {
	r.failed(f)
	if errors.Is(f.Err(), context.Canceled) || f.IsDeadline() {
		r.end(EndedAbandoned)
	} else {
		r.end(EndedFailed)
	}
}

// follow has the Reporter told of the call's progress and end, if it has any use for them.
func (r *Record) follow() {
	if r.reporter.Follows(r.req) {
		r.began = time.Now()
	}
}

func (r *Record) isFollowed() bool { return !r.began.IsZero() }

// sending notes the start of an attempt, or with resumed of a GET for the rest of its reply.
func (r *Record) sending(resumed bool) {
	if !resumed {
		r.status = Status{Attempts: r.Attempts() + 1}
	}
	r.status.Failure = nil
	r.publish(Status{Attempts: r.Attempts()})
}

// adopt notes that an earlier call has sent the request.
func (r *Record) adopt() { r.status.Attempts = 1 }

func (r *Record) noteResponse(isError bool) { r.gotError = r.gotError || isError }

func (r *Record) received(resp *http.Response) {
	r.status.Code, r.status.Header = resp.StatusCode, resp.Header
}

func (r *Record) failed(f *fault.Failure) {
	r.status.Failure = r.Describe(f)
	if f.Cause() != fault.CauseAborted {
		r.status.Code, r.status.Header = f.Status(), f.Header()
	}
	if f.Cause() != fault.CauseAborted && !errors.Is(f.Err(), fault.ErrResendsOver) {
		r.lastFault = f
	}
	r.publish(r.status)
}

func (r *Record) answered() {
	r.status.Failure = nil
	r.publish(r.status)
	if r.gotError {
		r.end(EndedError)
	} else {
		r.end(EndedAnswered)
	}
}

func (r *Record) publish(s Status) {
	if r.isFollowed() {
		r.reporter.Progress(r.req, s)
	}
}

// end reports the call, unless that has been done.
func (r *Record) end(how Ending) {
	if r.ended || !r.isFollowed() {
		return
	}
	r.ended = true
	r.reporter.End(r.req, r.status, how, time.Since(r.began))
}
