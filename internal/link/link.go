// Package link knows whether the server is there, for a session or, without one, for a caller.
// Calls report what their attempts have met, and await their turn. It never sends a client's request.
//
//	Ready ──cause──▶ Suspect ──answer──▶ Ready
//	                    ├──loss──▶ Recovering ──▶ Ready, in the next generation
//	                    └──window over──▶ Down ──answer──▶ Ready
//
// A write that goes into an outage gets a 502, and nobody can then tell whether it ran. So unless
// its link is ready, a write is held while a harmless request goes first: the look. That helps
// only while nothing is being answered. On a server that refuses a share of its requests, looks
// and the bursts that they release would feed the overload. So a link holds writes only on
// evidence that stands out from the server's usual failures, and each needless hold raises the bar.
//
// An answer that suggests a lost session is a known refusal, which is an SDK's or a router's exact
// words, or else doubt. Either has the session checked by a harmless request under the same id:
//
//   - Doubt is a loss if the check is refused alike, unless a new session is refused alike too.
//   - A known refusal is a loss if four checks are refused, or one after an outage. If they are
//     answered, the request is resent twice at most. If they disagree, the balancer lacks affinity.
//   - Two refusals in a row of one method or tool, in a session that lives, are a partial loss, as
//     when a gateway's backend has restarted. The old session is deleted once its calls have ended.
//
// A loss goes unseen in a 2xx to a notification, and in a 2xx or 5xx whose error is not JSON-RPC.
// For a client that signs its requests, and to find a lack of affinity, it takes a known refusal.
package link

import (
	"sync/atomic"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/broadcast"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A Link is the way from one session, or one caller, to its server. It is safe for concurrent use.
type Link struct {
	Endpoint *endpoint.Endpoint // Endpoint lives as long as the link, even if its table forgets it.
	Session  *session.Session   // Session is nil for a caller without one.

	// These are a session's. A caller without one goes by the endpoint alone.
	run       endpoint.Run
	signs     endpoint.Run // signs counts doubts, known refusals and cuts of the listening stream.
	contact   contact
	ownWindow endpoint.Window
	sawOutage atomic.Bool // Since the last answer there has been trouble that was no refusal of the session.
	relieved  broadcast.Signal

	recovery atomic.Pointer[recovery] // recovery is nil unless one is due or under way.
	brake    brake
	worker   worker
	key      key
}

// A State says whether a link's server is there.
type State uint8

// The states.
const (
	Ready      State = iota // Calls go.
	Suspect                 // A write waits for a look, until the window is over.
	Recovering              // All calls wait for a new session.
	Down                    // A write gets one pair of looks, and fails unsent unless they find the server.
)

// State returns the link's state.
func (l *Link) State() State { return l.stateBy(l.Endpoint.Health.Bars()) }

func (l *Link) stateBy(bars endpoint.Bars) State {
	switch {
	case l.recovery.Load() != nil:
		return Recovering
	case l.causes(bars) == 0:
		return Ready
	case l.window().IsOver():
		return Down
	}
	return Suspect
}

// causes is a set of reasons to hold a write.
type causes uint8

const (
	endpointRun causes = 1 << iota // The endpoint's run has reached its threshold.
	sessionRun                     // The session's run has reached its own.
	sign                           // No request that was sent after a sign has been answered.
	quietSpell                     // The server may have dropped the session as idle.
)

// causes goes by bars. A write keeps those that it was held by, so that another's needless hold
// does not let it go into an outage.
func (l *Link) causes(bars endpoint.Bars) (found causes) {
	health := &l.Endpoint.Health
	if health.Run.Length() >= bars.Endpoint {
		found |= endpointRun
	}
	if l.run.Length() >= bars.Session {
		found |= sessionRun
	}
	if l.signs.Length() > 0 {
		found |= sign
	}
	// Without affinity, a look would only take the turn of the replica that has the session.
	if l.Session != nil && health.Spells.IsRisky(l.contact.quietUntil(time.Now())) && !l.Session.LacksAffinity() {
		found |= quietSpell
	}
	return found
}

// watch returns the causes, and a channel that is closed when they may have ended.
func (l *Link) watch(bars endpoint.Bars) (causes, <-chan struct{}) {
	inSession, atEndpoint := l.relieved.Next(), l.Endpoint.Health.Answers.Next()
	found := l.causes(bars)
	if found == endpointRun {
		return found, atEndpoint
	}
	return found, inSession
}

// window returns the session's, or else the endpoint's.
func (l *Link) window() *endpoint.Window {
	if l.Session == nil {
		return &l.Endpoint.Health.Window
	}
	return &l.ownWindow
}

// marks are where the session's counts stood when a request was sent.
type marks struct{ run, signs endpoint.Mark }

func (l *Link) marks() marks { return marks{l.run.Mark(), l.signs.Mark()} }

// relieve notes that the server has the session, by a request that was sent at those marks and that time.
func (l *Link) relieve(at marks, sent time.Time) {
	l.run.End(at.run)
	l.signs.End(at.signs)
	l.ownWindow.Close(sent)
	if l.sawOutage.Load() && l.run.Length()+l.signs.Length() == 0 {
		l.sawOutage.Store(false)
	}
	l.contact.note()
	l.relieved.Fire()
}

// generation returns the one that requests go to, or nil without a session.
func (l *Link) generation() *session.Generation {
	if l.Session == nil {
		return nil
	}
	return l.Session.Current()
}

// isReplaced reports whether g has a successor, or is about to get one.
func (l *Link) isReplaced(g *session.Generation) bool {
	return l.State() == Recovering || l.generation() != g
}

// Busy keeps a link that is in use in its table.
func (l *Link) Busy() bool { return l.Session != nil && l.Session.Busy() || l.worker.isBusy() }
