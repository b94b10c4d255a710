// Package config holds what the options come to, for the packages that act on them.
package config

import (
	"net/http"
	"time"

	"github.com/resilientmcp/resilientmcp/internal/fault"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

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
