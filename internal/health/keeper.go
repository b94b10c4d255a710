// Package health looks after a session, and after a write that is about to go into trouble.
// It owns the harmless requests by which the transport asks the server, and the recovery of a
// session that proves to be lost. It never sends a client's request.
package health

import (
	"context"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// BestEffortTimeout bounds a cancellation or a DELETE, which are not resent after a failure.
const BestEffortTimeout = 2 * time.Second

// A Keeper asks the server on behalf of one client's request. It does not refer to that
// request, so it can outlive it and be used by several goroutines.
type Keeper struct {
	attempt.Path
	Flights  *Flights
	Sessions *session.Store
	Session  *session.Session // Session may be nil.

	// Template has the request's URL and headers. Its context has the request's values, and
	// never ends.
	Template *http.Request
	Params   string // Params go with each harmless request.
	began    session.Moment
}

// NewKeeper returns what looks after the session of a client's request.
func NewKeeper(s *attempt.Series, flights *Flights, sessions *session.Store) *Keeper {
	template := s.Request.Template()
	return &Keeper{
		Path: s.Path, Flights: flights, Sessions: sessions, Session: s.Binding.Session, began: s.Binding.Began(),
		Template: template.WithContext(context.WithoutCancel(template.Context())), Params: s.Request.SharedMeta(),
	}
}

// canRecover reports whether the transport, and not the client, deals with the loss of the session.
func (k *Keeper) canRecover() bool {
	return !k.Policy.NoRecovery && k.Session != nil && !k.Session.IsClosed()
}

// post sends one message to generation g.
func (k *Keeper) post(ctx context.Context, g *session.Generation, method, params string, how manner) *ownCall {
	return k.send(ctx, request.NewOwn(ctx, k.Template, method, params), g, how)
}

// Cancel tells generation g to stop working on the requests with those ids.
func (k *Keeper) Cancel(g *session.Generation, ids []string) {
	ctx, cancel := context.WithTimeout(k.Template.Context(), BestEffortTimeout)
	defer cancel()
	for _, id := range ids {
		params := `{"requestId":` + id + `,"reason":"the client has given up on this attempt"}`
		k.post(ctx, g, mcp.Cancelled, params, manner{seeks: k.Session.LacksAffinity()})
	}
}

// delete ends g on the server.
func (k *Keeper) delete(g *session.Generation) {
	if g.ID == "" || k.Policy.POSTOnly {
		return
	}
	ctx, cancel := context.WithTimeout(k.Template.Context(), BestEffortTimeout)
	defer cancel()
	req := &request.Request{HTTP: k.Template.Clone(ctx), IsOwn: true, Kind: request.Delete}
	req.HTTP.Method = http.MethodDelete
	sent := k.send(ctx, req, g, manner{seeks: k.Session.LacksAffinity()})
	ReportDelete(&sent.Record, sent.failure)
}

// ReportDelete tells the observers if a DELETE that has ended in f may have left its session open.
// A server need not allow DELETE, and a lost session is as good as deleted.
func ReportDelete(record *report.Record, f *fault.Failure) {
	if f != nil && f.Status() != http.StatusMethodNotAllowed && !f.ReadsAsLoss() {
		record.Emit(report.EventFailure, f, 0)
	}
}

// settle returns the current generation once any recovery is over, or nil without a session.
func (k *Keeper) settle(ctx context.Context) (*session.Generation, error) {
	if k.Session == nil {
		return nil, nil
	}
	return k.Session.Settle(ctx)
}
