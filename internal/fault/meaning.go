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
	return f.Cause == CauseAborted && errors.Is(f.Err, context.DeadlineExceeded)
}

// IsChallenge reports whether the answer asks the client to log in.
func (f *Failure) IsChallenge() bool {
	return f.Status == http.StatusUnauthorized || f.Status == http.StatusForbidden && f.hasChallengeHeader()
}

// hasChallengeHeader also knows the name that Amazon's API Gateway gives the header.
func (f *Failure) hasChallengeHeader() bool {
	return f.Header.Get("WWW-Authenticate") != "" || f.Header.Get("X-Amzn-Remapped-WWW-Authenticate") != ""
}

// IsBotChallenge reports whether the answer is a 403 such as a CDN gives, and not the server.
func (f *Failure) IsBotChallenge() bool {
	return f.Status == http.StatusForbidden && f.RPC == nil && !f.hasChallengeHeader()
}

// IsUnusableReply reports whether a 2xx came whole, and without the response.
func (f *Failure) IsUnusableReply() bool { return f.Cause == CauseReply && f.Err == nil }

// IsPlainNotFound reports whether the answer is a 404 such as a proxy gives during a redeploy.
func (f *Failure) IsPlainNotFound() bool { return f.Status == http.StatusNotFound && f.RPC == nil }

// IsRefusedRedirect reports whether the answer is a redirect that must not be followed.
func (f *Failure) IsRefusedRedirect() bool { return f.Cause == CauseLocal && f.Status/100 == 3 }

// IsOrderlyEnd reports whether the server itself ended an event stream.
func (f *Failure) IsOrderlyEnd() bool { return f.IsCut && f.Err == nil }

// IsIdleCut reports whether a connection that lasted so long was ended by a
// gateway's idle timer, and not by a fault.
func (f *Failure) IsIdleCut(lasted time.Duration) bool {
	cut := f.IsCut || f.Cause == CauseNetwork && !f.notRun ||
		f.Status == http.StatusBadGateway || f.Status == http.StatusGatewayTimeout
	return cut && lasted >= 2*time.Second
}

// RefusesStream reports whether the status refuses a stream, and is not about a passing state.
// A 409 means that the server has yet to notice the end of the last one.
func (f *Failure) RefusesStream() bool {
	isBusy := IsPassing4xx(f.Status) || f.Status == http.StatusConflict
	return f.Status/100 == 4 && !isBusy || f.Status == http.StatusNotImplemented
}

// IsAnswer reports whether the server has dealt with the request, if only to reject it.
func (f *Failure) IsAnswer() bool {
	return f.Status/100 == 4 && !IsPassing4xx(f.Status) && !f.IsPlainNotFound()
}

// IsOutage reports whether a failure says that the whole endpoint is out of reach,
// and not that one method or one caller is in trouble.
func (f *Failure) IsOutage() bool {
	return f.Cause == CauseNetwork || IsTroubleStatus(f.Status) || f.IsPlainNotFound()
}

// IsTrouble reports whether a write that was sent now would be likely to meet an outage.
func (f *Failure) IsTrouble() bool {
	switch {
	case errors.Is(f.Err, ErrLookUnanswered), errors.Is(f.Flaw, ErrSilent), f.Cause == CauseActionable:
		return false
	case f.Cause == CauseNetwork:
		return f.Retry != Immediate // A graceful GOAWAY is routine.
	}
	return f.Cause == CauseReply && (f.IsCut || f.Err != nil) || f.IsOutage()
}
