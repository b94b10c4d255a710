package health

import (
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// This file says which outcomes are signs of trouble, and which end one.

// InTrouble reports whether a write to an endpoint, in a session that may be nil,
// should wait for a look.
func InTrouble(e *endpoint.Endpoint, s *session.Session) bool {
	return e.Trouble.Holds() || s != nil && (s.Current().Trouble.Holds() || s.Contact.IsStale() && !s.LacksAffinity())
}

// troubleOf returns the state of generation g, or if that is nil of the endpoint.
func troubleOf(e *endpoint.Endpoint, g *session.Generation) *endpoint.Trouble {
	if g != nil {
		return &g.Trouble
	}
	return &e.Trouble
}

// A Witness turns what becomes of one attempt into signs of trouble, or their end.
type Witness struct {
	endpoint   *endpoint.Endpoint
	session    *session.Session
	generation *session.Generation
	req        *request.Request

	// An answer refutes only the signs that there were when its request was sent.
	atEndpoint, inSession endpoint.SignCount
}

// NewWitness returns the Witness of an attempt at req that is about to be sent.
func NewWitness(e *endpoint.Endpoint, b *session.Binding, req *request.Request) Witness {
	w := Witness{endpoint: e, session: b.Session, generation: b.Generation(), req: req, atEndpoint: e.Trouble.Count()}
	if w.generation != nil {
		w.inSession = w.generation.Trouble.Count()
	}
	return w
}

// Answered notes that the server has sent a response that raises no doubt.
func (w *Witness) Answered() {
	w.endpoint.Trouble.Refute(w.atEndpoint)
	if w.generation != nil {
		w.generation.Trouble.Refute(w.inSession)
		w.generation.Refusals.Answered(w.req)
	}
	if w.session != nil {
		w.session.Contact.Note()
	}
	if w.req.HasWrite() {
		troubleOf(w.endpoint, w.generation).Trials.NoteAnsweredWrite()
	}
}

// Redirected notes that the endpoint has sent the request on, which is all that some ever do.
func (w *Witness) Redirected() { w.endpoint.Trouble.Refute(w.atEndpoint) }

// Failed notes that the attempt has ended in f.
func (w *Witness) Failed(f *fault.Failure) {
	kind, suspicion := w.req.Kind, f.Suspicion()
	switch {
	case kind == request.OAuth, kind == request.Delete, kind == request.GETStream && f.Status() != 0:
	case suspicion == fault.KnownRefusal && w.session.LacksAffinity():
		// A look would only take the turn of the replica that has the session.
	case f.IsTrouble():
		w.NoteTrouble()
	case suspicion != fault.NoSuspicion && w.generation != nil:
		w.generation.Trouble.Note()
	case f.IsAnswer() && f.RPC() != nil && f.Status() != http.StatusUnauthorized && suspicion == fault.NoSuspicion:
		w.Answered()
		return
	}
	if w.req.HasWrite() && f.Cause() != fault.CauseAborted {
		troubleOf(w.endpoint, w.generation).Trials.NoteFailedWrite(f.Status())
	}
}

// NoteTrouble notes a sign that concerns both the endpoint and the session.
func (w *Witness) NoteTrouble() {
	w.endpoint.Trouble.Note()
	if w.generation != nil {
		w.generation.Trouble.Note()
	}
}
