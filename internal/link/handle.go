package link

import (
	"context"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/attempt"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A Handle is one client request's use of its link. One goroutine at a time uses it.
type Handle struct {
	witness
	store    *Store
	hold     *hold     // hold has let the next attempt go, and is nil if that has not waited.
	resolver *resolver // resolver is nil until an answer suggests a lost session.
}

// NewHandle returns the Handle for a series. l is that of its session, or nil.
func NewHandle(s *attempt.Series, store *Store, l *Link) Handle {
	return Handle{witness: witness{series: s, link: l}, store: store}
}

// State returns that of the link.
func (h *Handle) State() State {
	if h.link == nil && !h.series.Endpoint.Health.IsFailing() {
		return Ready // That spares a healthy call the search for its caller.
	}
	return h.ensureLink().State()
}

func (h *Handle) ensureLink() *Link {
	if h.link == nil {
		h.link = h.store.ofCaller(h.series.Endpoint, h.series.Request.HTTP)
	}
	return h.link
}

// AwaitLook holds a write back while a harmless request goes first. It returns nil when the
// write may go, and else the failure of a write that has not been sent. The write has no use
// for a turn that comes after until, unless that is zero.
func (h *Handle) AwaitLook(ctx context.Context, until time.Time) *fault.Failure {
	h.hold = newHold(h.ensureLink())
	return h.hold.await(ctx, until, h.sender)
}

// AwaitRecovery returns nil once any recovery is over, unless the context ends first. If the
// recovery has failed, the old generation is worth another try.
func (h *Handle) AwaitRecovery(ctx context.Context) *fault.Failure {
	if r := h.link.recovery.Load(); r != nil {
		if _, err := r.job.wait(ctx); err != nil {
			return fault.Interrupted(err)
		}
	}
	return nil
}

// Sending notes that an attempt is about to go.
func (h *Handle) Sending() { h.sending() }

// ReportAnswer notes that the attempt has got a response which raises no doubt.
func (h *Handle) ReportAnswer() {
	if h.hold != nil {
		h.hold.noteAnswer()
	}
	h.answered()
	if s := h.series.Binding.Session; s != nil {
		s.Listening.Answers.Fire()
		h.link.brake.release()
	}
}

// ReportFailure notes that the attempt has ended in f.
func (h *Handle) ReportFailure(f *fault.Failure) {
	held := h.hold
	h.hold = nil
	if !h.counts(f) {
		return
	}
	h.failed(f, false)
	if f.IsTrouble() && h.series.Request.HasWrite() {
		h.series.Endpoint.Health.Trials.NoteFailedWrite(f.Status)
	}
	switch {
	case held == nil:
	case f.IsTrouble():
		held.noteTrouble()
	case isAnswer(f):
		held.noteAnswer()
	}
}

// ReportRedirect notes that the endpoint has sent the request on, which is all that some ever
// do. to is the link of the request's session at the new URL, or nil.
func (h *Handle) ReportRedirect(to *Link) {
	if to != nil && h.hold != nil {
		to.signs.Add() // The trouble concerns it too, and no look has reached it.
	}
	h.reached()
}

// ReportStream notes that the attempt has opened a listening stream, until closed is called.
func (h *Handle) ReportStream() (closed func()) {
	h.series.Endpoint.Health.Outage.NoteResponse(h.series.Latest.SentAt, false)
	if h.series.Binding.Session == nil {
		return func() {}
	}
	return h.link.contact.noteStream()
}

// ReportCut notes that the stream, which worked, has been cut. If it opens again at the first
// try, that was a gateway's idle timer, and the caller takes the report back with reopened.
func (h *Handle) ReportCut() (reopened func()) {
	health := &h.series.Endpoint.Health
	run, relieved := &health.Run, &health.Answers
	if l := h.session(); l != nil {
		l.sawOutage.Store(true)
		run, relieved = &l.signs, &l.relieved
	} else if h.series.Binding.Session != nil {
		return nil // The session has moved on.
	}
	cut := run.Add()
	return func() {
		run.TakeBack(cut)
		relieved.Fire()
	}
}

// Resolve finds out whether the session is lost, as f suggests, and has it recovered if so. It
// returns what f has proved to be, which raises no suspicion, and keeps its cause if it is the
// request's own. With resendable, it is safe to send the request again.
func (h *Handle) Resolve(ctx context.Context, f *fault.Failure, resendable bool) *fault.Failure {
	if h.resolver == nil {
		h.resolver = &resolver{sender: h.sender(), trigger: forRequest}
	}
	return h.resolver.resolve(ctx, suspect{Series: h.series, failure: f, resendable: resendable})
}

// RecoverIfLost asks the session of a listening stream whether it lives, and has it
// recovered if not. It reports whether generation g has answered.
func (h *Handle) RecoverIfLost(ctx context.Context, g *session.Generation) (lives bool) {
	r := &resolver{sender: h.sender(), trigger: forListening}
	// Ping is the cheapest question, but some servers answer it without a session.
	for _, method := range slices.Compact([]string{mcp.Ping, h.link.Session.Handshake.CheckMethod}) {
		if r.ask(ctx, method, func(*fault.Failure) {}).failure != nil || h.link.generation() != g {
			return false
		}
	}
	return true
}

// Relist brings the request's hints up to date. It returns the failure that has left them stale, or nil.
// A server that takes as long as a recovery may has failed the listing.
func (h *Handle) Relist(ctx context.Context) *fault.Failure {
	bounded, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	hints := h.series.Binding.Hints()
	f := h.sender().relist(bounded, h.series.Binding.Generation, hints)
	if f != nil && f.IsDeadline() && request.ContextError(ctx) == nil {
		hints.Forget()
		return nil
	}
	return f
}

// RelistInBackground is Relist for a server that is known to be there.
func (h *Handle) RelistInBackground() {
	s := h.sender()
	go s.relistBriefly(s.template.Context(), h.series.Binding.Generation, h.series.Binding.Hints())
}

// CanRecover reports whether the transport, and not the client, deals with the loss of the session.
func (h *Handle) CanRecover() bool { return canRecover(h.series.Policy, h.series.Binding.Session) }

// Cancel has the server told, in the background, to stop working on the request.
func (h *Handle) Cancel() {
	go h.sender().cancel(h.series.Binding.Generation, h.series.Request.Pending.OpenWireIDs())
}

// CloseSession ends the request's session for good, if it has one, and binds it to the last generation.
func (h *Handle) CloseSession() {
	if s := h.series.Binding.Session; s != nil {
		h.store.close(h.link)
		h.series.Binding.Generation = s.Current()
	}
}

// sender returns what makes the transport's own requests with the URL and headers of this one.
func (h *Handle) sender() *sender {
	s, template := h.series, h.series.Request.Template()
	return &sender{
		Path: s.Path, link: h.ensureLink(), store: h.store, began: s.Binding.Began,
		template: template.WithContext(context.WithoutCancel(template.Context())), params: s.Request.SharedMeta(),
	}
}
