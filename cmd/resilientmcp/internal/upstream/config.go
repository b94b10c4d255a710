package upstream

import (
	"errors"
	"slices"
	"time"

	"github.com/resilientmcp/resilientmcp"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/httpsse"
	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/logs"
	"github.com/resilientmcp/resilientmcp/internal/defaults"
	"github.com/resilientmcp/resilientmcp/internal/mcp"
)

// A Config holds the flags that all subcommands share.
type Config struct {
	Headers     []string // each "Name: value"
	HeaderFiles []string
	CAFile      string
	AllowHTTP   bool // credentials may go over plain HTTP to any host
	Transport   httpsse.Mode
	Login       LoginConfig

	NoStoredAnswers bool

	// Each of these stands for the library's option of a like name.
	RetryWindow       time.Duration
	ResumeTimeout     time.Duration // zero leaves the library's two defaults
	AttemptTimeout    time.Duration
	RepeatableTools   []string
	TrustToolHints    bool
	TrustGateways     bool
	MaxMessageSize    int
	POSTOnly          bool
	ProtocolVersion   string
	ProtocolFallback  bool
	NoSessionRecovery bool
	StatefulTools     bool
	StatelessTools    bool
	RepeatGuard       time.Duration
	Name              string

	// RetryWindowGiven is true if RetryWindow is the user's, who so says how long the client waits.
	RetryWindowGiven bool

	Verbose   bool
	LogFormat logs.Format
}

// DefaultConfig returns the defaults, which are the library's.
func DefaultConfig() Config {
	return Config{Transport: httpsse.HTTPFirst, RetryWindow: defaults.RetryWindow, MaxMessageSize: defaults.MaxMessageSize, LogFormat: logs.Text}
}

func (c Config) validate() error {
	switch {
	case c.RetryWindow <= 0: // the library would take zero for its default
		return errors.New("--retry-window is not positive")
	case c.ResumeTimeout < 0:
		return errors.New("--resume-timeout is negative")
	case c.AttemptTimeout < 0:
		return errors.New("--attempt-timeout is negative")
	case c.RepeatGuard < 0:
		return errors.New("--repeat-guard is negative")
	case c.StatefulTools && c.StatelessTools:
		return errors.New("--stateful-tools and --stateless-tools contradict each other")
	case c.MaxMessageSize <= 0:
		return errors.New("--max-message-size is not positive")
	case !slices.Contains(httpsse.Modes, c.Transport):
		return errors.New("--transport wants http-first, http-only, sse-first or sse-only")
	case c.POSTOnly && (c.Transport == httpsse.SSEFirst || c.Transport == httpsse.SSEOnly):
		return errors.New("that --transport needs a GET, which --post-only forbids")
	case c.LogFormat != logs.Text && c.LogFormat != logs.JSON:
		return errors.New("--log-format is neither text nor json")
	case c.ProtocolVersion != "" && !hasInitialize(c.ProtocolVersion):
		return errors.New("--protocol-version is not a version that has initialize, such as 2025-03-26")
	}
	return nil
}

// WindowOr returns the retry window if that was given, and else wait.
func (c Config) WindowOr(wait time.Duration) time.Duration {
	if c.RetryWindowGiven {
		return c.RetryWindow
	}
	return wait
}

// TransportMode returns the transports that may be tried.
func (c Config) TransportMode() httpsse.Mode {
	if c.POSTOnly {
		return httpsse.HTTPOnly
	}
	return c.Transport
}

func hasInitialize(version string) bool {
	return mcp.IsVersion(version) && version < mcp.FirstStatelessVersion
}

func (c Config) options() []resilientmcp.Option {
	options := []resilientmcp.Option{
		resilientmcp.WithRetryWindow(c.RetryWindow),
		resilientmcp.WithAttemptTimeout(c.AttemptTimeout),
		resilientmcp.WithMaxMessageSize(c.MaxMessageSize),
	}
	addIf := func(set bool, option resilientmcp.Option) {
		if set {
			options = append(options, option)
		}
	}
	addIf(c.ResumeTimeout > 0, resilientmcp.WithResumeTimeout(c.ResumeTimeout))
	addIf(len(c.RepeatableTools) > 0, resilientmcp.WithRepeatableTools(c.RepeatableTools...))
	addIf(c.TrustToolHints, resilientmcp.WithTrustedToolHints())
	addIf(c.TrustGateways, resilientmcp.WithTrustedGateways())
	addIf(c.POSTOnly, resilientmcp.WithPOSTOnly(nil))
	addIf(c.ProtocolVersion != "", resilientmcp.WithProtocolVersion(c.ProtocolVersion, nil))
	addIf(c.ProtocolFallback, resilientmcp.WithProtocolFallback())
	addIf(c.NoSessionRecovery, resilientmcp.WithoutSessionRecovery())
	addIf(c.StatefulTools, resilientmcp.WithStatefulTools())
	addIf(c.StatelessTools, resilientmcp.WithStatelessTools())
	addIf(c.RepeatGuard > 0, resilientmcp.WithRepeatGuard(c.RepeatGuard))
	addIf(c.Name != "", resilientmcp.WithName(c.Name))
	return options
}
