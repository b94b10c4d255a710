package resilientmcp

import (
	"context"
	"math"
	"net/url"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-retryablehttp"
)

const defaultMaxMessageSize = 64 << 20

// An Option changes a [Transport]'s defaults. The zero Option changes nothing.
// A function given to an option may be called from many goroutines at once.
type Option struct{ apply func(*config) }

// The zero config holds the defaults.
type config struct {
	newBackOff     func() backoff.BackOff
	checkRetry     retryablehttp.CheckRetry
	attemptTimeout time.Duration
	maxSize        int

	repeatableTools []func(*url.URL, string) bool
	trustHints      bool

	postOnly      []urlMatch
	pins          []pin
	allowFallback bool

	noRecovery    bool
	statefulTools bool

	observers []func(context.Context, Event)

	allOAuth bool // the transport serves NewOAuthClient
}

// A nil urlMatch matches every URL.
type urlMatch func(*url.URL) bool

func (m urlMatch) matches(u *url.URL) bool { return m == nil || m(u) }

type pin struct {
	version string
	urls    urlMatch
}

func (c *config) sizeLimit() int {
	if c.maxSize <= 0 {
		return defaultMaxMessageSize
	}
	return min(c.maxSize, math.MaxInt/2) // sums with it must not overflow
}

func (c *config) isPOSTOnly(u *url.URL) bool {
	return slices.ContainsFunc(c.postOnly, func(m urlMatch) bool { return m.matches(u) })
}

func (c *config) pinnedVersion(u *url.URL) string {
	for _, p := range slices.Backward(c.pins) {
		if p.urls.matches(u) {
			return p.version
		}
	}
	return ""
}

// WithRepeatableTools lets calls of the named tools be resent after a failure
// that leaves open whether they ran. By default a tool call is resent only on
// proof that it did not run. Several uses add up.
func WithRepeatableTools(names ...string) Option {
	names = slices.Clone(names)
	return WithRepeatableToolsFunc(func(_ *url.URL, tool string) bool { return slices.Contains(names, tool) })
}

// WithRepeatableToolsFunc is like [WithRepeatableTools] for the tools for which
// repeatable reports true. A nil function allows none.
func WithRepeatableToolsFunc(repeatable func(endpoint *url.URL, tool string) bool) Option {
	return Option{func(c *config) {
		if repeatable != nil {
			c.repeatableTools = append(c.repeatableTools, repeatable)
		}
	}}
}

// WithTrustedToolHints is like [WithRepeatableTools] for the tools that
// tools/list marked with readOnlyHint or idempotentHint, in the same session or,
// without sessions, under the same credentials. Use it only with servers that
// you trust.
func WithTrustedToolHints() Option {
	return Option{func(c *config) { c.trustHints = true }}
}

type repeatableKey struct{}

// Repeatable returns a context whose tool calls may be resent, as if
// [WithRepeatableTools] had named them.
func Repeatable(ctx context.Context) context.Context {
	return context.WithValue(ctx, repeatableKey{}, true)
}

// WithBackOff sets the waits between a request's attempts, and by
// [backoff.Stop] their number. newBackOff is called when a request first fails,
// and must return a BackOff that no other request uses. A longer Retry-After
// takes precedence, and a handshake's own waits are cut to under 2 s.
//
// The default, also for nil, grows from 150 ms to 1.2 s with 25% jitter, and
// stops 8 s after the first failure.
func WithBackOff(newBackOff func() backoff.BackOff) Option {
	return Option{func(c *config) { c.newBackOff = newBackOff }}
}

// WithCheckRetry replaces the test that tells transient failures from permanent
// ones. It is asked only about failed attempts that are safe to resend, so it
// cannot make a tool run twice. A network error or a broken reply comes as a
// [*url.Error] with a nil response. An error from check means no.
//
// The default, also for nil, is [retryablehttp.DefaultRetryPolicy] and status 408.
func WithCheckRetry(check retryablehttp.CheckRetry) Option {
	return Option{func(c *config) { c.checkRetry = check }}
}

// WithAttemptTimeout fails an attempt when the server has sent no JSON-RPC
// message for d. Progress notifications restart the clock, and listening streams
// are exempt once they are open. Zero or less, the default, means no timeout.
func WithAttemptTimeout(d time.Duration) Option {
	return Option{func(c *config) { c.attemptTimeout = d }}
}

// WithMaxMessageSize sets the size in bytes past which a server's message fails
// its request. It also bounds the buffer for a request body that has no GetBody.
// Zero or less means the default, 64 MiB.
func WithMaxMessageSize(bytes int) Option {
	return Option{func(c *config) { c.maxSize = bytes }}
}

// WithPOSTOnly sends no GET and no DELETE to the MCP endpoints that match picks,
// or to any if match is nil. The client gets an idle listening stream, and its
// Close succeeds. Several uses add up.
func WithPOSTOnly(match func(endpoint *url.URL) bool) Option {
	return Option{func(c *config) { c.postOnly = append(c.postOnly, match) }}
}

// WithProtocolVersion pins the MCP endpoints that match picks, or all if match
// is nil, to a version that has the initialize handshake, such as "2025-03-26".
// The Transport itself refuses server/discover, and offers version in
// initialize. The last use that matches decides; an empty version pins nothing.
func WithProtocolVersion(version string, match func(endpoint *url.URL) bool) Option {
	return Option{func(c *config) { c.pins = append(c.pins, pin{version, match}) }}
}

// WithProtocolFallback lets a client go on to initialize after server/discover
// has failed with a 5xx, a 408, a 429 or a network error. By default that
// initialize fails too, so that an outage cannot silently downgrade the protocol.
func WithProtocolFallback() Option {
	return Option{func(c *config) { c.allowFallback = true }}
}

// WithoutSessionRecovery hands the server's refusal of a lost session to the
// client. By default the Transport opens a new session in its place.
func WithoutSessionRecovery() Option {
	return Option{func(c *config) { c.noRecovery = true }}
}

// WithStatefulTools is for servers whose tools depend on state in the session,
// which recovery cannot bring back. After a recovery, the first call that is not
// safe to repeat fails unsent, with an error that says so.
func WithStatefulTools() Option {
	return Option{func(c *config) { c.statefulTools = true }}
}
