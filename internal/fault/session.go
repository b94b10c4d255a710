package fault

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"

	"github.com/resilientmcp/resilientmcp/internal/jsonrpc"
)

// A refusal is an answer as a whole. With a code it is a JSON-RPC error, and
// without one it is plain text.
type refusal struct {
	status int
	code   int64
	text   string
}

// knownRefusals are written by code that runs before any handler. The table need
// not grow: a loss in other words raises doubt, and a check then finds it.
var knownRefusals = []refusal{
	{http.StatusNotFound, 0, "session not found"},                                // go-sdk
	{http.StatusNotFound, -32001, "Session not found"},                           // TypeScript's transport
	{http.StatusBadRequest, -32000, "Bad Request: No valid session ID provided"}, // TypeScript's example servers
	{http.StatusNotFound, -32600, "Session not found"},                           // Python
	{http.StatusUnauthorized, 0, "Unauthorized: Session not found"},              // Rust, up to 0.16
	{http.StatusNotFound, 0, "404 page not found"},                               // Go's router, and so Traefik
}

func (f *Failure) isKnownRefusal() bool {
	if f.RPC != nil {
		return f.RPC.Code != 0 && slices.Contains(knownRefusals, refusal{f.Status, f.RPC.Code, f.RPC.Message})
	}
	return slices.Contains(knownRefusals, refusal{f.Status, 0, string(bytes.TrimSpace(f.Body))})
}

// sessionWords is wide on purpose, for a match only raises doubt.
var sessionWords = regexp.MustCompile(`(?i)session|initiali[sz]`)

// SpeaksOfSession reports whether an error could be a server's way to say that it
// does not know the session. Invalid params are the request's own.
func SpeaksOfSession(e *jsonrpc.Error) bool {
	return e != nil && e.Code != jsonrpc.CodeInvalidParams && e.Code != Code &&
		(sessionWords.MatchString(e.Message) || sessionWords.Match(e.Data))
}

// ReadsAsLoss reports whether a failure looks like a lost session to a stream,
// which has no call at stake and so needs no proof.
func (f *Failure) ReadsAsLoss() bool {
	saysSo := f.Status == http.StatusNotFound || f.Status == http.StatusGone || f.MentionsSession()
	return f.Suspicion == KnownRefusal || f.Suspicion == Doubt && f.RefusesStream() && saysSo
}

// A Finding is what a check has shown of a session. A check is a harmless request
// under the session's id.
type Finding uint8

// The findings.
const (
	Unclear      Finding = iota // The check failed in its own way, or ran out of time.
	Answered                    // The session lives.
	RefusedAlike                // The check got the same answer as the request.
	Refused                     // The check got another answer that means a lost session.
	NoAffinity                  // Some checks were refused and some answered, so replicas disagree.
)

// Compare says what one check shows, given the failure that prompted it. The
// check's own failure is nil if it was answered.
func Compare(prompt, check *Failure) Finding {
	switch {
	case check == nil:
		return Answered
	case check.Suspicion == NoSuspicion:
		return Unclear
	case prompt.wording() == check.wording():
		return RefusedAlike
	case check.Suspicion == KnownRefusal, check.Status == http.StatusNotFound:
		return Refused
	}
	return Unclear
}

// Tally says what a series of checks shows after a known refusal.
func Tally(prompt *Failure, checks []*Failure) Finding {
	var answered, refused bool
	for _, check := range checks {
		finding := Compare(prompt, check)
		answered = answered || finding == Answered
		refused = refused || finding == Refused || finding == RefusedAlike
	}
	switch {
	case answered && refused:
		return NoAffinity
	case answered:
		return Answered
	case refused:
		return Refused
	}
	return Unclear
}

// MentionsSession reports whether the answer's body does. A router's 404 does not.
func (f *Failure) MentionsSession() bool { return sessionWords.Match(f.Body) }

// varying matches a word with a digit in it, for error pages carry times and ids,
// and the name of a method, for some refusals quote the request's.
var varying = regexp.MustCompile(`[\w-]*[0-9][\w-]*|\bping\b|\b(tools|prompts|resources|completion|logging|tasks|skills|notifications)(\\?/\w+)+`)

// wording returns what two answers must share to be alike: all but numbers and methods.
func (f *Failure) wording() refusal {
	if f.RPC != nil {
		return refusal{f.Status, f.RPC.Code, varying.ReplaceAllString(f.RPC.Message, "")}
	}
	return refusal{f.Status, 0, string(varying.ReplaceAll(f.Body, nil))}
}
