// Package patience owns the rule for a client that stops waiting and does not say so.
//
// openai-agents gives each request 5 s, and sends no cancellation. Its model then calls again,
// so a write that went out late would run twice. It cannot be told from the other users of its SDK.
package patience

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/wire"
	"github.com/resilientmcp/resilientmcp/internal/retry"
)

// Default is how long a request of such a client may wait to go out, unless --retry-window is given.
const Default = 4 * time.Second

// Advice is for the operator of a client that waits longer.
const Advice = "if this client waits longer for an answer, say so with --retry-window"

// ErrOver is why a request that has waited too long is not sent.
var ErrOver = errors.New("it could not be sent before its client may have stopped waiting")

// IsShortByName reports whether m names the Python SDK as its client.
func IsShortByName(m wire.Message) bool { return m.ClientInfo().Get("name").Str == "mcp" }

// IsShortByAgent reports whether a request with that header may be the Python SDK's.
func IsShortByAgent(header http.Header) bool {
	return strings.Contains(strings.ToLower(header.Get("User-Agent")), "python-httpx")
}

// Bound returns a context for a wait before ctx's request goes out. It ends with [ErrOver] at
// any time that ResendUntil has set. It is not for sending, since a request that was sent is never cut.
func Bound(ctx context.Context) (context.Context, context.CancelFunc) {
	until := retry.Until(ctx)
	if until.IsZero() {
		return ctx, func() {}
	}
	return context.WithDeadlineCause(ctx, until, ErrOver)
}

// BoundWrite is Bound beneath the library, whose own requests have the context of the write
// that they serve, and are not bounded. It returns a request to send in req's place.
func BoundWrite(req *http.Request) (*http.Request, context.Context, context.CancelFunc) {
	req, isBounded := isBoundedWrite(req)
	if !isBounded {
		return req, req.Context(), func() {}
	}
	waits, cancel := Bound(req.Context())
	return req, waits, cancel
}

func isBoundedWrite(req *http.Request) (*http.Request, bool) {
	if retry.Until(req.Context()).IsZero() {
		return req, false
	}
	body, _ := wire.ReadBody(req) // it is in memory
	return wire.WithBody(req, body), wire.ParsePayload(body).HasWriteRequest()
}
