package link

import (
	"context"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// A hold is one write's wait for its link, and what the endpoint learns from it.
type hold struct {
	link *Link

	// These are as they were when the write was held.
	causes causes
	bars   endpoint.Bars
	quiet  time.Duration

	trialOf *fault.Failure // trialOf is the failure of its looks, if the write goes all the same.
}

func newHold(l *Link) *hold {
	bars := l.Endpoint.Health.Bars()
	return &hold{link: l, bars: bars, causes: l.causes(bars), quiet: l.contact.quietUntil(time.Now())}
}

// await returns nil when the write may go, and else the failure of a write that has not been sent.
func (h *hold) await(ctx context.Context, until time.Time, sender func() *sender) *fault.Failure {
	l, g := h.link, h.link.generation()
	limits := newLimits(ctx, until)
	stagger, leave := l.Endpoint.Health.Hold()
	last, f := h.awaitLook(ctx, limits, sender)
	metTrouble := last.trouble.Load() != nil
	if f == nil && last.isAnswered() && l.causes(h.bars)&sign != 0 { // That look was sent before the latest sign.
		last, f = h.awaitLook(ctx, limits, sender)
		metTrouble = metTrouble || last.trouble.Load() != nil
	}
	leave()

	switch {
	case f != nil, h.trialOf != nil:
		return f
	case !metTrouble && !l.isReplaced(g):
		if last.isOver() && last.challenged { // It has not reached the session, which may be gone.
			h.causes &^= quietSpell
		}
		h.noteNeedless()
		return nil
	case !limits.end.IsZero():
		stagger = min(stagger, time.Until(limits.end)/2)
	}
	if err := retry.Sleep(ctx, stagger); err != nil {
		return fault.Interrupted(err)
	}
	return nil
}

// limits are what a write's deadline means for its wait. Without a deadline they are zero.
type limits struct {
	end        time.Time
	halfway    <-chan time.Time // The server may just be slow, so the write then goes unless its look has met trouble.
	lastChance <-chan time.Time // The write then fails in its own words.
}

func newLimits(ctx context.Context, until time.Time) limits {
	end, ok := ctx.Deadline()
	if !until.IsZero() && (!ok || until.Before(end)) {
		end = until
	} else if !ok {
		return limits{}
	}
	return limits{end, time.After(time.Until(end) / 2), time.After(time.Until(retry.Latest(ctx, until)))}
}

// awaitLook waits until one look is over, or the write needs it no more.
func (h *hold) awaitLook(ctx context.Context, limits limits, sender func() *sender) (*look, *fault.Failure) {
	s := sender()
	shared, leave := h.link.worker.joinLook(func() *look { return newLook(s, h.bars) })
	defer leave()
	for {
		causes, changed := h.link.watch(h.bars)
		if causes == 0 {
			return shared, nil
		}
		select {
		case <-changed:
		case <-shared.done:
			if shared.Shutdown != s.Shutdown && shared.Shutdown.IsStopped() { // It was another transport's.
				return h.awaitLook(ctx, limits, sender)
			}
			return shared, h.after(shared.failure)
		case <-limits.halfway:
			if h.goesHalfway(shared.trouble.Load(), &s.Policy.Retry) {
				return shared, nil
			}
		case <-limits.lastChance:
			if trouble := shared.trouble.Load(); trouble != nil {
				return shared, fault.OfLook(trouble)
			}
			return shared, nil
		case <-ctx.Done():
			return shared, fault.Interrupted(ctx.Err())
		}
	}
}

// goesHalfway reports whether the write goes when half of its time is gone. A look cannot start
// during a recovery. A user's own BackOff may outlast every deadline, and must leave room for a trial.
func (h *hold) goesHalfway(trouble *fault.Failure, policy *retry.Policy) bool {
	if trouble == nil {
		return h.link.State() != Recovering
	}
	return policy.NewBackOff != nil && h.link.window().Age() >= policy.Window && h.after(trouble) == nil
}

// after returns what a look that has ended in f means for the write.
func (h *hold) after(f *fault.Failure) *fault.Failure {
	if f == nil {
		return nil
	}
	// Looks are hard to doubt if they have found the session lost.
	if !f.IsChallenge() && h.link.Endpoint.Health.Trials.Claim(f.Status, !f.IsUnrecovered) {
		h.trialOf = f
		return nil
	}
	return fault.OfLook(f)
}

// noteNeedless raises the bar for whatever has caused the hold.
func (h *hold) noteNeedless() {
	health := &h.link.Endpoint.Health
	if h.causes&endpointRun != 0 {
		health.Threshold.Double(h.bars.Endpoint)
	}
	if h.causes&sessionRun != 0 {
		health.SessionThreshold.Double(h.bars.Session)
	}
	if h.causes&quietSpell != 0 {
		health.Spells.NoteOutlived(h.quiet)
	}
}

// noteTrouble notes that the write has met trouble all the same, so that its look has foretold nothing.
func (h *hold) noteTrouble() {
	if h.trialOf != nil {
		h.link.Endpoint.Health.Trials.NoteTrial(h.trialOf.Status, false)
		return
	}
	h.causes &^= quietSpell // The session may not have outlived it.
	h.noteNeedless()
}

// noteAnswer notes that the write has been answered.
func (h *hold) noteAnswer() {
	if h.trialOf != nil {
		h.link.Endpoint.Health.Trials.NoteTrial(h.trialOf.Status, true)
	}
}
