package link

import (
	"math"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// lookTimeout is how long an attempt of a look may go unanswered. The server may be slow, or
// serve one request at a time, so the writes then go.
const lookTimeout = 2 * time.Second

// maxRecoveryPause bounds the pause that follows a recovery which has failed slowly.
const maxRecoveryPause = 2 * time.Second

// A look asks whether the server is there, for all the writes that its link holds. It sends
// pairs of harmless requests, since a live server may fail either method. The first pair goes
// at once, and later ones by its backoff. Retry-After delays none, for an outage may end sooner.
type look struct {
	writes  int                           // writes counts those that wait. The worker's lock guards it.
	trouble atomic.Pointer[fault.Failure] // trouble is the latest that it has met, a refusal of the session too.

	// These are set before done is closed.
	failure    *fault.Failure // failure is nil if writes may go.
	answered   bool
	challenged bool // challenged is true if the server has asked for a login instead.
	done       chan struct{}

	// Only the worker uses these.
	resolver
	bars      endpoint.Bars
	schedule  *retry.Schedule
	due       time.Time // due is when the next pair goes, and zero for the first.
	windowEnd time.Time
}

func newLook(s *sender, bars endpoint.Bars) *look {
	return &look{
		resolver: resolver{sender: s, trigger: forRequest, onWorker: true},
		bars:     bars, schedule: retry.NewSchedule(&s.Policy.Retry), done: make(chan struct{}),
	}
}

func (k *look) isOver() bool {
	select {
	case <-k.done:
		return true
	default:
		return false
	}
}

func (k *look) isAnswered() bool { return k.isOver() && k.answered }

func (k *look) end(f *fault.Failure) {
	k.failure = f
	close(k.done)
}

// advance sends the next pair when that is due, unless wake comes first.
func (k *look) advance(wake <-chan struct{}) {
	if !k.due.IsZero() && !k.awaitTurn(wake) {
		return
	}
	causes := k.link.causes(k.bars)
	if causes == 0 {
		k.end(nil)
		return
	}
	began := time.Now()
	f := k.sendPair(causes)
	switch {
	case f == nil, !f.IsUnrecovered && k.Endpoint.Health.Trials.Excuses(f.Status):
		k.end(nil)
	case f.IsChallenge(): // A recovery needs a login, which only the client can give.
		k.end(f)
	case f.IsUnrecovered: // The recovery has had resends of its own.
		k.backOff(f, time.Since(began))
	default:
		k.backOff(f, 0)
	}
}

// backOff plans the pair that follows trouble, or ends the look if its window is over. The time
// that has been spent counts against the window, and lengthens the pause.
func (k *look) backOff(f *fault.Failure, spent time.Duration) {
	pause, window := k.schedule.Next(f, min(spent, maxRecoveryPause)), k.link.window()
	length := k.Policy.Retry.Window + f.RetryAfter - spent
	if k.schedule.HasOwnEnd() {
		length = math.MaxInt64 / 4
	}
	k.windowEnd = window.Open(length)
	if pause.Stopped || !k.Policy.Retry.MayPass(k.template.Context(), k.template, f) {
		window.EndNow()
	}
	if k.link.stateBy(k.bars) == Down {
		k.end(f)
	}
	k.due = time.Now().Add(min(pause.Wait, time.Until(k.windowEnd)))
}

// awaitTurn waits for the look's backoff. While nobody is answered, the looks of all links then
// take turns, so that a server with many sessions is not flooded. It reports whether the next
// pair is to go.
func (k *look) awaitTurn(wake <-chan struct{}) bool {
	select {
	case <-time.After(time.Until(k.due)):
	case <-wake:
		return false
	}
	health := &k.Endpoint.Health
	answered := health.Answers.Next()
	if health.Run.Length() < k.bars.Endpoint {
		return true
	}
	turn, took := health.LookTurn()
	// A pair that is due at the window's end still goes, if its turn comes at once.
	windowEnd := time.After(max(time.Until(k.windowEnd), time.Millisecond))
	select {
	case turn <- struct{}{}:
		took()
	case <-answered:
	case <-windowEnd:
		if k.link.stateBy(k.bars) == Down {
			k.end(k.trouble.Load())
			return false
		}
	case <-wake:
		return false
	}
	return true
}

// sendPair returns the trouble that a pair of looks has met, or nil if the server is there.
func (k *look) sendPair(causes causes) (trouble *fault.Failure) {
	methods := []string{mcp.Ping, mcp.ListTools} // The cheap one goes first.
	if mcp.IsStateless(k.template.Header) {
		methods[0] = mcp.Discover
	}
	if causes&(sign|quietSpell) != 0 { // Some servers answer ping without a session.
		slices.Reverse(methods)
	}
	g := k.link.generation()
	for _, method := range methods {
		f := k.ask(k.template.Context(), method, k.trouble.Store).failure
		switch {
		case f == nil:
			k.answered = true
			k.Endpoint.Health.Trials.NoteAnsweredLook()
			return nil
		case k.link.generation() != g, f.Cause == fault.CauseLost: // The write is to meet a loss that is not mended.
			return nil
		case f.IsUnrecovered, f.IsTrouble() && k.Endpoint.Health.Trials.Confirms(f.Status): // A limiter may count a second.
			k.trouble.Store(f)
			return f
		case f.IsTrouble():
			trouble = f
			if !k.Endpoint.Health.Trials.Excuses(f.Status) {
				k.trouble.Store(f)
			}
		case f.Status == http.StatusInternalServerError:
			trouble = nil
		default:
			k.challenged = f.IsChallenge()
			return nil
		}
	}
	return trouble
}
