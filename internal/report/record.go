package report

import (
	"cmp"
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

	status         Status
	lastFault      *fault.Failure
	mayHaveRun     bool // mayHaveRun is true if any failed attempt may have run.
	unrefused      bool // unrefused is true if one of those was not even refused.
	mayHaveArrived bool // mayHaveArrived is true if one of those got no 4xx.
	publishedRun   bool // publishedRun is the MayHaveRun that the Reporter's Progress last got.
	gaveUp         bool
	hadEffect      bool // hadEffect is true if the request has been answered, or an equal one may have run.
	gotError       bool // A response was a JSON-RPC error.
	ended          bool
}

// New returns the record of a call for req.
func New(reporter Reporter, req *request.Request) Record { return Record{reporter: reporter, req: req} }

// MayHaveRun reports whether any failed attempt may have run.
func (r *Record) MayHaveRun() bool { return r.mayHaveRun }

// MayHaveArrived reports whether the server may have taken an attempt that has failed.
func (r *Record) MayHaveArrived() bool { return r.mayHaveArrived }

// LacksOnlyTrust reports whether the call would be known not to have run, were the gateways
// trusted.
func (r *Record) LacksOnlyTrust() bool { return r.mayHaveRun && !r.unrefused }

// Failure returns how the last attempt has ended, or nil if it has not failed.
func (r *Record) Failure() *fault.Failure { return r.status.Failure }

// Attempts returns how many times the request has been sent.
func (r *Record) Attempts() int { return r.status.Attempts }

// LastFault returns the latest failure that the server or the network caused, or nil.
func (r *Record) LastFault() *fault.Failure { return r.lastFault }

// Add adds what f proves to what is known of the call, and returns f.
func (r *Record) Add(f *fault.Failure) *fault.Failure {
	if !f.NotRun() {
		r.mayHaveRun = true
		r.mayHaveArrived = r.mayHaveArrived || f.Status/100 != 4
		r.unrefused = r.unrefused || !f.LacksOnlyTrust()
	}
	return f
}

// Describe returns f with what an error says of the call, unless it has that.
func (r *Record) Describe(f *fault.Failure) *fault.Failure {
	described, method := *f, r.req.Method()
	described.Call = cmp.Or(f.Call, fault.Call{
		Method: method, Subject: r.req.Subject(), IsRead: mcp.IsRead(method) && !r.req.HasWrite(),
		Attempts: r.Attempts(), MayHaveRun: r.mayHaveHadEffect(),
	})
	return &described
}

// mayHaveHadEffect is what a caller is told. It is MayHaveRun, and also true if the request is
// answered, or if it continues an operation or repeats a call that may have run.
func (r *Record) mayHaveHadEffect() bool {
	return r.mayHaveRun || r.hadEffect || r.req.ContinuesOperation()
}

// NoteRepeat notes that the request repeats a call that may have run.
func (r *Record) NoteRepeat() { r.hadEffect = true }

// Emit tells the observers of something that f has caused.
func (r *Record) Emit(kind EventKind, f *fault.Failure, wait time.Duration) {
	status := Status{Attempts: r.Attempts(), MayHaveRun: kind == EventUp || r.mayHaveHadEffect()}
	if f != nil {
		status.Code, status.Header, status.Failure = f.Status, f.Header, r.Describe(f)
	}
	r.reporter.Event(r.req, Event{Kind: kind, Status: status, Wait: wait})
}

// EmitLoss tells the observers that f has ended the call.
func (r *Record) EmitLoss(f *fault.Failure) {
	if r.req.Kind == request.Message && len(r.req.Pending.All) == 0 {
		r.Emit(EventNotificationLost, f, 0)
	} else {
		r.Emit(EventFailure, f, 0)
	}
}

// EmitRepair tells the observers what was wrong with a reply.
func (r *Record) EmitRepair(what string) {
	r.reporter.Event(r.req, Event{Kind: EventRepair, Status: r.status, Repair: what})
}

// GiveUp tells the caller and the observers that the call has failed for good, unless it has
// done so.
func (r *Record) GiveUp(f *fault.Failure) {
	if r.gaveUp {
		return
	}
	r.gaveUp = true
	r.Conclude(f)
	// An actionable status is part of the protocol, and an abort is the client's own doing.
	if f.Cause != fault.CauseAborted && f.Cause != fault.CauseActionable && !f.IsSuperfluous {
		r.EmitLoss(f)
	}
}

// Conclude is GiveUp without the event.
func (r *Record) Conclude(f *fault.Failure) {
	r.Failed(f)
	if errors.Is(f.Err, context.Canceled) || f.IsDeadline() {
		r.End(EndedAbandoned)
	} else {
		r.End(EndedFailed)
	}
}

// Follow has the Reporter told of the call's progress and end, if it has any use for them.
func (r *Record) Follow() {
	if r.reporter.Follows(r.req) {
		r.began = time.Now()
	}
}

// IsFollowed reports whether anybody hears of the call.
func (r *Record) IsFollowed() bool { return !r.began.IsZero() }

// Sending notes the start of an attempt, or with continues of another exchange of the last one.
func (r *Record) Sending(continues bool) {
	if !continues {
		r.status = Status{Attempts: r.Attempts() + 1}
	}
	r.status.Failure, r.status.MayHaveRun = nil, true
	r.publish(Status{Attempts: r.Attempts(), MayHaveRun: true})
}

// Adopt notes that an earlier call has sent the request.
func (r *Record) Adopt() { r.status.Attempts, r.status.MayHaveRun, r.mayHaveRun = 1, true, true }

// NoteResponse notes a JSON-RPC response.
func (r *Record) NoteResponse(isError bool) { r.gotError = r.gotError || isError }

// Received notes the head of a response.
func (r *Record) Received(status int, header http.Header) {
	r.status.Code, r.status.Header = status, header
}

// Failed notes that an attempt has ended in f.
func (r *Record) Failed(f *fault.Failure) {
	r.status.Failure, r.status.MayHaveRun = r.Describe(f), r.mayHaveHadEffect()
	if f.Cause != fault.CauseAborted {
		r.status.Code, r.status.Header = f.Status, f.Header
	}
	if f.Cause != fault.CauseAborted && !errors.Is(f.Err, fault.ErrResendsOver) {
		r.lastFault = f
	}
	r.publish(r.status)
}

// Answered notes that the server has answered all that the call asked.
func (r *Record) Answered() {
	r.status.Failure, r.status.MayHaveRun, r.hadEffect = nil, true, true
	r.publish(r.status)
	if r.gotError {
		r.End(EndedError)
	} else {
		r.End(EndedAnswered)
	}
}

// Redirected notes that the client gets a redirect with that status.
func (r *Record) Redirected(status int) {
	r.status.MayHaveRun = !fault.RedirectsUnrun(status) || r.mayHaveHadEffect()
	r.publish(r.status)
	r.End(EndedRedirected)
}

func (r *Record) publish(s Status) {
	if r.IsFollowed() {
		r.reporter.Progress(r.req, s, r.publishedRun)
		r.publishedRun = s.MayHaveRun
	}
}

// End reports the call, unless that has been done.
func (r *Record) End(how Ending) {
	if r.ended || !r.IsFollowed() {
		return
	}
	r.ended = true
	r.reporter.End(r.req, r.status, how, time.Since(r.began))
}
