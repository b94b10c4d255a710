// Package report keeps what has happened to a call, and tells the observers. It owns the
// count of attempts, and whether any of them may have run. It decides nothing.
package report

import (
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/request"
)

// A Reporter is told what calls do. It runs on the goroutine that works on the call.
type Reporter interface {
	// Follows reports whether anybody would hear of a client's call.
	Follows(*request.Request) bool

	// Event gets what any call does about a fault.
	Event(*request.Request, Event)

	// Progress gets a client's call whenever its status changes.
	Progress(req *request.Request, now Status, mayHaveRunBefore bool)

	// End gets a client's call once, with the time that it took.
	End(*request.Request, Status, Ending, time.Duration)
}

// An EventKind has the text of the exported constant of the same name.
type EventKind string

// The kinds of event.
const (
	EventResend           EventKind = "resend"
	EventHold             EventKind = "hold"
	EventFailure          EventKind = "failure"
	EventNotificationLost EventKind = "notification_lost"
	EventRepair           EventKind = "repair"
	EventNeutralize       EventKind = "neutralize"
	EventReconnect        EventKind = "reconnect"
	EventSessionRecovered EventKind = "session_recovered"
	EventBudgetSpent      EventKind = "budget_spent"
	EventFallback         EventKind = "protocol_fallback"
	EventNoAffinity       EventKind = "no_affinity"
	EventDown             EventKind = "down"
	EventUp               EventKind = "up"
)

// An Event is one thing that a call did about a fault.
type Event struct {
	Kind EventKind
	Status
	Wait   time.Duration
	Repair string // Repair says what was wrong, for EventRepair.
}

// A Status is where a call stands.
type Status struct {
	Attempts   int
	MayHaveRun bool           // MayHaveRun is false only on proof that the server has not acted on the request.
	Code       int            // Code is that of the last response, or zero.
	Header     http.Header    // Header is that response's.
	Failure    *fault.Failure // Failure is nil while an attempt is under way, and after an answer.
}

// An Ending has the text of the exported constant of the same name.
type Ending string

// The endings.
const (
	EndedAnswered   Ending = "answered"
	EndedError      Ending = "error"
	EndedFailed     Ending = "failed"
	EndedRedirected Ending = "redirected"
	EndedAbandoned  Ending = "abandoned"
)
