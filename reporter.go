package resilientmcp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A reporter turns what calls do into the exported [Event], [Outcome] and [Report].
// It implements [report.Reporter].
type reporter struct {
	name             string
	observers        []func(context.Context, Event)
	requestObservers []func(context.Context, Report)
}

// Follows leaves out a subscription, which go-sdk issues with the context of Connect.
// A GET may yet prove to resume a request.
func (p *reporter) Follows(r *request.Request) bool {
	if r.Kind == request.Subscription || r.Kind == request.Delete {
		return false
	}
	return len(p.observers)+len(p.requestObservers) > 0 || trackerFrom(r.HTTP.Context()) != nil
}

func (p *reporter) Event(r *request.Request, e report.Event) {
	if len(p.observers) == 0 {
		return
	}
	event := Event{
		Kind: EventKind(e.Kind), Name: p.name, Host: r.HTTP.URL.Host, Method: r.Method(), Tool: r.Tool(),
		StatusCode: e.Code, Attempt: e.Attempts, Wait: e.Wait, MayHaveRun: e.MayHaveRun && r.Kind != request.GETStream,
	}
	switch {
	case e.Kind == report.EventRepair:
		event.Err = errors.New("resilientmcp: repaired a reply: " + e.Repair)
	case e.Kind != report.EventReconnect || !e.Failure.IsOrderlyEnd():
		event.Err = asPrintableError(e.Failure)
	}
	for _, observe := range p.observers {
		observe(r.HTTP.Context(), event)
	}
}

func (p *reporter) Progress(r *request.Request, s report.Status, mayHaveRunBefore bool) {
	innermost := trackerFrom(r.HTTP.Context())
	if innermost == nil || len(r.Pending.All) == 0 {
		return
	}
	outcome := Outcome{StatusCode: s.Code, Attempts: s.Attempts, MayHaveRun: s.MayHaveRun, RequestID: fault.RequestID(s.Header)}
	if f := s.Failure; f != nil {
		outcome.StatusCode, outcome.Attempts, outcome.RetryAfter = f.Status, f.Call.Attempts, f.RetryAfter
		outcome.Err = asError(f)
		outcome.onlyReads = f.Call.IsRead
	}
	writesRun := 0
	switch {
	case s.MayHaveRun == mayHaveRunBefore, !r.HasWrite():
	case s.MayHaveRun:
		writesRun = 1
	default:
		writesRun = -1
	}
	for t := innermost; t != nil; t = t.outer {
		t.record(outcome, writesRun)
	}
}

func (p *reporter) End(r *request.Request, s report.Status, how report.Ending, took time.Duration) {
	if len(p.requestObservers) == 0 || r.Kind == request.GETStream {
		return
	}
	ended := Report{
		Server: cmp.Or(p.name, r.HTTP.URL.Host), Method: r.Method(), Tool: r.Tool(),
		Duration: took, Attempts: s.Attempts, StatusCode: s.Code, Ending: Ending(how), MayHaveRun: s.MayHaveRun,
		RequestID: fault.RequestID(s.Header), Err: asPrintableError(s.Failure),
	}
	for _, observe := range p.requestObservers {
		observe(r.HTTP.Context(), ended)
	}
}
