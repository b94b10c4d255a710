package resilientmcp

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/resilientmcp/resilientmcp/internal/retry"
	"github.com/resilientmcp/resilientmcp/internal/session"
)

// An Option changes a [Transport]'s defaults. The zero Option changes nothing. Of
// two that set the same thing, the later wins. A function given to an option may be
// called from many goroutines at once.
type Option struct {
	match func(*url.URL) bool // Nil matches every URL.
	set   func(*policy)
	group []Option
}

// ForEndpoint applies opts only to the requests whose URL match picks, or to all if
// match is nil. It takes any option, itself included. match is asked about every
// request, MCP's or not, so it should be quick.
func ForEndpoint(match func(endpoint *url.URL) bool, opts ...Option) Option {
	return Option{match: match, group: slices.Clone(opts)}
}

// WithName names the server in events, logs, reports and metrics. The default is
// the URL's host, which does not tell apart two servers behind one gateway.
func WithName(name string) Option {
	return Option{set: func(p *policy) { p.name = name }}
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
	if repeatable == nil {
		return Option{}
	}
	allows := func(req *http.Request, tool string) bool { return repeatable(req.URL, tool) }
	return Option{set: func(p *policy) { p.RepeatableTools = append(p.RepeatableTools, allows) }}
}

// WithTrustedToolHints is like [WithRepeatableTools] for the tools that
// tools/list marked with readOnlyHint or idempotentHint, in the same session or,
// without sessions, under the same credentials. After a recovery, or a gap in a
// subscription, the tools are listed again. Use it only with servers that you trust.
func WithTrustedToolHints() Option {
	return Option{set: func(p *policy) { p.TrustHints = true }}
}

type repeatableKey struct{}

// Repeatable returns a context whose tool calls may be resent, as if
// [WithRepeatableTools] had named them.
func Repeatable(ctx context.Context) context.Context {
	return context.WithValue(ctx, repeatableKey{}, true)
}

// A GatewayTest reports whether an error response proves that a gateway forwarded
// nothing. body has up to 256 KiB, and is never a JSON-RPC response. Neither it nor
// header may be modified.
type GatewayTest func(status int, header http.Header, body []byte) bool

// WithTrustedGateways says that no gateway on the path retries a request that it has
// delivered. A refusal then proves that the request did not run, and a tool call is resent after:
//
//   - a gateway's word that it forwarded nothing. It knows those of Envoy, HAProxy and Traefik,
//     and the Proxy-Status header of RFC 9209. tests add others;
//   - a server's or a router's refusal of its session;
//   - a 429 that has Retry-After and an error under its id.
//
// HAProxy with retry-on does retry, as Istio did by default before 1.24. Several uses add up.
func WithTrustedGateways(tests ...GatewayTest) Option {
	tests = slices.Clone(tests)
	return Option{set: func(p *policy) {
		p.Gateways.Trusted = true
		for _, test := range tests {
			if test != nil {
				p.Gateways.Tests = append(p.Gateways.Tests, test)
			}
		}
	}}
}

// WithRetryWindow sets for how long a failed request is resent. The window opens at
// the first failure, or when its Retry-After ends. Time in a queue of resends that
// moves does not count. Zero or less means the default, 8 s.
//
// A Retry-After is obeyed up to 30 s, or up to d if that is longer.
func WithRetryWindow(d time.Duration) Option {
	return Option{set: func(p *policy) { p.Retry.Window = d }}
}

// ResendUntil returns a context whose requests are not resent after t. Unlike a
// deadline, it lets an attempt that is under way finish. The one exception is a
// resend of server/discover, which ends at t with the fault that caused it. A write
// waits no longer than t for anything, and fails if it has not gone by then.
//
// It is for a program that relays requests, and cannot see its own client's deadline.
func ResendUntil(ctx context.Context, t time.Time) context.Context {
	return retry.WithUntil(ctx, t)
}

// WithResumeTimeout sets for how long a reply whose stream was cut may stay silent
// before its request fails. Zero or less means the default: 10 min, or 60 s while the
// server has shown no sign of being able to resume.
func WithResumeTimeout(d time.Duration) Option {
	return Option{set: func(p *policy) { p.ResumeTimeout = d }}
}

// WithBackOff sets the waits between a request's attempts, and by
// [backoff.Stop] their number. newBackOff is called when a request first fails,
// and must return a BackOff that no other request uses. A longer Retry-After
// takes precedence, and a handshake's own waits are cut to under 2 s.
//
// The default, also for nil, grows from 150 ms to 1.2 s with 25% jitter, and stops
// at the end of the window that [WithRetryWindow] sets. One of your own keeps its own end.
func WithBackOff(newBackOff func() backoff.BackOff) Option {
	return Option{set: func(p *policy) { p.Retry.NewBackOff = newBackOff }}
}

// WithCheckRetry replaces the test that tells transient failures from permanent
// ones. It is asked only about failed attempts that are safe to resend, so it
// cannot make a tool run twice. A network error or a broken reply comes as a
// [*url.Error] with a nil response. An error from check means no.
//
// It is not asked where the Transport knows better than a status can show: about a lost
// session, a proxy's 404, a firewall's 403 to server/discover, or an HTTP/2 GOAWAY.
//
// The default, also for nil, is [retryablehttp.DefaultRetryPolicy] and the statuses
// 408, 421 and 425.
func WithCheckRetry(check retryablehttp.CheckRetry) Option {
	return Option{set: func(p *policy) { p.Retry.CheckRetry = check }}
}

// WithAttemptTimeout fails an attempt when the server has sent no JSON-RPC
// message for d. Progress notifications restart the clock, and listening streams
// are exempt once they are open. Zero or less, the default, means no timeout.
//
// The server is told to cancel the attempt, and later requests get another connection.
func WithAttemptTimeout(d time.Duration) Option {
	return Option{set: func(p *policy) { p.AttemptTimeout = d }}
}

// WithMaxMessageSize sets the size in bytes past which a server's message fails
// its request. It also bounds the buffer for a request body that has no GetBody.
// Zero or less means the default, 64 MiB.
func WithMaxMessageSize(bytes int) Option {
	return Option{set: func(p *policy) { p.MaxMessageSize = bytes }}
}

// WithPOSTOnly sends no GET and no DELETE to the MCP endpoints that match picks,
// or to any if match is nil. The client gets an idle listening stream, and its
// Close succeeds. Several uses add up.
func WithPOSTOnly(match func(endpoint *url.URL) bool) Option {
	return Option{match: match, set: func(p *policy) { p.POSTOnly = true }}
}

// WithProtocolVersion pins the MCP endpoints that match picks, or all if match
// is nil, to a version that has the initialize handshake, such as "2025-03-26".
// The Transport itself refuses server/discover, and offers version in
// initialize. The last use that matches decides; an empty version pins nothing.
func WithProtocolVersion(version string, match func(endpoint *url.URL) bool) Option {
	return Option{match: match, set: func(p *policy) { p.pinnedVersion = version }}
}

// WithProtocolFallback lets a client go on to initialize after server/discover
// has failed with a 5xx, 408, 421, 425, 429 or a network error. By default that
// initialize fails too, so that an outage cannot silently downgrade the protocol.
func WithProtocolFallback() Option {
	return Option{set: func(p *policy) { p.allowsFallback = true }}
}

// WithoutSessionRecovery hands the server's refusal of a lost session to the
// client. By default the Transport opens a new session in its place.
func WithoutSessionRecovery() Option {
	return Option{set: func(p *policy) { p.NoRecovery = true }}
}

// WithStatelessTools is for servers whose tools keep nothing in the session. Tool calls then
// go on after a lost session has been recovered, and none fails with [ErrStateLost].
func WithStatelessTools() Option {
	return Option{set: func(p *policy) { p.State = session.NeverStateful }}
}

// WithStatefulTools is for servers whose sessions hold state even before a tool has run. The
// first tool call after each recovery fails with [ErrStateLost]. By default it does so only if
// a tool call may have run in the lost session.
func WithStatefulTools() Option {
	return Option{set: func(p *policy) { p.State = session.AlwaysStateful }}
}

// WithRepeatGuard stops a framework or a model above the Transport from repeating a write. For d
// after a write has failed as one that may have run, or after the caller of a sent one has left,
// the same call fails unsent with [ErrRepeated]. Zero or less, the default, means no guard.
//
// The same call has the same endpoint, tool and arguments, in any key order. It also has the same
// session or, without one, the same credentials less cookies. Repeatable tools are not guarded.
// The guard keeps digests only, of the latest 16,384 such calls.
func WithRepeatGuard(d time.Duration) Option {
	return Option{set: func(p *policy) { p.RepeatGuard = d }}
}
