package link

import (
	"context"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/config"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// BestEffortTimeout bounds a cancellation or a DELETE, which are not resent after a failure.
const BestEffortTimeout = 2 * time.Second

// A sender makes the transport's own requests, with the URL and headers of a client's. So no
// token is stored. It does not refer to that request, and any goroutine may use it.
type sender struct {
	attempt.Path
	link  *Link
	store *Store

	template *http.Request // Its context has the request's values, and never ends.
	params   string        // params go with each harmless request.
	began    session.Moment
}

// canRecover reports whether the transport, and not the client, deals with the loss of s, which may be nil.
func canRecover(policy *config.Policy, s *session.Session) bool {
	return !policy.NoRecovery && s != nil && !s.IsClosed()
}

// A manner says how hard one of the transport's own requests tries.
type manner struct {
	isLook   bool
	resends  bool // It is resent after a failure that may pass.
	seeks    bool // It is resent at once after a known refusal, which may be the wrong replica's.
	cleansUp bool // It goes even after the transport has been shut down.
}

// post sends one message to generation g.
func (s *sender) post(ctx context.Context, g *session.Generation, method, params string, how manner) *ownCall {
	return s.send(ctx, request.NewOwn(ctx, s.template, method, params), g, how)
}

// send takes a request for generation g, which may be nil, to its end. Its resends pass no
// queue, for it serves many calls and must not wait behind them.
func (s *sender) send(ctx context.Context, req *request.Request, g *session.Generation, how manner) *ownCall {
	c := &ownCall{Series: attempt.Series{Path: s.Path, Request: req, Record: report.New(s.Reporter, req)}, isLook: how.isLook}
	c.Binding.BindOwn(s.link.Session, g, req, s.began)
	c.witness = witness{series: &c.Series, link: s.link}
	if !how.cleansUp {
		var release context.CancelFunc
		ctx, release = s.Shutdown.Bound(ctx)
		defer release()
	}
	schedule := retry.NewSchedule(&s.Policy.Retry)
	for {
		f := c.attempt(ctx)
		c.failure = f
		if f == nil {
			return c
		}
		c.Record.Failed(c.Record.Add(f))
		var wait time.Duration
		switch {
		case f.Suspicion == fault.KnownRefusal && how.seeks && c.refusals < ReplicaTries:
			c.refusals++
		case f.Retry == fault.Immediate && c.Record.Attempts() <= ReplicaTries:
		case !how.resends, f.Cause == fault.CauseLost, f.Cause == fault.CauseResponse, !s.Policy.Retry.MayPass(ctx, req.HTTP, f):
			return c
		default:
			pause := schedule.Next(f, f.RetryAfter)
			if wait = pause.Wait; pause.TooMany || !retry.HasTime(ctx, time.Time{}, wait) {
				return c
			}
		}
		c.Record.Emit(report.EventResend, f, wait)
		_ = retry.Sleep(ctx, wait) // The next attempt reports an ended context.
		if !f.NotRun() && !f.LacksOnlyTrust() {
			req.Rename()
		}
	}
}

// cancel tells generation g to stop working on the requests with those ids.
func (s *sender) cancel(g *session.Generation, ids []string) {
	ctx, cancel := context.WithTimeout(s.template.Context(), BestEffortTimeout)
	defer cancel()
	for _, id := range ids {
		params := `{"requestId":` + id + `,"reason":"the client has given up on this attempt"}`
		s.post(ctx, g, mcp.Cancelled, params, manner{cleansUp: true, seeks: s.link.Session.LacksAffinity()})
	}
}

// delete ends g on the server.
func (s *sender) delete(g *session.Generation) {
	if g.ID == "" || s.Policy.POSTOnly {
		return
	}
	ctx, cancel := context.WithTimeout(s.template.Context(), BestEffortTimeout)
	defer cancel()
	req := &request.Request{HTTP: s.template.Clone(ctx), IsOwn: true, Kind: request.Delete}
	req.HTTP.Method = http.MethodDelete
	sent := s.send(ctx, req, g, manner{cleansUp: true, seeks: s.link.Session.LacksAffinity()})
	ReportDelete(&sent.Record, sent.failure)
}

// ReportDelete tells the observers if a DELETE that has ended in f may have left its session open.
// A server need not allow DELETE, and a lost session is as good as deleted.
func ReportDelete(record *report.Record, f *fault.Failure) {
	if f != nil && f.Status != http.StatusMethodNotAllowed && !f.ReadsAsLoss() {
		record.Emit(report.EventFailure, f, 0)
	}
}
