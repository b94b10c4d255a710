// Package otelresilientmcp reports to OpenTelemetry what a
// [resilientmcp.Transport] does about faults:
//
//	client := resilientmcp.WrapClient(nil, otelresilientmcp.Observe())
//
// # What is recorded
//
// Each [resilientmcp.Event] adds one to the counter resilientmcp.events. It also
// adds an event, named "resilientmcp." and its kind, to the span in the request's
// context, if that span is still recording. Healthy calls record nothing.
//
// Both have those of these attributes that apply:
//
//	resilientmcp.event.kind    the EventKind, such as resend or failure
//	mcp.method.name            such as tools/call
//	gen_ai.tool.name           the tool, for tools/call
//	server.address             the URL's host
//	server.port                the URL's port, if it names one
//	http.response.status_code  of the response that caused the event
//	error.type                 an error status such as "503", or else timeout,
//	                           bad_reply (an unusable or cut 2xx), network or _OTHER
//
// Span events also have:
//
//	http.request.resend_count  how often the request had been resent by then
//	resilientmcp.wait          seconds until the next attempt
//	resilientmcp.cause         the text of the event's error
//
// The counter's values are bounded. It has _OTHER for a method that MCP does not
// define, for each tool and each server after the first 100, and for a name that
// is over 256 bytes or not UTF-8. No attribute holds a URL's path, query or
// userinfo, a header, a tool's arguments or an error page.
//
// # Order of transports
//
// Put the Transport outermost, oauth2.Transport beneath it, and otelhttp next to
// the network:
//
//	base := &oauth2.Transport{Source: tokens, Base: otelhttp.NewTransport(nil)}
//	client := &http.Client{Transport: resilientmcp.NewTransport(base, otelresilientmcp.Observe())}
//
// The Transport sends requests that its client never sees: resends, reconnects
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
