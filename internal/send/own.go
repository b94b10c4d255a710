package send

import (
	"context"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// bestEffortTimeout bounds a cancellation or a DELETE, which are not resent after a failure.
const bestEffortTimeout = 2 * time.Second

// A role says whom a call serves. All but the first are the transport's own calls,
// for whose replies no client waits.
type role uint8

const (
	forClient     role = iota
	forListener        // It has a lost session recovered, as a client's call would.
	forRestore         // It is a step of recovery.
	forCheck           // It asks whether a session lives.
	forTally           // It is one of several checks after a known refusal, and seeks no other replica.
	forBestEffort      // It tells the server something, in one attempt.
)

// checksSession reports whether the call picks its generation, and may have it replaced.
func (r role) checksSession() bool { return r == forClient || r == forListener }

// trigger returns the reason for which the call would start a recovery.
func (r role) trigger() session.Trigger {
	if r == forListener {
		return session.ForListening
	}
	return session.ForRequest
}

// An agent makes own calls with the URL and headers of a client's call. It does not
// refer to that call, so it can outlive it and be used by several goroutines.
type agent struct {
	Path
	session  *session.Session // session may be nil.
	began    session.CookieVersion
	template *http.Request
	ctx      context.Context // ctx has the values of the call's, and never ends.
}

// newCall returns a call that POSTs one message to generation g.
func (a *agent) newCall(ctx context.Context, role role, g *session.Generation, method, params string) *Call {
	return a.bind(request.NewOwn(ctx, a.template, method, params), role, g)
}

func (a *agent) bind(req *request.Request, role role, g *session.Generation) *Call {
	c := newCall(a.Path, req, role)
	c.Binding.BindOwn(a.session, g, req, a.began)
	return c
}

// cancel tells generation g to stop working on the requests with those ids.
func (a *agent) cancel(g *session.Generation, ids []string) {
	ctx, cancel := context.WithTimeout(a.ctx, bestEffortTimeout)
	defer cancel()
	for _, id := range ids {
		params := `{"requestId":` + id + `,"reason":"the client has given up on this attempt"}`
		a.newCall(ctx, forBestEffort, g, mcp.Cancelled, params).run()
	}
}

// discard deletes a session that recovery opened and no client will use.
func (a *agent) discard(g *session.Generation) {
	req := request.New(a.template.Clone(a.ctx), 0)
	req.HTTP.Method, req.Kind = http.MethodDelete, request.Delete
	c := a.bind(req, forBestEffort, g)
	defer c.End()
	x := c.sendDelete()
	if x != nil {
		x.Release()
	}
}
