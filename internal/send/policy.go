// Package send takes one request to its answer. It owns the attempt and the retry loop. It
// asks package fault what each answer proves, package retry when a resend may go, and package
// health whether a session lives. It does not know the exported API, nor how a failure looks
// to the client as HTTP.
package send

import (
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/conntrace"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/health"
	"github.com/resilientmcp/resilientmcp/internal/repeat"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A Path is what a call works with, and shares with the calls that it starts.
type Path struct {
	Base     http.RoundTripper
	Policy   *Policy
	Reporter report.Reporter

	Memory      *Memory
	Endpoint    *endpoint.Endpoint
	EndpointKey endpoint.Digest
}

// A Memory is what the calls of one transport share, whatever their endpoints.
type Memory struct {
	Sessions session.Store
	Flights  health.Flights
	Repeats  repeat.Guard
}

// baseKind says what lies beneath.
func (p *Path) baseKind() conntrace.Base {
	_, direct := p.Base.(*http.Transport)
	switch {
	case direct:
		return conntrace.Direct
	case p.Policy.OwnsBase:
		return conntrace.OwnedWrapper
	}
	return conntrace.Wrapper
}

// A Policy holds the options that apply to a call. It does not change once resolved.
type Policy struct {
	Retry          retry.Policy
	AttemptTimeout time.Duration // Zero or less means none.
	ResumeTimeout  time.Duration // Zero or less means the defaults.
	RepeatGuard    time.Duration // Zero or less means none.
	MaxMessageSize int

	RepeatableTools []func(req *http.Request, tool string) bool
	TrustHints      bool
	Gateways        fault.Gateways

	// OwnsBase lets GetBody be withheld from any base, and not only from net/http's.
	OwnsBase bool

	// ClientChecksRedirects is true if the user's own CheckRedirect decides where a request may go.
	ClientChecksRedirects bool

	POSTOnly   bool
	NoRecovery bool
	State      session.StatePolicy
}
