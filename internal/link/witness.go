package link

import (
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A witness tells a link and its endpoint what becomes of the attempts at one request.
type witness struct {
	series *attempt.Series
	link   *Link // link may be nil if there is no session.

	// An answer ends only the trouble that there was when its request was sent.
	atEndpoint endpoint.Mark
	inSession  marks
}

// sending notes that an attempt is about to go.
func (w *witness) sending() {
	w.atEndpoint = w.series.Endpoint.Health.Run.Mark()
	if w.link != nil {
		w.inSession = w.link.marks()
	}
}

// session returns the link if the attempt went to the current generation of a session, or else nil.
func (w *witness) session() *Link {
	if g := w.series.Binding.Generation; g == nil || g != w.link.generation() {
		return nil
	}
	return w.link
}

// reached notes that the endpoint has dealt with the request.
func (w *witness) reached() {
	health, sent := &w.series.Endpoint.Health, w.series.Latest.SentAt
	health.Answered(w.atEndpoint, sent)
	if health.Outage.NoteResponse(sent, true) {
		w.series.Record.Emit(report.EventUp, nil, 0)
	}
}

// noteOutage tells the observers when f shows the endpoint to be down. A server that refuses
// a session is there.
func (w *witness) noteOutage(f *fault.Failure) {
	outage := &w.series.Endpoint.Health.Outage
	refusesSession := f.Suspicion != fault.NoSuspicion && f.Status < 500 && f.MentionsSession()
	switch {
	case f.IsTrouble() && !refusesSession:
		if outage.NoteTrouble() {
			w.series.Record.Emit(report.EventDown, w.series.Record.Add(f), 0)
		}
	case refusesSession, f.Status != 0 && !f.IsPlainNotFound(): // A router gives that to a handshake too.
		outage.NoteResponse(w.series.Latest.SentAt, false)
	}
}

// answered notes a response that raises no doubt.
func (w *witness) answered() {
	if l := w.session(); l != nil {
		sent := w.series.Latest.SentAt
		l.Endpoint.Health.Spells.NoteOutlived(l.contact.quietUntil(sent))
		l.relieve(w.inSession, sent)
		w.series.Binding.Generation.Refusals.Answered(w.series.Request)
	}
	w.reached()
}

// counts reports whether the failure of the attempt says anything of the server's health.
func (w *witness) counts(f *fault.Failure) bool {
	switch kind := w.series.Request.Kind; {
	case w.series.Latest.SentAt.IsZero(), kind == request.OAuth, kind == request.Delete, kind == request.GETStream:
		return false
	case f.Suspicion == fault.KnownRefusal:
		// Without affinity, a look would only take the turn of the replica that has the session.
		return !w.series.Binding.Session.LacksAffinity()
	}
	return true
}

// isAnswer reports whether f is the server's own word on the request, and raises no doubt.
func isAnswer(f *fault.Failure) bool {
	return f.IsAnswer() && f.RPC != nil && f.Status != http.StatusUnauthorized && f.Suspicion == fault.NoSuspicion
}

// failed notes a failure that counts. A look's trouble is no news to the endpoint, but shows
// that the session is in trouble, whoever else is answered.
func (w *witness) failed(f *fault.Failure, isLook bool) {
	if isAnswer(f) {
		w.answered()
		return
	}
	w.noteOutage(f)
	health, l := &w.series.Endpoint.Health, w.session()
	if f.IsTrouble() && !isLook {
		health.Run.Add()
	}
	if l == nil {
		return
	}
	if f.Suspicion != fault.NoSuspicion {
		l.signs.Add()
	} else if f.IsTrouble() {
		l.sawOutage.Store(true)
	}
	if f.IsTrouble() && !isLook {
		l.run.Add()
	} else if f.IsTrouble() && !health.Trials.Excuses(f.Status) {
		l.run.LiftTo(health.SessionThreshold.Value())
	}
}
