package send

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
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

// A resumer gets the rest of a reply that has event ids.
type resumer struct {
	policy *Policy
	record *Record

	retry     time.Duration // retry is the stream's latest retry field.
	canResume bool          // The server has sent a priming event, a retry field, or headers for a resume.

	// silentSince is the first cut, or the request's own last message after that.
	silentSince  time.Time
	silentBefore time.Time // silentBefore is silentSince before the latest message, which may be a replay.

	began    time.Time     // began is when the current resume was sent.
	moved    bool          // moved is true if the current resume has moved the cursor.
	spoke    bool          // spoke is true if it has brought a message of the request's own.
	restarts int           // restarts counts the resumes that were given up as silent.
	stalled  time.Duration // stalled is how long those have waited since the last message.
	failures *schedule     // failures is for the resumes that fail in a row, and nil between such runs.
}

// wasCut reports whether the reply has been cut. It may be called on a nil resumer,
// as may noteOwnMessage.
func (r *resumer) wasCut() bool { return r != nil && !r.silentSince.IsZero() }

func (r *resumer) noteOwnMessage() {
	if r.wasCut() {
		r.silentBefore, r.silentSince = r.silentSince, time.Now()
		r.spoke, r.stalled = true, 0
	}
}

func (r *resumer) notePosition(ev *sse.Event, moved bool) {
	r.retry = cmp.Or(ev.Retry, r.retry)
	r.canResume = r.canResume || ev.Retry > 0 || ev.HasID && len(ev.Data) == 0
	r.moved = r.moved || moved
	if ev.HasID && !moved && len(ev.Data) > 0 && !r.silentBefore.IsZero() {
		r.silentSince = r.silentBefore
	}
	r.silentBefore = time.Time{}
}

func (r *resumer) noteHeaders() { r.canResume = true }

// discount takes out of the silence a time for which the client did not read.
func (r *resumer) discount(away time.Duration) { r.silentSince = r.silentSince.Add(away) }

// timeLeft returns how much longer the request may stay silent.
func (r *resumer) timeLeft() time.Duration {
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

func (r *resumer) restartAfter() time.Duration {
	return min(firstRestart<<min(r.restarts, 4), maxRestart)
}

// limit returns how long a resumed stream has for its next message, and why it then ends.
func (r *resumer) limit() (limit time.Duration, cause error) {
	limit, cause = r.restartAfter(), fault.ErrSilent
	if left := r.policy.AttemptTimeout - r.stalled; r.policy.AttemptTimeout > 0 && left <= limit {
		limit, cause = left, fault.ErrAttemptTimeout
	}
	if left := r.timeLeft(); left <= limit {
		limit, cause = left, fault.ErrResumeTimeout
	}
	return limit, cause
}

// prepare waits until it is time to resume after f. If there is to be no resume, it
// returns the failure that is left: that of a broken reply, or of the context.
func (r *resumer) prepare(ctx context.Context, f *fault.Failure) *fault.Failure {
	err := errNoResend
	if !f.RefusesResume() {
		err = r.wait(ctx, f)
	}
	switch {
	case err == nil && r.timeLeft() <= 0:
		return r.stop(fault.Expired(fault.ErrResumeTimeout))
	case errors.Is(err, errNoResend):
		return r.stop(f)
	case err != nil:
		return fault.Interrupted(err)
	}
	r.began, r.moved, r.spoke = time.Now(), false, false
	return nil
}

func (r *resumer) wait(ctx context.Context, f *fault.Failure) error {
	first := r.silentSince.IsZero()
	if first {
		r.silentSince = time.Now()
	}
	asked := max(r.retry, f.RetryAfter)
	if deadline, ok := ctx.Deadline(); asked > maxResumeWait || ok && asked >= time.Until(deadline) {
		f.RetryAfter = asked
		return errNoResend
	}

	wait, failed := minResumeWait, false
	switch {
	case errors.Is(f.Flaw, fault.ErrSilent):
		r.stalled += r.restartAfter()
		r.restarts++
	case first, r.spoke && r.moved, f.IsIdleCut(time.Since(r.began)), f.IsOrderlyEnd() && r.retry > 0:
	case f.Cut && r.moved:
		wait = cmp.Or(r.retry, pollWait)
	default:
		failed = true
	}

	// Servers and gateways end streams on purpose, so only failures use up the window.
	// Even those pass no queue: the request is running, and is not sent again.
	wait = max(wait, asked)
	if failed {
		pause := r.pauseAfter(f, asked)
		if pause.tooMany {
			return errNoResend
		}
		wait = pause.wait
	} else {
		r.failures = nil
	}
	r.record.Emit(EventReconnect, f, wait)
	return Sleep(ctx, min(wait, r.timeLeft()))
}

func (r *resumer) pauseAfter(f *fault.Failure, atLeast time.Duration) pause {
	if r.failures == nil {
		r.failures = &schedule{policy: r.policy}
	}
	return r.failures.next(f, atLeast)
}

// stop forgets the reply, and returns f as the broken reply that it leaves.
func (r *resumer) stop(f *fault.Failure) *fault.Failure {
	resumed := !r.began.IsZero()
	*r = resumer{policy: r.policy, record: r.record}
	if !resumed && f.Cause == fault.CauseReply {
		return f
	}
	broken := f.With(fault.AskPolicy)
	if f.Cause == fault.CauseReply {
		broken.Outlook = f.Outlook
	}
	broken.Cause, broken.RPC, broken.NotRun = fault.CauseReply, nil, false
	broken.Reason = "its reply was cut and could not be resumed: " + f.Reason
	return broken
}
