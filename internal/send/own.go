package send

import (
	"context"
	"net/http"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A role says whom a call serves. All but the first are the transport's own calls,
// for whose replies no client waits.
type role uint8

const (
	forClient   role = iota
	forListener      // It has a lost session recovered, as a client's call would.
	forRestore       // It is a step of recovery.
	forCheck         // It asks whether a session lives.
	forTally         // It asks so too, and takes the first replica's word.
	forCourtesy      // It tells the server something, in one attempt.
)

// checksSession reports whether the call picks its generation, and may have it replaced.
func (r role) checksSession() bool { return r == forClient || r == forListener }

// An agent makes own calls with the URL and headers of a client's call. It does not
// refer to that call, so it can outlive it and be used by several goroutines.
type agent struct {
	Path
	session  *session.Session // It may be nil.
	template *http.Request
	ctx      context.Context // It has the values of the call's, and never ends.
}

func (c *Call) newAgent() *agent {
	template := c.Request.Template()
	return &agent{c.Path, c.Tie.Session, template, context.WithoutCancel(template.Context())}
}

// newCall returns a call that POSTs one message to generation g.
func (a *agent) newCall(ctx context.Context, role role, g *session.Generation, method, params string) *Call {
	return a.bind(request.NewOwn(ctx, a.template, method, params), role, g)
}

func (a *agent) bind(req *request.Request, role role, g *session.Generation) *Call {
	c := &Call{Path: a.Path, Request: req, role: role}
	c.Tie.BindOwn(a.session, g, req)
	return c
}

// run sends an own call to its end, and discards the reply.
func (c *Call) run() *fault.Failure {
	defer c.End()
	x, f := c.loop(c.Request.HTTP.Context(), nil, c.role == forCourtesy)
	if f == nil {
		x.Discard()
	}
	return f
}

// discard deletes a session that recovery opened and no client will use.
func (a *agent) discard(g *session.Generation) {
	req := request.New(a.template.Clone(a.ctx), 0)
	req.HTTP.Method, req.Kind = http.MethodDelete, request.Delete
	c := a.bind(req, forCourtesy, g)
	defer c.End()
	if x := c.sendDelete(); x != nil {
		x.Release()
	}
}

// EndSession serves the client's DELETE. It returns the server's answer if that is
// a 2xx or a redirect, and else nil. The answer's body is of no use.
func (c *Call) EndSession() *Exchange {
	if s := c.Tie.Session; s != nil {
		c.Tie.Generation = c.Sessions.Close(s)
	}
	return c.sendDelete()
}

func (c *Call) sendDelete() *Exchange {
	if c.Tie.ServerID() == "" || c.Policy.POSTOnly {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Request.HTTP.Context(), courtesyTimeout)
	defer cancel()
	x, f := c.SendOnce(ctx)
	// A server need not allow DELETE, and a lost session is as good as deleted.
	if f != nil && f.Status != http.StatusMethodNotAllowed && !f.ReadsAsLoss() {
		c.Emit(EventFailure, f, 0)
	}
	return x
}

// RecoverIfLost asks the session of a listening stream whether it lives, and has it
// recovered if not. It reports whether the session has answered as it is.
func (c *Call) RecoverIfLost(ctx context.Context) (lives bool) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout+recoveryTimeout)
	defer cancel()
	a := c.newAgent()
	// Ping is the cheapest question, but some servers answer it without a session.
	for _, method := range slices.Compact([]string{mcp.Ping, a.session.Handshake.CheckMethod}) {
		own := a.newCall(ctx, forListener, nil, method, "")
		if own.run() != nil || own.Tie.Generation != c.Tie.Generation {
			return false
		}
	}
	return true
}
