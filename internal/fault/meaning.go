package fault

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// This file says what a failure means for a login, a stream, a resume or the endpoint.

// IsDeadline reports whether the context's deadline has ended the attempt.
func (f *Failure) IsDeadline() bool {
	return f.cause == CauseAborted && errors.Is(f.err, context.DeadlineExceeded)
}

// IsChallenge reports whether the answer asks the client to log in.
func (f *Failure) IsChallenge() bool {
	return f.status == http.StatusUnauthorized || f.status == http.StatusForbidden && f.hasChallengeHeader()
}

// hasChallengeHeader also knows the name that Amazon's API Gateway gives the header.
func (f *Failure) hasChallengeHeader() bool {
	return f.header.Get("WWW-Authenticate") != "" || f.header.Get("X-Amzn-Remapped-WWW-Authenticate") != ""
}

// IsBotChallenge reports whether the answer is a 403 such as a CDN gives, and not the server.
func (f *Failure) IsBotChallenge() bool {
	return f.status == http.StatusForbidden && f.rpc == nil && !f.hasChallengeHeader()
}

// IsUnusableReply reports whether a 2xx came whole, and without the response.
func (f *Failure) IsUnusableReply() bool { return f.cause == CauseReply && f.err == nil }

// IsPlainNotFound reports whether the answer is a 404 such as a proxy gives during a redeploy.
func (f *Failure) IsPlainNotFound() bool { return f.status == http.StatusNotFound && f.rpc == nil }

// IsRefusedRedirect reports whether the answer is a redirect that must not be followed.
func (f *Failure) IsRefusedRedirect() bool { return f.cause == CauseLocal && f.status/100 == 3 }

// IsOrderlyEnd reports whether the server itself ended an event stream.
func (f *Failure) IsOrderlyEnd() bool { return f.cut && f.err == nil }

// IsIdleCut reports whether a connection that lasted so long was ended by a
// gateway's idle timer, and not by a fault.
func (f *Failure) IsIdleCut(lasted time.Duration) bool {
	cut := f.cut || f.cause == CauseNetwork && !f.notRun ||
		f.status == http.StatusBadGateway || f.status == http.StatusGatewayTimeout
	return cut && lasted >= 2*time.Second
}

// isBusy reports whether the status asks a stream to come back later. A 409 means
// that the server has yet to notice the end of the last one.
func (f *Failure) isBusy() bool {
	return IsPassing4xx(f.status) || f.status == http.StatusConflict
}

// RefusesStream reports whether the status refuses a stream, and is not about a passing state.
func (f *Failure) RefusesStream() bool {
	return f.status/100 == 4 && !f.isBusy() || f.status == http.StatusNotImplemented
}

// RefusesResume reports whether a failure leaves no hope for the rest of a reply.
func (f *Failure) RefusesResume() bool {
	switch {
	case f.retry == Final, errors.Is(f.err, ErrAttemptTimeout), errors.Is(f.err, ErrResumeTimeout):
		return true
	case f.cause == CauseStatus:
		// A 500 is Python's word for an unknown event id.
		return f.status <= http.StatusNotImplemented && !f.isBusy()
	}
	return !f.cut && f.cause != CauseNetwork
}

// IsAnswer reports whether the server has dealt with the request, if only to reject it.
func (f *Failure) IsAnswer() bool {
	return f.status/100 == 4 && !IsPassing4xx(f.status) && !f.IsPlainNotFound()
}

// IsOutage reports whether a failure says that the whole endpoint is out of reach,
// and not that one method or one caller is in trouble.
func (f *Failure) IsOutage() bool {
	return f.cause == CauseNetwork || IsTroubleStatus(f.status) || f.IsPlainNotFound()
}

// IsTrouble reports whether a write that was sent now would be likely to meet an outage.
func (f *Failure) IsTrouble() bool {
	switch {
	case errors.Is(f.err, ErrLookUnanswered), errors.Is(f.flaw, ErrSilent), f.cause == CauseActionable:
		return false
	case f.cause == CauseNetwork:
		return f.retry != Immediate // A graceful GOAWAY is routine.
	}
	return f.cause == CauseReply && (f.cut || f.err != nil) || f.IsOutage()
}
