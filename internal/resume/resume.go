// Package resume decides when to ask for the rest of a reply that has been cut, and for
// how long. It owns the resume timeout. It sends nothing.
//
// A silent resumed reply may be a slow tool, or a server that cannot replay. So resumes go on until
// the request has been silent for the resume timeout. That counts from the cut, or from the
// request's own last message. An attempt timeout runs on meanwhile, except while resumes fail.
// A resume that a gateway's idle timer cuts is no failure, and nor is a server's polling. Others
// are tried again within the retry window. A 401 is left to the client, which has the new token.
package resume

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/config"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
	"github.com/resilientmcp/resilientmcp/internal/sse"
)

const (
	// A silent reply may be a slow tool, or a server that cannot replay. One that has
	// shown any sign of being able to gets the longer time.
	resumeTimeout         = 10 * time.Minute
	unprovenResumeTimeout = time.Minute

	// TypeScript servers may replay what they have stored, which they do at once, and
	// then never send anything more on a resumed stream. So a silent one starts afresh.
	firstRestart = 5 * time.Second
	maxRestart   = time.Minute

	minResumeWait = 100 * time.Millisecond
	pollWait      = time.Second // It is for a server that ends streams early, and names no wait.
	maxResumeWait = 5 * time.Minute
)

var (
	errWaitTooLong = errors.New("the server has asked for too long a wait")
	errNoResume    = errors.New("there is to be no further resume")
)

// A Resumer gets the rest of a reply that has event ids.
type Resumer struct {
	policy *config.Policy
	record *report.Record

	retry     time.Duration // retry is the stream's latest retry field.
	canResume bool          // The server has sent a priming event, a retry field, or headers for a resume.
	accepted  bool          // It has done the last for this Resumer.

	// silentSince is the first cut, or the request's own last message after that.
	silentSince time.Time

	// heardAt is the first cut, or any message after that. It moves on by the time that
	// goes into resumes that fail, which is not the server's silence.
	heardAt time.Time

	current  resume
	restarts int             // restarts counts the resumes that were given up as silent.
	failures *retry.Schedule // failures is for the resumes that fail in a row, and nil between such runs.
}

// A resume is one GET for the rest of a reply.
type resume struct {
	began       time.Time
	from        string    // from is its Last-Event-ID.
	silentSince time.Time // silentSince is the Resumer's when it began.

	moved bool // It has brought an event id past from.
	spoke bool // It has brought a message of the request's own.
}

// New returns the Resumer of a reply that has not been cut.
func New(policy *config.Policy, record *report.Record) *Resumer {
	return &Resumer{policy: policy, record: record}
}

// WasCut reports whether the reply has been cut. It may be called on a nil Resumer.
func (r *Resumer) WasCut() bool { return r != nil && !r.silentSince.IsZero() }

// NoteMessage notes a message of the server's after a cut, which may be the request's own.
func (r *Resumer) NoteMessage(isOwn bool) {
	r.heardAt = time.Now()
	if isOwn {
		r.silentSince, r.current.spoke = r.heardAt, true
	}
}

// NotePosition notes an event that has an id or a retry field.
func (r *Resumer) NotePosition(ev *sse.Event) {
	r.retry = cmp.Or(ev.Retry, r.retry)
	r.canResume = r.canResume || ev.Retry > 0 || ev.HasID && len(ev.Data) == 0
	if !ev.HasID || !r.WasCut() {
		return
	}
	r.current.moved = ev.ID != r.current.from
	if !r.current.moved && len(ev.Data) > 0 {
		// The server has replayed what the client already had, which is no sign of life.
		r.silentSince, r.current.spoke = r.current.silentSince, false
	}
}

// NoteHeaders notes that the server has accepted a resume.
func (r *Resumer) NoteHeaders() { r.canResume, r.accepted = true, true }

// WasAccepted reports whether the server has accepted a resume. It may be called on a nil Resumer.
func (r *Resumer) WasAccepted() bool { return r != nil && r.accepted }

// Silence returns what another Resumer needs to go on with the same resume timeout.
func (r *Resumer) Silence() session.Silence {
	s := session.Silence{CanResume: r.canResume}
	if r.WasCut() {
		s.Lasted = time.Since(r.silentSince)
	}
	return s
}

// Inherit goes on from another Resumer's silence. The time between the two was the client's.
func (r *Resumer) Inherit(s session.Silence) {
	now := time.Now()
	r.silentSince, r.heardAt, r.canResume = now.Add(-s.Lasted), now, s.CanResume
}

// Discount takes out of the silence a time for which the client did not read.
func (r *Resumer) Discount(away time.Duration) {
	r.silentSince = r.silentSince.Add(away)
	r.current.silentSince = r.current.silentSince.Add(away)
	r.heardAt = r.heardAt.Add(away)
}

// attemptTimeLeft returns what is left of the attempt timeout, if there is one.
func (r *Resumer) attemptTimeLeft() (left time.Duration, ok bool) {
	timeout := r.policy.AttemptTimeout
	return timeout - time.Since(r.heardAt), timeout > 0 && r.WasCut()
}

// timeLeft returns how much longer the request may stay silent.
func (r *Resumer) timeLeft() time.Duration {
	timeout := r.policy.ResumeTimeout
	switch {
	case timeout > 0:
	case r.canResume:
		timeout = resumeTimeout
	default:
		timeout = unprovenResumeTimeout
	}
	return timeout - time.Since(r.silentSince)
}

func (r *Resumer) restartAfter() time.Duration {
	return min(firstRestart<<min(r.restarts, 4), maxRestart)
}

// Limit returns how long a resumed stream has for its next message, and why it then ends.
func (r *Resumer) Limit() (limit time.Duration, cause error) {
	limit, cause = r.restartAfter(), fault.ErrSilent
	if left, ok := r.attemptTimeLeft(); ok && left <= limit {
		// The response may have been stored while the server had the transport wait.
		limit, cause = max(left, min(r.policy.AttemptTimeout, firstRestart)), fault.ErrAttemptTimeout
	}
	if left := r.timeLeft(); left <= limit {
		limit, cause = left, fault.ErrResumeTimeout
	}
	return limit, cause
}

// Prepare waits until it is time to resume from an event id after f. If there is to be no
// resume, it returns the failure that is left: that of a broken reply, or of the context.
func (r *Resumer) Prepare(ctx context.Context, f *fault.Failure, from string) *fault.Failure {
	if left, ok := r.attemptTimeLeft(); ok && left <= 0 && !r.failed(f) {
		f = fault.Expired(fault.ErrAttemptTimeout)
	}
	err := errNoResume
	if !leavesNoHope(f) {
		err = r.wait(ctx, f)
	}
	switch {
	case err == nil && r.timeLeft() <= 0:
		return r.stop(fault.Expired(fault.ErrResumeTimeout))
	case errors.Is(err, errWaitTooLong):
		asked := *f
		asked.RetryAfter = max(r.retry, f.RetryAfter)
		return r.stop(&asked)
	case errors.Is(err, errNoResume):
		return r.stop(f)
	case err != nil:
		return fault.Interrupted(err)
	}
	r.current = resume{began: time.Now(), from: from, silentSince: r.silentSince}
	return nil
}

// leavesNoHope reports whether the rest of the reply cannot be had after f.
func leavesNoHope(f *fault.Failure) bool {
	switch {
	case f.Retry == fault.Final, errors.Is(f.Err, fault.ErrAttemptTimeout), errors.Is(f.Err, fault.ErrResumeTimeout):
		return true
	case f.Cause == fault.CauseStatus:
		// A 500 is Python's word for an unknown event id.
		return f.Status < http.StatusBadRequest || f.RefusesStream() || f.Status == http.StatusInternalServerError
	}
	return !f.IsCut && f.Cause != fault.CauseNetwork
}

func (r *Resumer) wait(ctx context.Context, f *fault.Failure) error {
	r.silentSince = cmp.Or(r.silentSince, time.Now())
	r.heardAt = cmp.Or(r.heardAt, time.Now())
	asked := max(r.retry, f.RetryAfter)
	if deadline, ok := ctx.Deadline(); asked > maxResumeWait || ok && asked >= time.Until(deadline) {
		return errWaitTooLong
	}

	// Only failures use up the window. Even those pass no queue: the request is
	// running, and is not sent again.
	wait := max(minResumeWait, asked)
	if r.failed(f) {
		pause := r.pauseAfter(f, asked)
		if pause.TooMany {
			return errNoResume
		}
		wait = pause.Wait
		r.heardAt = r.heardAt.Add(min(time.Since(r.current.began), time.Since(r.heardAt)) + wait)
	} else {
		r.failures = nil
	}
	switch {
	case errors.Is(f.Flaw, fault.ErrSilent):
		r.restarts++
	case r.current.moved && r.retry == 0:
		wait = max(wait, pollWait-time.Since(r.current.began))
	}
	r.record.Emit(report.EventReconnect, f, wait)
	return retry.Sleep(ctx, min(wait, r.timeLeft()))
}

// failed reports whether the resume that has ended in f was a failure. Servers and
// gateways also end streams on purpose.
func (r *Resumer) failed(f *fault.Failure) bool {
	last := r.current
	switch {
	case last.began.IsZero(), errors.Is(f.Flaw, fault.ErrSilent), f.IsIdleCut(time.Since(last.began)):
		return false
	case last.moved:
		return !last.spoke && !f.IsCut
	}
	return !f.IsOrderlyEnd() || r.retry == 0
}

func (r *Resumer) pauseAfter(f *fault.Failure, atLeast time.Duration) retry.Pause {
	if r.failures == nil {
		r.failures = retry.NewSchedule(&r.policy.Retry)
	}
	return r.failures.Next(f, atLeast)
}

// stop forgets the reply, and returns f as the broken reply that it leaves.
func (r *Resumer) stop(f *fault.Failure) *fault.Failure {
	resumed := !r.current.began.IsZero()
	*r = Resumer{policy: r.policy, record: r.record}
	if !resumed && f.Cause == fault.CauseReply {
		return f
	}
	return fault.OfResume(f)
}
