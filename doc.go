// Package resilientmcp keeps an MCP client's session working when the HTTP path
// to its server fails. It is an [net/http.RoundTripper] that knows the wire
// protocol, so it fits under any SDK:
//
//	client := resilientmcp.NewClient(nil)
//
// It promises that:
//
//  1. One fault costs at most one request, and one more if state was lost with
//     it. The session outlives it.
//  2. A failed request ends in an error that says what happened. The transport
//     adds no hang.
//  3. A side effect happens at most once, unless you say that a tool is safe to
//     repeat. See [WithRepeatableTools].
//  4. Errors hold no error page, token, session id, URL query or userinfo.
//  5. It is no worse than no wrapper, but for a few calls while it learns a busy
//     server's ways, and the cases that docs/behaviour.md prices. Healthy traffic
//     arrives byte for byte, and what is neither MCP nor OAuth is not touched.
//  6. No tool runs in a session that has lost what earlier tools put there, until
//     a caller has been told. See [ErrStateLost].
//
// # What the client sees
//
// Unlike most RoundTrippers, this one interprets responses, on purpose. It reads
// the start of each request's body, resends what is safe to resend, and gives
// each kind of request the failure that clients handle well:
//
//   - A request gets a JSON-RPC error of its own, with code
//     [CodeTransportFailure]. [TrackOutcome] tells its caller whether it may have run.
//   - A notification is accepted, and its loss is reported. See [WithObserver].
//   - A handshake or an OAuth request gets an [*HTTPError] for a 5xx or a 429,
//     without the body.
//   - The listening stream stays open while connections come and go beneath it,
//     and stays idle if the server refuses it.
//
// A tool call that would go into an outage waits unsent, while a harmless request
// goes first. Replies in the wrong shape are repaired, cut streams are resumed, and
// a session that the server has lost is opened again under the id that the client knows.
//
// The rest of the RoundTripper contract holds: a [Transport] is safe for
// concurrent use, does not modify a request, and always closes its body.
package resilientmcp
