package stream

import (
	"errors"
	"net/http"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/reply"
)

// A reaction is what the listener does about the end of a connection.
type reaction uint8

const (
	reconnect    reaction = iota
	tryPlain              // Reconnect without the cursor, and keep it in reserve.
	backToCursor          // Reconnect with it, and stay with it.
	dropCursor
	neutralize // Ask this generation no more.
	handBack   // Only the client can log in, or follow a redirect.
	awaitSession
	checkSession // Reconnect, but the refusal may be a lost session's.
)

// A situation is what [react] needs to know of the listener.
type situation struct {
	worked          bool
	resumed         bool // The GET had a Last-Event-ID.
	triedPlain      bool // triedPlain is true if it stood in for one that had.
	cursorIsUseless bool // cursorIsUseless is true if resuming has brought nothing, and a plain GET might.
}

// react says what the listener does about a connection that has ended in f.
func react(f *fault.Failure, s situation) reaction {
	badRequest := f.Status == http.StatusBadRequest && f.Suspicion != fault.KnownRefusal
	refusal := f.RefusesStream() || errors.Is(f.Flaw, reply.ErrNotSSE)
	switch {
	case f.IsRefusedRedirect():
		return neutralize
	case f.IsChallenge() && !f.ReadsAsLoss(), f.Status/100 == 3 && !s.worked:
		return handBack
	case f.Status == http.StatusMethodNotAllowed:
		return neutralize
	case badRequest && s.triedPlain:
		return backToCursor
	case s.resumed && (badRequest || f.Status == http.StatusInternalServerError),
		f.Cause == fault.CauseReply && f.Retry == fault.Final: // A replay would fail in the same way.
		return dropCursor
	case s.cursorIsUseless:
		return tryPlain
	case f.ReadsAsLoss():
		return awaitSession
	case refusal && !s.worked:
		return neutralize
	case f.Suspicion == fault.Doubt:
		return checkSession
	}
	return reconnect
}
