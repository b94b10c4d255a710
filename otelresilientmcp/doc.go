// Package otelresilientmcp reports to OpenTelemetry how long the requests of a
// [resilientmcp.Transport] take, and what it does about faults:
//
//	client := resilientmcp.NewClient(nil, otelresilientmcp.Observe())
//
// # Requests
//
// Each [resilientmcp.Report] goes into the histogram resilientmcp.request.duration,
// in seconds. A request counts once, with all its resends and waits. It has those
// of these attributes that apply:
//
//	resilientmcp.server                the name from WithName, or else the URL's host and port
//	mcp.method.name                    such as tools/call; none for a batch or OAuth
//	gen_ai.tool.name                   the tool, for tools/call
//	http.response.status_code          of the last attempt
//	resilientmcp.request.ending        answered, error, failed, redirected or abandoned
//	resilientmcp.request.may_have_run  if it failed or was abandoned: false on proof that it did not run
//	error.type                         see below; none if it was answered or redirected
//
// # Events
//
// Each [resilientmcp.Event] adds one to the counter resilientmcp.events. It also
// adds an event, named "resilientmcp." and its kind, to the span in the request's
// context, if that span is still recording. Healthy calls have no events.
//
// Both have those of these attributes that apply:
//
//	resilientmcp.event.kind            the EventKind, such as resend, hold or failure
//	resilientmcp.server                as above
//	mcp.method.name                    as above
//	gen_ai.tool.name                   as above
//	resilientmcp.request.may_have_run  as above, for a failure
//	server.address                     the URL's host
//	server.port                        the URL's port, if it names one
//	http.response.status_code          of the response that caused the event
//	error.type                         see below; none for a hold
//
// Span events also have:
//
//	http.request.resend_count  how often the request had been resent by then
//	resilientmcp.wait          seconds until the next attempt
//	resilientmcp.cause         the text of the event's error
//	resilientmcp.request.id    the id that a gateway gave the request
//
// # Values
//
// The attribute error.type is one of these:
//
//	503, 429, ...  a status that is not 2xx
//	timeout        a timeout or the caller's deadline passed
//	bad_reply      a 2xx was unusable or cut
//	network        the connection failed
//	state_lost     the error is ErrStateLost
//	repeated       the error is ErrRepeated
//	jsonrpc_error  the server answered with a JSON-RPC error (histogram only)
//	cancelled      the caller left (histogram only)
//	_OTHER         anything else
//
// The values of each metric are bounded. It has _OTHER for a method that MCP does
// not define, for each tool and each server after its first 100, and for a name that
// is over 256 bytes or not UTF-8. No attribute holds a URL's path, query or
// userinfo, a credential, a tool's arguments or an error page.
//
// # Order of transports
//
// Put the Transport outermost, oauth2.Transport beneath it, and otelhttp next to
// the network:
//
//	base := &oauth2.Transport{Source: tokens, Base: otelhttp.NewTransport(resilientmcp.NewBaseTransport())}
//	client := resilientmcp.NewClient(base, otelresilientmcp.Observe())
//
// The Transport sends requests that its client never sees: resends, looks, reconnects
// and a lost session's new handshake. Only the layers beneath it take part in them.
//
// Beneath it, otelhttp gives each attempt a span with the status that the server
// sent, and the events land on the caller's own span. Above it, otelhttp sees one
// request however many were sent, and a 200 for a call that failed. The events
// then land on otelhttp's span.
//
// Beneath it, oauth2.Transport gives each attempt a current token. Above it,
// resends, reconnects and recovery reuse the token of the request that they serve,
// which may have expired by then.
//
// With otelhttp last, the wait for a token is not counted as the server's time.
package otelresilientmcp
