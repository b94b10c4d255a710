package send

import (
	"context"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/health"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// bestEffortTimeout bounds a cancellation or a DELETE, which are not resent after a failure.
const bestEffortTimeout = 2 * time.Second

// An ownSender makes own calls with the URL and headers of a client's call. It does not
// refer to that call, so it can outlive it and be used by several goroutines.
type ownSender struct {
	Path
	session  *session.Session // session may be nil.
	began    session.Moment
	template *http.Request // Its context has the values of the call's, and never ends.
}

func newOwnSender(c *Call) *ownSender {
	template := c.Request.Template()
	template = template.WithContext(context.WithoutCancel(template.Context()))
	return &ownSender{c.Path, c.Binding.Session, c.Binding.Began(), template}
}

// NewKeeper returns what looks after the session of a client's call.
func NewKeeper(c *Call) *health.Keeper {
	sender := newOwnSender(c)
	return &health.Keeper{
		Sender: sender, Flights: &c.Memory.Flights, Retry: &c.Policy.Retry, Recovers: !c.Policy.NoRecovery,
		Endpoint: c.Endpoint, Sessions: &c.Memory.Sessions, Session: sender.session,
		Template: sender.template, Params: c.Request.SharedMeta(),
	}
}

func (s *ownSender) newCall(req *request.Request, role health.Role, g *session.Generation) *Call {
	c := newCall(s.Path, req, role)
	c.Binding.BindOwn(s.session, g, req, s.began)
	return c
}

// Post implements [health.Sender].
func (s *ownSender) Post(ctx context.Context, role health.Role, g *session.Generation, method, params string) health.Result {
	c := s.newCall(request.NewOwn(ctx, s.template, method, params), role, g)
	defer c.End()
	mode := retrying
	if role == health.ForBestEffort || role == health.ForLook {
		mode = once
	}
	x, f := c.loop(ctx, nil, mode)
	if f == nil {
		x.Discard()
	}
	return health.Result{Failure: f, Answer: c.Answer, Request: c.Request, Record: &c.Record, Lane: c.queue.lane(), SoughtReplica: c.replicaTries > 0}
}

// Delete implements [health.Sender].
func (s *ownSender) Delete(g *session.Generation) {
	req := request.New(s.template.Clone(s.template.Context()), 0)
	req.HTTP.Method, req.Kind = http.MethodDelete, request.Delete
	c := s.newCall(req, health.ForBestEffort, g)
	defer c.End()
	x := sendDelete(c)
	if x != nil {
		x.Release()
	}
}

// cancel tells generation g to stop working on the requests with those ids.
func (s *ownSender) cancel(g *session.Generation, ids []string) {
	ctx, cancel := context.WithTimeout(s.template.Context(), bestEffortTimeout)
	defer cancel()
	for _, id := range ids {
		params := `{"requestId":` + id + `,"reason":"the client has given up on this attempt"}`
		s.Post(ctx, health.ForBestEffort, g, mcp.Cancelled, params)
	}
}
