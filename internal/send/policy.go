// Package send takes one request to its answer. It owns the attempt, the retry
// loop, resuming a reply, and checking and recovering a session. It asks package
// fault what each answer proves, and package endpoint when a resend may go. It does
// not know the exported API, nor how a failure looks to the client as HTTP.
package send

import (
	"context"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/request"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A Path is what a call works with, and shares with the calls that it starts.
type Path struct {
	Base     http.RoundTripper
	Policy   *Policy
	Reporter Reporter

	Sessions    *session.Store
	Endpoint    *endpoint.Endpoint
	EndpointKey endpoint.Digest
}

// isDirect reports whether nothing but net/http lies beneath.
func (p *Path) isDirect() bool {
	_, direct := p.Base.(*http.Transport)
	return direct
}

// A Policy holds the options that apply to a call. It does not change once resolved.
type Policy struct {
	NewBackOff     func() backoff.BackOff   // Nil means the default.
	CheckRetry     retryablehttp.CheckRetry // Nil means the default.
	RetryWindow    time.Duration
	AttemptTimeout time.Duration // Zero or less means none.
	ResumeTimeout  time.Duration // Zero or less means the defaults.
	MaxMessageSize int

	RepeatableTools []func(req *http.Request, tool string) bool
	TrustHints      bool
	Gateways        fault.Gateways

	// OwnsBase lets GetBody be withheld from any base, and not only from net/http's.
	OwnsBase bool

	POSTOnly      bool
	NoRecovery    bool
	StatefulTools bool
}

// A Reporter is told what calls do. It runs on the goroutine that works on the call.
type Reporter interface {
	// Begin returns the time from which a client's call is timed, or zero if nobody cares.
	Begin() time.Time

	// Event gets what any call does about a fault.
	Event(*request.Request, Event)

	// Progress gets a client's call whenever its status changes.
	Progress(*request.Request, Status)

	// End gets a client's call once, with the time that Begin returned.
	End(*request.Request, Status, Ending, time.Time)
}

// An EventKind has the text of the exported constant of the same name.
type EventKind string

// The kinds of event.
const (
	EventResend           EventKind = "resend"
	EventFailure          EventKind = "failure"
	EventNotificationLost EventKind = "notification_lost"
	EventRepair           EventKind = "repair"
	EventNeutralize       EventKind = "neutralize"
	EventReconnect        EventKind = "reconnect"
	EventSessionRecovered EventKind = "session_recovered"
	EventBudgetSpent      EventKind = "budget_spent"
	EventFallback         EventKind = "protocol_fallback"
	EventNoAffinity       EventKind = "no_affinity"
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
	Attempts int
	Code     int            // Code is that of the last response, or zero.
	Header   http.Header    // Header is that response's.
	Failure  *fault.Failure // Failure is nil while an attempt is under way, and after an answer.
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

type resendUntilKey struct{}

// ResendUntil returns a context whose requests are not resent after t.
func ResendUntil(ctx context.Context, t time.Time) context.Context {
	return context.WithValue(ctx, resendUntilKey{}, t)
}
