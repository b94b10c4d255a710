package fault

import (
	"errors"
	"net/http"
	"regexp"
)

// This file holds all the evidence that a request did not run. A write is resent on no other.

// NotRun reports whether there is proof that the attempt did not run.
func (f *Failure) NotRun() bool { return f.notRun }

// LacksOnlyTrust reports whether the answer would be proof, were the gateways trusted.
func (f *Failure) LacksOnlyTrust() bool { return f.lacksOnlyTrust }

// asUnsent returns f as the failure of a request that the base transport was never given.
func asUnsent(f *Failure) *Failure {
	unsent := *f
	unsent.notRun, unsent.Call = true, Call{}
	return &unsent
}

// Interrupted is the failure of a call that err ended while no attempt was under way.
func Interrupted(err error) *Failure { return asUnsent(Aborted(err)) }

// NotSent is the failure of a request that the transport keeps back. The cause may be nil.
func NotSent(reason string, cause error) *Failure {
	return asUnsent(&Failure{Cause: CauseLocal, Reason: reason, Err: cause, Retry: Final})
}

// NotNeeded is NotSent for a message whose loss costs nothing.
func NotNeeded(reason string) *Failure {
	f := NotSent(reason, nil)
	f.IsSuperfluous = true
	return f
}

// RedirectsUnrun reports whether a redirect asks for the same request again, elsewhere.
func RedirectsUnrun(status int) bool {
	return status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}

// proveByConnection notes whether an error shows that the request reached no server.
func (f *Failure) proveByConnection(err error, trace Trace) {
	var unsent *NotSentError
	f.notRun = trace.Unconnected || errors.As(err, &unsent) || errors.Is(err, ErrSessionEnded) || f.Retry == Immediate && wasTurnedAway(err, trace)
}

// turnedAway matches what an HTTP/2 connection that is winding down says of a request
// that it did not take. REFUSED_STREAM is not among them: HAProxy sends that after it has
// forwarded the request. net/http exports no type for these errors. Should a text change,
// such a request fails as one that may have run.
var turnedAway = regexp.MustCompile(`graceful shutdown GOAWAY|cannot rewind body after connection loss` +
	`|http2: client conn (not usable|could not be established)`)

func wasTurnedAway(err error, trace Trace) bool {
	return trace.Dialed && trace.Writes <= 1 && turnedAway.MatchString(err.Error())
}

// proveByAnswer notes whether an answer was written before any handler ran.
//
// A gateway that fails over may have delivered the request to one server before it got this
// answer from another, or found none left. So most refusals speak only of the last try, and
// are proof only if the user has said that no gateway does that.
func (f *Failure) proveByAnswer(q Question, a Answer, marks handlerMarks) {
	var refusedLastTry bool
	switch {
	case marks.message:
	case marks.ownID:
		refusedLastTry = a.Status == http.StatusTooManyRequests && a.Header.Get("Retry-After") != ""
	case isTurnedAwayAtTheDoor(a.Status), RedirectsUnrun(a.Status), f.IsChallenge() && f.hasChallengeHeader():
		f.notRun = true
	default:
		refusedLastTry = f.Suspicion == KnownRefusal || f.RPC == nil && q.Gateways.sayNotForwarded(a)
	}
	if refusedLastTry {
		f.notRun, f.lacksOnlyTrust = q.Gateways.Trusted, !q.Gateways.Trusted
	}
}

// isTurnedAwayAtTheDoor reports whether a status is defined as a refusal to process the request.
func isTurnedAwayAtTheDoor(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusMisdirectedRequest || status == http.StatusTooEarly
}
