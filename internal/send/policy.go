// Package send takes one request to its answer. It owns the attempt, the retry
// loop, resuming a reply, and checking and recovering a session. It asks package
// fault what each answer proves, and package endpoint when a resend may go. It does
// not know the exported API, nor how a failure looks to the client as HTTP.
package send

import (
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/connection"
	"github.com/resilientmcp/resilientmcp/internal/endpoint"
	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/report"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// A Path is what a call works with, and shares with the calls that it starts.
type Path struct {
	Base     http.RoundTripper
	Policy   *Policy
	Reporter report.Reporter

	Sessions    *session.Store
	Endpoint    *endpoint.Endpoint
	EndpointKey endpoint.Digest
}

// baseKind says what lies beneath.
func (p *Path) baseKind() connection.Base {
	_, direct := p.Base.(*http.Transport)
	switch {
	case direct:
		return connection.Direct
	case p.Policy.OwnsBase:
		return connection.OwnedWrapper
	}
	return connection.Wrapper
}

// A Policy holds the options that apply to a call. It does not change once resolved.
type Policy struct {
	Retry          retry.Policy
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

// recovers reports whether the transport, and not the client, deals with the loss of s.
func (p *Policy) recovers(s *session.Session) bool { return s != nil && !p.NoRecovery && !s.IsClosed() }
